export type { RemoteOptions } from "./client/connection.ts";
export { remoteAgent } from "./client/remote-agent.ts";
export { type RemoteToolOptions, remoteTool } from "./client/remote-tool.ts";
export type { A2aCard } from "./server/card.ts";
export { type A2aHandlerOptions, a2aHandler } from "./server/handler.ts";
