// A tool marks text that the model works by, such as a skill, as `pinned`. Compaction keeps it while there is room.
import { type Message, type ToolMessage, textOf } from "../../core/index.ts";

export function isPinned(message: Message): message is ToolMessage {
  return message.role === "tool" && message.content.some((part) => part.type === "text" && part.pinned === true);
}

/** The newest of each distinct pinned result, newest first. */
export function pinnedResults(messages: readonly Message[]): ToolMessage[] {
  const byText = new Map<string, ToolMessage>();
  for (const result of messages.filter(isPinned).reverse()) {
    if (!byText.has(textOf(result))) byText.set(textOf(result), result);
  }
  return [...byText.values()];
}

/** The call that gave a result, as the model would make it again: `load_skill {"name":"audit"}`. */
export function callFor(result: ToolMessage, messages: readonly Message[]): string {
  const reply = messages.slice(0, messages.indexOf(result)).findLast(({ role }) => role === "assistant");
  const call = reply?.content.find((part) => part.type === "tool-call" && part.id === result.callId);
  return `${result.name} ${call?.type === "tool-call" ? JSON.stringify(call.input) : ""}`.slice(0, 300);
}
