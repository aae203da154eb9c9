import { failureOf } from "../core/error.ts";
import type { Event } from "../core/types/events.ts";
import { noop, onAbort } from "../core/util/abort.ts";
import type { SessionConfig } from "./config.ts";
import type { EventBuffer } from "./coordinator/event-buffers.ts";
import { END, fromBuffer, fromLog, idOf, START, startOf } from "./cursor.ts";
import { endEntry } from "./journal/results.ts";
import { unanswered, waiting } from "./log/history.ts";
import { conflict, type Log } from "./log/log.ts";
import { NO_RUN, type RunRecord } from "./log/state.ts";

/** An event with the id from which a follower can go on. */
export interface SentEvent {
  readonly id: string;
  readonly event: Event;
}

export interface FollowOptions {
  /** Default: the latest run. */
  readonly run?: string;
  /** The id of the last event seen. One from another run counts as none, unless one run recovers the other. */
  readonly after?: string;
  readonly signal?: AbortSignal;
}

/**
 * Yields a run's events in batches, up to its `end`: every one if the run is in this process, else each settled
 * message, from the log. It goes on into a recovery of that run. Nothing is buffered for a follower that is slow.
 */
export async function* follow(
  config: SessionConfig,
  { run: wanted, after, signal }: FollowOptions,
): AsyncGenerator<SentEvent[], void, undefined> {
  const log = config.coordinator.openLog(config.id);
  const watcher = watchForFollower(config, log, signal);
  try {
    await log.sync();
    if (wanted === NO_RUN) {
      const status = unanswered(log.state).length > 0 ? "paused" : "completed";
      yield [
        { id: NO_RUN, event: { type: "end", status, usage: { input: 0, output: 0 }, pending: waiting(log.state) } },
      ];
      return;
    }
    const first = wanted === undefined ? log.state.last : log.state.runs.get(wanted);
    if (!first) return;
    let [run, cursor] = startOf(log.state, first, after);
    let buffer: EventBuffer | undefined;
    while (!signal?.aborted) {
      const recovery = run.next?.origin === run.origin ? run.next : undefined;
      if (cursor === END && !recovery) return;
      // Held on to, since a deletion may drop a buffer before its end has been read.
      buffer = recovery ? undefined : (config.coordinator.events.get(run.id) ?? buffer);
      const end = recovery ? undefined : endIn(log, run, watcher.willNeverEnd(run));
      let batch = buffer ? fromBuffer(buffer, cursor) : [];
      // A buffer whose run died here has no end of its own.
      if (batch.length === 0 && (end || !buffer)) batch = fromLog(run, cursor, end);
      const last = batch.at(-1);
      if (last) {
        cursor = last;
        yield batch.map((each) => ({ id: idOf(run, each), event: each.event }));
        if (last.event.type === "end") return;
      } else if (recovery) {
        [run, cursor] = [recovery, START];
        const error = failureOf(conflict(config.id, "was cut off, and is being recovered."));
        const event: Event = { type: "retry", error, delayMs: 0 };
        yield [{ id: idOf(run, { ...START, event }), event }];
      } else {
        await watcher.next(buffer);
      }
    }
  } finally {
    watcher.close();
  }
}

/** The run's end as the log tells it, also for a run that will never write its own. */
function endIn({ state, id }: Log, run: RunRecord, gone: boolean): Event | undefined {
  const latest = run === state.last;
  if (!run.end && latest && !gone) return undefined;
  const { status, usage, limit, error } =
    run.end ?? endEntry(undefined, latest || run.stopped ? undefined : conflict(id, "was taken over by a newer run."));
  const pending = latest ? waiting(state) : [];
  return { type: "end", status, usage, pending, ...(limit && { limit }), ...(error && { error }) };
}

interface FollowerWatch {
  /** Whether to stop waiting for an end that the log lacks. */
  willNeverEnd(run: RunRecord): boolean;
  /** Resolves when the buffer or the log may have more. */
  next(buffer: EventBuffer | undefined): Promise<void>;
  close(): void;
}

/** Keeps a follower's log up to date, and wakes it when there may be more to send. */
function watchForFollower(config: SessionConfig, log: Log, signal: AbortSignal | undefined): FollowerWatch {
  let wake = noop;
  let stale = false;
  let stoppedAt: number | undefined;
  let followed: EventBuffer | undefined;
  const box = config.coordinator.mailbox(() => wake());
  const post = (): void => box.post();
  const unlisten = onAbort(signal, () => wake());
  const unwatch = config.coordinator.watch(config.id, config.pollMs, () => {
    stale = true;
    wake();
  });
  return {
    willNeverEnd(run) {
      if (!run.stopped) return log.deleted;
      stoppedAt ??= Date.now();
      const pollMs = Math.max(config.pollMs, config.coordinator.store.maxPollMs ?? 0);
      // A live run sees its stop within a poll, and then has one grace for its tools and one for the store.
      return log.deleted || Date.now() - stoppedAt > 2 * (pollMs + config.options.abortGraceMs);
    },
    async next(buffer: EventBuffer | undefined): Promise<void> {
      followed?.followers.delete(post);
      followed = buffer;
      buffer?.followers.add(post);
      if (!stale) {
        return new Promise((resolve) => {
          wake = resolve;
        });
      }
      stale = false;
      // A run in this process tells its buffer all, and looks at the store by itself.
      if (!buffer || config.coordinator.statusOf(log) !== "running-here") await log.sync();
    },
    close(): void {
      followed?.followers.delete(post);
      box.close();
      unlisten();
      unwatch();
    },
  };
}
