export { type GeminiEmbedderOptions, geminiEmbedder } from "./embedder.ts";
export { gemini } from "./model.ts";
