// What is said in every turn, on every host.
export const question = "Tell me more about that, please. ".repeat(3);
export const pieces = Array(100).fill("word ");
