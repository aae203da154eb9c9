export type { CallOf } from "./agent-types.ts";
export { chat } from "./chat.ts";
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
