export type { CorsOptions } from "./cors.ts";
export type { Action, Authorize } from "./gate.ts";
export { type Handler, type HandlerOptions, handler } from "./handler.ts";
export type { Protocol } from "./protocol.ts";
export { type ToResponseOptions, toResponse } from "./to-response.ts";
