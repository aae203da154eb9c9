export type { Embedder, Embeddings } from "../provider/index.ts";
export { type GeminiEmbedderOptions, geminiEmbedder } from "./embedder.ts";
export { type GeminiOptions, gemini } from "./model.ts";
