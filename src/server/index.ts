export type { Action, Authorize } from "./authorize.ts";
export type { Change } from "./changes.ts";
export type { CorsOptions } from "./cors.ts";
export type { ServerConversation } from "./direct.ts";
export { type ConversationHandler, type Handler, type HandlerOptions, handler } from "./handler.ts";
export type { Protocol } from "./protocol.ts";
export { type ToResponseOptions, toResponse } from "./to-response.ts";
