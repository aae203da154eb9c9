import type { Message } from "../core/index.ts";
import { nativeOf, PAUSED } from "../provider/index.ts";

/** An entry of a reply's `native.data`: the container that its code ran in. */
export type ContainerRecord = { readonly container: string };

/** The container of a turn that is still going on. Code that waits there for a call of ours is refused without it. */
export function openContainer(messages: readonly Message[], origin: string): string | undefined {
  const reply = messages.findLast(({ role }) => role === "assistant");
  if (reply?.role !== "assistant" || (reply.finish !== "tool-calls" && reply.finish !== PAUSED)) return undefined;
  const records = nativeOf<Partial<ContainerRecord>[]>(reply, origin);
  return Array.isArray(records) ? records.findLast((record) => record?.container)?.container : undefined;
}
