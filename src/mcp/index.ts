export { mcp } from "./middleware.ts";
export type { McpAuth, McpCall, McpOptions, McpToolInfo } from "./options.ts";
export type { McpSignInOptions, SignInStorage } from "./sign-in/options.ts";
export { type McpSignIn, mcpSignIn } from "./sign-in/sign-in.ts";
export { type McpTools, mcpTools } from "./standalone.ts";
export { publicFetch, type UrlPolicyOptions } from "./url-policy.ts";
