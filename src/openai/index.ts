export type { Embedder, Embeddings } from "../provider/index.ts";
export { openaiChat } from "./chat.ts";
export type { OpenAIOptions } from "./connect.ts";
export { type OpenAIEmbedderOptions, openaiEmbedder } from "./embedder.ts";
export { fromOpenAI } from "./from-openai.ts";
export type { OpenAIMessage, OpenAIMessageInput } from "./messages.ts";
export { openaiResponses } from "./responses.ts";
export { toOpenAI } from "./to-openai.ts";
