export { openaiChat } from "./chat.ts";
