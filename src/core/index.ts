export { agent } from "./agent.ts";
export { type BatchEntry, type BatchOptions, type BatchProgress, batch } from "./compose/batch.ts";
export { fallback } from "./compose/fallback.ts";
export { handoff } from "./compose/handoff.ts";
export { logger } from "./compose/logger.ts";
export type { SpawnerOptions, SpawnInput } from "./compose/spawner/options.ts";
export { spawner } from "./compose/spawner/spawner.ts";
export { subagent } from "./compose/subagent.ts";
export { AgentError, type ErrorCode } from "./error.ts";
export { textOf } from "./messages/read.ts";
export { repair } from "./messages/repair.ts";
export { jsonSchema } from "./tools/json-schema.ts";
export { type ToolResult, toolResult } from "./tools/returned.ts";
export { type RunToolsOptions, runTools } from "./tools/run-tools.ts";
export { tool } from "./tools/tool.ts";
export type { Agent, AgentOptions, Budget, Middleware, RunOptions, Turn } from "./types/agent.ts";
export type { BackgroundCall } from "./types/background.ts";
export type { Context, ToolContext } from "./types/context.ts";
export type { Event, Failure, Limit, RunResult, RunStream, Status } from "./types/events.ts";
export type {
  Answer,
  AssistantMessage,
  FilePart,
  Finish,
  Input,
  Json,
  Message,
  MessageInput,
  Notice,
  Part,
  Pending,
  ToolCall,
  ToolMessage,
  ToolStatus,
  Usage,
  UserMessage,
} from "./types/messages.ts";
export type { Model, ModelRequest, Piece, Price, Reply, Settings } from "./types/model.ts";
export type { Entry, Store } from "./types/store.ts";
export type { Schema, Tool, Tools } from "./types/tools.ts";
