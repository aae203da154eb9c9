export { useChat } from "./use-chat.ts";
