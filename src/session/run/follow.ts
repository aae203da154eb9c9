import { failureOf } from "../../core/error.ts";
import type { Event } from "../../core/types/events.ts";
import { noop, onAbort } from "../../core/util/abort.ts";
import { waiting } from "../log/history.ts";
import { conflict, type Log, openLog } from "../log/log.ts";
import type { RunRecord } from "../log/state.ts";
import { mailbox } from "../stores/mailbox.ts";
import { endOf } from "./drive.ts";
import { type Feed, feedOf, type Numbered } from "./feed.ts";
import { type Place, watch } from "./place.ts";

/** An event with the id from which a follower can go on. */
export interface Sent {
  readonly id: string;
  readonly event: Event;
}

export interface FollowOptions {
  /** Default: the latest run. */
  readonly run?: string;
  /** The id of the last event seen. One from another run counts as none. */
  readonly after?: string;
  readonly signal?: AbortSignal;
}

/** A `seq` of 0 marks an id that came from the log. */
type Cursor = Pick<Numbered, "seq" | "settled">;

const MAX_BATCH = 500;
/** How long a run may take to end after its stop is stored, before it is taken for dead. */
const STOP_WAIT_MS = 10_000;

function cursorIn(run: string, after = ""): Cursor {
  const [id, seq, settled] = after.split(":");
  return id === run ? { seq: Number(seq) || 0, settled: Number(settled) || 0 } : { seq: 0, settled: 0 };
}

function fromFeed({ events }: Feed, { seq, settled }: Cursor): Numbered[] {
  const unseen = (each: Numbered): boolean =>
    seq > 0 ? each.seq > seq : each.settled > settled || (each.settled === settled && each.event.type !== "message");
  let from = events.length;
  for (let low = 0; low < from; ) {
    const middle = (low + from) >> 1;
    if (unseen(events[middle] as Numbered)) from = middle;
    else low = middle + 1;
  }
  return events.slice(from, from + MAX_BATCH);
}

function fromLog({ state, id }: Log, run: RunRecord, cursor: Cursor, dead: boolean): Numbered[] {
  const events = run.settled.map(
    (message, at): Numbered => ({ seq: 0, settled: at + 1, event: { type: "message", message } }),
  );
  const displaced = run !== state.last && !run.next?.recoveries;
  if (run.end || displaced || dead) {
    const { status, usage, limit, error } =
      run.end ?? endOf(undefined, displaced ? conflict(id, "was taken over by a newer run.") : undefined);
    const pending = run === state.last ? waiting(state) : [];
    const event: Event = { type: "end", status, usage, pending, ...(limit && { limit }), ...(error && { error }) };
    events.push({ seq: 0, settled: events.length + 1, event });
  }
  return events.slice(cursor.settled, cursor.settled + MAX_BATCH);
}

/**
 * Yields a run's events in batches, up to its `end`: every one if the run is in this process, else each settled
 * message, from the log. It goes on into a recovery of that run. Nothing is buffered for a follower that is slow.
 */
export async function* follow(
  place: Place,
  { run: wanted, after, signal }: FollowOptions,
): AsyncGenerator<Sent[], void, undefined> {
  const log = openLog(place.store, place.id);
  let wake = noop;
  let stale = true;
  let stoppedAt: number | undefined;
  let followed: Feed | undefined;
  const box = mailbox(() => wake());
  const post = (): void => box.post();
  const cleanups = [
    box.close,
    () => followed?.followers.delete(post),
    onAbort(signal, () => wake()),
    watch(place, () => {
      stale = true;
      wake();
    }),
  ];
  try {
    await log.sync();
    let run = wanted === undefined ? log.state.last : log.state.runs.get(wanted);
    let cursor = cursorIn(run?.id ?? "", after);
    while (run && !signal?.aborted) {
      const { id } = run;
      const feed = run.next ? undefined : feedOf(id);
      if (feed !== followed) followed?.followers.delete(post);
      followed = feed;
      feed?.followers.add(post);
      if (run.stopped) stoppedAt ??= Date.now();
      const dead = stoppedAt !== undefined && Date.now() - stoppedAt > STOP_WAIT_MS + 2 * place.options.abortGraceMs;

      const batch = feed && !dead ? fromFeed(feed, cursor) : fromLog(log, run, cursor, dead);
      const last = batch.at(-1);
      if (last) {
        cursor = last;
        yield batch.map(({ seq, settled, event }) => ({
          id: `${id}:${seq}:${settled + Number(seq > 0 && event.type === "end")}`,
          event,
        }));
        if (last.event.type === "end") return;
      } else if (feed ? feed.endedAt : run.end || dead || (run !== log.state.last && !run.next?.recoveries)) {
        return;
      } else if (run.next) {
        run = run.next;
        cursor = cursorIn("");
        const error = failureOf(conflict(place.id, "was cut off, and is being recovered."));
        yield [{ id: `${run.id}:0:0`, event: { type: "retry", error, delayMs: 0 } }];
      } else if (stale) {
        stale = false;
        await log.sync();
      } else {
        await new Promise<void>((resolve) => {
          wake = resolve;
        });
      }
    }
  } finally {
    for (const cleanup of cleanups) cleanup();
  }
}
