import type { Message } from "../../core/types/messages.ts";
import { noticeId } from "./background.ts";
import type { LogEntry } from "./entries.ts";
import type { State } from "./state.ts";

/** All that is written to remove the message `to` and what follows it. */
export function rewindEntries(state: State, to: string, options?: { readonly byRun: true }): LogEntry[] {
  return [{ type: "rewind", to, ...options }, ...copiedNoticesAfter(state, to)];
}

/** A fork has its calls' notices but not the calls, so it is the notice itself that enters again after a rewind. */
export function copiedNoticesAfter(
  { messages, positions, callers, background }: State,
  messageId: string,
): Extract<LogEntry, { type: "message" }>[] {
  const cut = positions.get(messageId) as number;
  const copied = messages
    .slice(0, cut)
    .filter((message) => message.role === "tool" && message.background === true && !background.has(message.id));
  const places = copied.flatMap((result) => positions.get(noticeId(result)) ?? []).filter((at) => at > cut);
  return places.map((at) => ({ type: "message", message: messages[at] as Message, caller: callers[at] }));
}
