export { useChat } from "./use-chat.ts";
export { useJob } from "./use-job.ts";
