import type { Event } from "../types/events.ts";
import { isObject } from "../util/json.ts";

const telltales: Readonly<Record<Event["type"], string>> = {
  step: "messageId",
  text: "text",
  reasoning: "text",
  "tool-input": "callId",
  "tool-start": "callId",
  "tool-progress": "callId",
  message: "message",
  retry: "delayMs",
  output: "value",
  end: "pending",
};

/**
 * A sub-agent's event, out of the progress that wraps it, with the ids of the calls that it lies inside. It goes by
 * shape, so a tool's own progress may pass for an event and lack some of its fields.
 */
export function innermost(event: Event, path: readonly string[] = []): { event: Event; path: readonly string[] } {
  if (event.type !== "tool-progress" || !isObject(event.data)) return { event, path };
  const inner = event.data as Event;
  const isEvent = typeof inner.type === "string" && telltales[inner.type] in inner;
  return isEvent ? innermost(inner, [...path, event.callId]) : { event, path };
}
