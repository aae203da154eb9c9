export { mcp } from "./middleware.ts";
export type { McpAuth, McpCall, McpOptions, McpToolInfo } from "./options.ts";
export { type McpTools, mcpTools } from "./standalone.ts";
