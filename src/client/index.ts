export { chat } from "./chat.ts";
export type {
  Chat,
  ChatActions,
  ChatCall,
  ChatInput,
  ChatOptions,
  ChatSnapshot,
  ChatStatus,
  PageTool,
} from "./types.ts";
