import { type MessageInput, repair } from "../core/index.ts";
import { fitFiles } from "../provider/index.ts";
import { chatHistory } from "./chat-history.ts";
import { chatFiles } from "./files.ts";
import type { OpenAIMessage } from "./messages.ts";
import { withStatus } from "./result-status.ts";
import { servers } from "./servers.ts";

/** A history as Chat Completions messages that are valid to send. Reasoning and provider data are left out. */
export function toOpenAI(history: readonly MessageInput[]): OpenAIMessage[] {
  const quirks = servers.openai;
  const fitted = fitFiles(repair(history), chatFiles(quirks, "")).messages;
  const messages = fitted.map((message) => (message.role === "tool" ? withStatus(message) : message));
  const target = { model: "", quirks, origin: "", facts: {}, template: undefined };
  return JSON.parse(`[${chatHistory(target, { messages, instructions: undefined, output: undefined })}]`);
}
