import type { Message, MessageInput, ToolCallPart, ToolMessage } from "../types/messages.ts";
import { callsOf, toMessages, withContent } from "./read.ts";
import { lapsed, resultId, toolMessage } from "./results.ts";

interface Slot {
  readonly call: ToolCallPart;
  result?: ToolMessage;
}

/**
 * Makes a history valid for every provider: each call gets a unique id and exactly one result, straight after its
 * reply. It leaves out only results that were superseded or whose call is gone. Sound messages keep their identity.
 */
export function repair(history: readonly MessageInput[]): Message[] {
  const messages = toMessages(history, "history");
  const { slots, ids: given } = pairResults(messages);
  const last = messages.findLast((message) => message.role !== "tool");
  const used = new Set([""]);

  // Not random, so that the same history gives the same request each time.
  function unique(call: ToolCallPart): ToolCallPart {
    let { id } = call;
    if (used.has(id)) for (let n = used.size; given.has(id) || used.has(id); n++) id = `${call.id || "call"}_${n}`;
    used.add(id);
    return id === call.id ? call : Object.freeze({ ...call, id });
  }

  const repaired: Message[] = [];
  messages.forEach((message, at) => {
    if (message.role === "tool") return;
    const own = slots[at] as Slot[];
    if (own.length === 0) {
      repaired.push(message);
      return;
    }
    const content = message.content.map((part) => (part.type === "tool-call" ? unique(part) : part));
    const reply = withContent(message, content);
    const results = callsOf(reply).map((call, n) => {
      const result = own[n]?.result;
      // Nothing says whether this call started, so the model is told that it may have.
      if (!result) return toolMessage(resultId(reply.id, n), call, "abandoned");
      if (result.status === "pending" && message !== last) return lapsed(result, call);
      const fits = result.callId === call.id && result.name === call.name;
      return fits ? result : toolMessage(result.id, call, result.status, result.content, result);
    });
    repaired.push(reply, ...results);
  });
  return repaired;
}

/** Each message's calls with their results. Some servers reuse ids, so a result goes to the nearest call before it. */
function pairResults(messages: readonly Message[]): { slots: Slot[][]; ids: ReadonlyMap<string, unknown> } {
  const nearest = new Map<string, Slot[]>();
  const early = new Map<string, ToolMessage>();
  const slots = messages.map((message) => {
    if (message.role === "tool") {
      const candidates = nearest.get(message.callId);
      const slot = candidates?.find(({ result }) => !result) ?? candidates?.at(-1);
      if (slot) slot.result = message;
      else early.set(message.callId, message);
    }
    const own = callsOf(message).map((call): Slot => ({ call }));
    for (const { call } of own) nearest.set(call.id, []);
    for (const slot of own) {
      nearest.get(slot.call.id)?.push(slot);
      slot.result = early.get(slot.call.id);
      early.delete(slot.call.id);
    }
    return own;
  });
  return { slots, ids: nearest };
}
