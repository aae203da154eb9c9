import type { Message, ToolStatus } from "isolane";
import type { ChatSnapshot } from "isolane/client";
import { HAS_EFFECTS } from "../../agent/policy.ts";
import { brief } from "./brief.ts";

/** What taking back a message would remove from the conversation, or leave behind in the world. */
export interface Losses {
  readonly laterMessages: number;
  /** A line for each call that has changed something, or is still at work. */
  readonly calls: readonly { id: string; line: string }[];
}

const NEVER_RAN: readonly string[] = ["streaming", "queued", "pending", "denied", "interrupted"];

/** How a background call ended, if it has. */
function outcomeOf(callId: string, later: readonly Message[]): ToolStatus | undefined {
  for (const message of later) {
    if (message.role === "user" && message.notice?.type === "call" && message.notice.callId === callId) {
      return message.notice.status;
    }
  }
  return undefined;
}

export function lossesAfter(messageId: string, { messages, calls }: Pick<ChatSnapshot, "messages" | "calls">): Losses {
  const later = messages.slice(messages.findIndex(({ id }) => id === messageId) + 1);
  const made = later.flatMap(({ content }) =>
    content.flatMap((part) => (part.type === "tool-call" && calls[part.id]) || []),
  );
  return {
    laterMessages: later.filter((message) => message.role === "user" && !message.notice).length,
    calls: made.flatMap(({ id, name, input, state, result }) => {
      const what = `${name} (${brief(input)})`;
      const outcome = result?.background ? outcomeOf(id, later) : state;
      if (!outcome) return { id, line: `${what} has not ended, and will be cancelled.` };
      if (!HAS_EFFECTS.includes(name) || NEVER_RAN.includes(outcome)) return [];
      const done = outcome === "ok" ? "has already been done" : "may have been done";
      return { id, line: `${what} ${done}. It will not be undone, and may be done again.` };
    }),
  };
}
