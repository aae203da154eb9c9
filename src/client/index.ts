export type { CallOf } from "./agent-types.ts";
export { chat } from "./chat.ts";
export { jobClient } from "./jobs/client.ts";
export type { JobClient, JobClientOptions, JobControls, JobSnapshot, LiveStep } from "./jobs/types.ts";
export type {
  AgentChatOptions,
  Chat,
  ChatActions,
  ChatCall,
  ChatClient,
  ChatControls,
  ChatError,
  ChatInput,
  ChatOptions,
  ChatSnapshot,
  ChatState,
  ChatStatus,
  ChatStorage,
  OutboxItem,
  PageTool,
} from "./types.ts";
