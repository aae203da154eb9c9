import { callsOf, textOf } from "../../core/messages/read.ts";
import type { Event } from "../../core/types/events.ts";
import type { Json } from "../../core/types/messages.ts";
import { after, type Cancel } from "../../core/util/abort.ts";

const MAX_PROGRESS_CHARS = 4000;
const MAX_TEXT_CHARS = 500;
const LEAST_GAP_MS = 250;
const LONGEST_GAP_MS = 20_000;

export interface ProgressSaver {
  observe(event: Event): void;
  close(): void;
}

/**
 * Saves a call's latest progress, so that a page on any server can show it. The gap between saves grows with the call's
 * age, so ten minutes cost about a hundred entries. A sub-agent's events become `{ steps, text, tools }`.
 */
export function progressSaver(save: (data: Json) => void): ProgressSaver {
  const startedAt = Date.now();
  let steps = 0;
  let unsaved: { readonly data: Json } | undefined;
  let cancelGap: Cancel | undefined;

  function flush(): void {
    cancelGap = undefined;
    if (!unsaved) return;
    if (JSON.stringify(unsaved.data).length <= MAX_PROGRESS_CHARS) save(unsaved.data);
    unsaved = undefined;
    cancelGap = after(Math.min(Math.max((Date.now() - startedAt) / 20, LEAST_GAP_MS), LONGEST_GAP_MS), flush);
  }

  return {
    observe(event) {
      if (event.type !== "tool-progress") return;
      const inner = event.child && (event.data as Event);
      if (!inner) unsaved = { data: event.data };
      else if (inner.type === "message" && inner.message.role === "assistant") {
        const text = textOf(inner.message).slice(0, MAX_TEXT_CHARS).toWellFormed();
        unsaved = { data: { steps: ++steps, text, tools: callsOf(inner.message).map(({ name }) => name) } };
      }
      if (!cancelGap) flush();
    },
    close() {
      cancelGap?.();
      unsaved = undefined;
    },
  };
}
