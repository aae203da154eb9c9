export { type AnthropicOptions, anthropic } from "./model.ts";
