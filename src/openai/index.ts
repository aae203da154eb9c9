export type { Embedder, Embeddings } from "../core/wire/embedder.ts";
export { openaiChat } from "./chat.ts";
export type { OpenAIOptions } from "./connect.ts";
export { type OpenAIEmbedderOptions, openaiEmbedder } from "./embedder.ts";
export { openaiResponses } from "./responses.ts";
