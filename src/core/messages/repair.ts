import type { Message, MessageInput, ToolMessage } from "../types/messages.ts";
import { callsOf, toMessages, withCallIds } from "./read.ts";
import { deniedResult, resultId, toolMessage } from "./results.ts";

/** The place for one call's result. */
interface Slot {
  result?: ToolMessage;
}

/**
 * Makes a history valid for every provider: each call gets a unique id and exactly one result, straight after its
 * reply. It leaves out only results that were superseded or whose call is gone. Sound messages keep their identity.
 */
export function repair(history: readonly MessageInput[]): Message[] {
  const nonResults: Message[] = [];
  // By position in `nonResults`. Most messages have no calls, and a long history must keep nothing for those.
  const slotsAt = new Map<number, Slot[]>();
  // Some servers reuse ids, so a result goes to the nearest call before it.
  const nearest = new Map<string, Slot[]>();
  const early = new Map<string, ToolMessage>();
  for (const message of toMessages(history, "history")) {
    if (message.role === "tool") {
      const candidates = nearest.get(message.callId);
      const slot = candidates?.find(({ result }) => !result) ?? candidates?.at(-1);
      if (slot) slot.result = message;
      else early.set(message.callId, message);
      continue;
    }
    nonResults.push(message);
    const calls = callsOf(message);
    if (calls.length === 0) continue;
    for (const { id } of calls) nearest.set(id, []);
    const slots = calls.map(({ id }) => {
      const slot = { result: early.get(id) };
      early.delete(id);
      nearest.get(id)?.push(slot);
      return slot;
    });
    slotsAt.set(nonResults.length - 1, slots);
  }

  const used = new Set([""]);

  // Not random, so that the same history gives the same request each time.
  function unique(given: string): string {
    let id = given;
    if (used.has(id)) for (let n = used.size; nearest.has(id) || used.has(id); n++) id = `${given || "call"}_${n}`;
    used.add(id);
    return id;
  }

  const repaired: Message[] = [];
  nonResults.forEach((message, at) => {
    const slots = slotsAt.get(at);
    if (!slots) {
      repaired.push(message);
      return;
    }
    const reply = withCallIds(message, unique);
    const results = callsOf(reply).map((call, n) => {
      const result = slots[n]?.result;
      // Nothing says whether this call started, so the model is told that it may have.
      if (!result) return toolMessage(resultId(reply.id, n), call, "abandoned");
      if (result.status === "pending" && at < nonResults.length - 1) return deniedResult(result, call);
      const fits = result.callId === call.id && result.name === call.name;
      return fits ? result : toolMessage(result.id, call, result.status, result.content, result);
    });
    repaired.push(reply, ...results);
  });
  return repaired;
}
