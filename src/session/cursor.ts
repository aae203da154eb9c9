import type { Event } from "../core/types/events.ts";
import type { EventBuffer, NumberedEvent } from "./coordinator/event-buffers.ts";
import type { RunRecord, State } from "./log/state.ts";

/** How far a follower is in a run. A `seq` of 0 came from the log, which knows only messages. */
export type Cursor = Pick<NumberedEvent, "seq" | "settled">;

export const START: Cursor = { seq: 0, settled: 0 };
export const END: Cursor = { seq: Infinity, settled: Infinity };

const MAX_BATCH = 500;

export function idOf(run: RunRecord, { seq, settled, event }: NumberedEvent): string {
  return event.type === "end" ? `${run.id}:end` : `${run.id}:${seq}:${settled}`;
}

/** Where to go on after the event with this id. It counts if it is of the wanted run, or of a recovery of its work. */
export function startOf(state: State, wanted: RunRecord, after = ""): [RunRecord, Cursor] {
  const [id = "", seq, settled] = after.split(":");
  const seen = state.runs.get(id);
  if (seen?.origin !== wanted.origin) return [wanted, START];
  const count = (text: string | undefined): number => (/^\d+$/.test(text ?? "") ? Number(text) : 0);
  return [seen, seq === "end" ? END : { seq: count(seq), settled: count(settled) }];
}

export function fromBuffer({ events }: EventBuffer, { seq, settled }: Cursor): NumberedEvent[] {
  const unseen = (each: NumberedEvent): boolean =>
    seq > 0 ? each.seq > seq : each.settled > settled || (each.settled === settled && each.event.type !== "message");
  let from = events.length;
  for (let low = 0; low < from; ) {
    const middle = (low + from) >> 1;
    if (unseen(events[middle] as NumberedEvent)) from = middle;
    else low = middle + 1;
  }
  return events.slice(from, from + MAX_BATCH);
}

/** The stored messages after the cursor, and then `end`, if there is one. */
export function fromLog({ settled }: RunRecord, cursor: Cursor, end: Event | undefined): NumberedEvent[] {
  const batch = settled.slice(cursor.settled, cursor.settled + MAX_BATCH).map(
    (message, at): NumberedEvent => ({
      seq: 0,
      settled: cursor.settled + at + 1,
      event: { type: "message", message },
    }),
  );
  if (end && batch.length < MAX_BATCH) batch.push({ seq: 0, settled: settled.length, event: end });
  return batch;
}
