export { mcpServer } from "./handler.ts";
export type { McpServerOptions } from "./options.ts";
