export { toMessages } from "../core/messages/read.ts";
export { type Draft, type DraftPart, parseArguments } from "./draft.ts";
export {
  type Embedder,
  type EmbedderOptions,
  type Embeddings,
  embedderOptions,
  httpEmbedder,
} from "./embedder.ts";
export { type Endpoint, type OutgoingRequest, originOf } from "./endpoint.ts";
export { providerError } from "./errors.ts";
export * from "./history-exports.ts";
export { httpModel, type Protocol, type ReplyReader } from "./http-model.ts";
export { type Attempt, createModel } from "./model.ts";
export { type AdapterOptions, adapterOptions } from "./options.ts";
export { slipError } from "./slips.ts";
