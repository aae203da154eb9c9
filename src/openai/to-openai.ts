import { repair } from "../core/messages/repair.ts";
import type { MessageInput } from "../core/types/messages.ts";
import { chatHistory } from "./chat-request.ts";
import type { OpenAIMessage } from "./messages.ts";
import { servers } from "./servers.ts";

/** A history as Chat Completions messages that are valid to send. Reasoning and provider data are left out. */
export function toOpenAI(messages: readonly MessageInput[]): OpenAIMessage[] {
  const request = { messages: repair(messages), instructions: undefined, output: undefined };
  return JSON.parse(`[${chatHistory(servers.openai, "")(request)}]`);
}
