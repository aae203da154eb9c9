/** Each provider's name, and its model unless another is given. */
export const PROVIDERS = {
  openai: { name: "OpenAI or compatible", model: "gpt-5.6" },
  anthropic: { name: "Anthropic", model: "claude-sonnet-5" },
  gemini: { name: "Gemini", model: "gemini-2.5-flash" },
};

export type Provider = keyof typeof PROVIDERS;

export const DEMO = { id: "demo", label: "Demo model (scripted)" };
