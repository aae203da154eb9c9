export { mcp } from "./middleware.ts";
export type { McpCall, McpOptions, McpToolInfo } from "./options.ts";
export { type McpTools, mcpTools } from "./standalone.ts";
