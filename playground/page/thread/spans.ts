import type { ChatCall } from "isolane/client";
import { CONCURRENCY, NEEDS_APPROVAL } from "../../agent/policy.ts";

/** In milliseconds from the turn's first call. A call waits until `start`. */
export interface Span {
  readonly start: number;
  readonly length: number;
}

/**
 * Lays a turn's calls out as the pool ran them: each takes the first free slot, in order, and one that needs approval
 * comes after the rest. Only durations are stored, and this needs no more, so a reload draws the same picture.
 */
export function spansOf(calls: readonly ChatCall[], now: number): Span[] {
  const spans = new Map<ChatCall, Span>();
  let end = 0;
  for (const approved of [false, true]) {
    const slots = Array<number>(CONCURRENCY).fill(end);
    for (const call of calls) {
      if (NEEDS_APPROVAL.includes(call.name) !== approved) continue;
      const start = Math.min(...slots);
      const running = call.state === "running" ? Math.max(now - (call.startedAt ?? now), 0) : 0;
      const length = call.result?.durationMs ?? running;
      slots[slots.indexOf(start)] = start + length;
      end = Math.max(end, start + length);
      spans.set(call, { start, length });
    }
  }
  return calls.map((call) => spans.get(call) as Span);
}
