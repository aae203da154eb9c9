import type { Message, Part } from "../core/index.ts";
import { nativeOf, PAUSED } from "../provider/index.ts";

// Anthropic refuses a call of one of its own tools that has no result, and a result that has no call.

/** The id that pairs such a call with its result. */
function pairId(part: Part, origin: string): string | undefined {
  const block = part.type === "provider" ? nativeOf<Record<string, string>>(part, origin) : undefined;
  return block?.type?.endsWith("tool_use") ? block.id : block?.tool_use_id;
}

/** The calls and results whose partner is not in the same message. */
function unpairedIn({ content }: Message, origin: string): Part[] {
  const ids = content.map((part) => pairId(part, origin));
  return content.filter((_, at) => ids[at] && ids.indexOf(ids[at]) === ids.lastIndexOf(ids[at]));
}

/** Leaves out each call or result whose partner is nowhere, unless the provider is about to send that. */
export function withoutUnpaired(messages: readonly Message[], origin: string): Message[] {
  const unpaired = messages.map((message) => unpairedIn(message, origin));
  const all = unpaired.flat();
  const latest = messages.findLastIndex(({ role }) => role !== "tool");
  return messages.map((message, at) => {
    const finish = at === latest && message.role === "assistant" && message.finish;
    // The provider finishes its own call in its next reply, but only if that follows a pause or our results directly.
    const waiting = finish === PAUSED || finish === "tool-calls";
    const orphans = (unpaired[at] as Part[]).filter(
      (part) =>
        !(waiting && nativeOf(part, origin)?.id) &&
        !all.some((other) => other !== part && pairId(other, origin) === pairId(part, origin)),
    );
    if (orphans.length === 0) return message;
    return { ...message, content: message.content.filter((part) => !orphans.includes(part)) };
  });
}

/** Whether the history ends with a turn that was paused while the provider's tools were at work. */
export function endsPaused(messages: readonly Message[], origin: string): boolean {
  const last = messages.findLast(({ role }) => role !== "tool");
  return last?.role === "assistant" && last.finish === PAUSED && last.content.some((part) => pairId(part, origin));
}
