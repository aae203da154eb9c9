export { agentFrom, type DefinedAgent, type DefinitionOptions } from "./agent-from.ts";
