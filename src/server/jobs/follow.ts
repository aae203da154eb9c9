import { deferred, onAbort } from "../../core/util/abort.ts";
import type { EventBuffer } from "../../session/coordinator/event-buffers.ts";
import type { Log } from "../../session/log/log.ts";
import { type JobState, jobOf } from "../../workflow/log/state.ts";
import { viewOfStep } from "../../workflow/log/view.ts";
import { fromProgress } from "../../workflow/run/events.ts";
import type { JobEvent, JobStatus, JobSummary } from "../../workflow/types.ts";
import type { HostedJob } from "./host.ts";
import { hostedStatus, hostedSummary } from "./view.ts";

/** A `snapshot` replaces all that a follower knows, and a `summary` all but the steps. `end` closes the stream. */
export type ServedJobEvent =
  JobEvent | ({ readonly type: "snapshot" } & JobStatus) | ({ readonly type: "summary" } & JobSummary);

interface Sent {
  readonly id: string;
  readonly event: ServedJobEvent;
}

/** How far a follower has got. Its text is an event's id. */
interface Cursor {
  /** The id of the log's first entry, which tells it from that of a deleted job. */
  log: string | undefined;
  entries: number;
  /** The run whose live events it has, up to `seq`. */
  run: string | undefined;
  seq: number;
}

function readCursor(text = ""): Cursor {
  const [log, entries, run, seq] = text.split(":");
  return { log, entries: /^\d+$/.test(entries ?? "") ? Number(entries) : Infinity, run, seq: Number(seq) || 0 };
}

/** These entries change many steps at once. */
const SWEEPING = ["complete", "fail", "cancel", "retry"];

/** Turns what the log and a live run have gained into one follower's events. */
class Follower {
  readonly #cursor: Cursor;
  #lastSummary = "";

  constructor(after: string | undefined) {
    this.#cursor = readCursor(after);
  }

  next(log: Log, buffer: EventBuffer | undefined): Sent[] {
    const { state } = log;
    const cursor = this.#cursor;
    if (cursor.run !== state.last?.id) Object.assign(cursor, { run: state.last?.id, seq: 0 });
    const summary = hostedSummary(state);
    const summaryText = JSON.stringify(summary);
    const batch: Sent[] = [];
    if (this.#needsSnapshot(log)) {
      Object.assign(cursor, { log: log.id0, entries: state.jobEntries.length });
      batch.push(this.#sent({ type: "snapshot", ...(hostedStatus(state) as JobStatus) }));
      this.#lastSummary = summaryText;
    }
    const work = this.#stepEvents(jobOf(state), buffer);
    const type = summary.status === "running" ? "summary" : "end";
    const isNews = type === "end" || summaryText !== this.#lastSummary;
    this.#lastSummary = summaryText;
    return [...batch, ...work, ...(isNews ? [this.#sent({ type, ...summary })] : [])];
  }

  #needsSnapshot({ id0, state: { jobEntries } }: Log): boolean {
    const { log, entries } = this.#cursor;
    if (log !== id0 || entries > jobEntries.length) return true;
    return jobEntries.slice(entries).some(({ entry }) => SWEEPING.includes(entry.type as string));
  }

  /** One event for each step that has changed, in the order of their last changes. Live events come before outcomes. */
  #stepEvents(job: JobState, buffer: EventBuffer | undefined): Sent[] {
    const cursor = this.#cursor;
    const from = cursor.entries;
    const changes = job.changes.slice(from);
    const lastChanges = new Map(changes.map((step, at) => [step, at]));
    const events = changes.flatMap((step, at) => {
      if (!step || lastChanges.get(step) !== at) return [];
      const live = step.outcome ? this.#liveEvents(buffer) : [];
      cursor.entries = from + at + 1;
      return [...live, this.#sent({ type: "step", step: viewOfStep(job, step) })];
    });
    cursor.entries = job.changes.length;
    return [...events, ...this.#liveEvents(buffer)];
  }

  #liveEvents(buffer: EventBuffer | undefined): Sent[] {
    const cursor = this.#cursor;
    const events = buffer?.events ?? [];
    return events.slice(events.findLastIndex(({ seq }) => seq <= cursor.seq) + 1).flatMap(({ seq, event }) => {
      const live = fromProgress(event);
      cursor.seq = seq;
      return live ? this.#sent(live) : [];
    });
  }

  #sent(event: ServedJobEvent): Sent {
    const { log, entries, run, seq } = this.#cursor;
    return { id: [log, entries, run, seq].join(":"), event };
  }
}

/**
 * Yields a job's events in batches, until it has paused or ended. Steps come from the log, so they come from any
 * server. An agent's events and a step's progress come only from a run in this process.
 */
export async function* followJob(
  job: HostedJob,
  log: Log,
  { after, signal }: { readonly after?: string; readonly signal?: AbortSignal } = {},
): AsyncGenerator<Sent[], void> {
  const { coordinator, id, pollMs } = job;
  const follower = new Follower(after);
  let changed = deferred();
  let isStale = true;
  let buffer: EventBuffer | undefined;
  const box = coordinator.mailbox(() => changed.resolve());
  const post = (): void => box.post();
  const onLogChange = (): void => {
    isStale = true;
    post();
  };
  const cancels = [
    coordinator.watch(id, pollMs, onLogChange),
    coordinator.onAppend((appended) => appended === id && onLogChange()),
    onAbort(signal, () => changed.resolve()),
  ];
  try {
    while (!signal?.aborted) {
      changed = deferred();
      if (isStale) {
        isStale = false;
        await log.sync();
      }
      if (log.deleted) return;
      buffer?.followers.delete(post);
      buffer = coordinator.events.get(log.state.last?.id ?? "");
      buffer?.followers.add(post);
      const batch = follower.next(log, buffer);
      if (batch.length > 0) yield batch;
      if (batch.at(-1)?.event.type === "end") return;
      await changed.promise;
    }
  } finally {
    buffer?.followers.delete(post);
    box.close();
    for (const cancel of cancels) cancel();
  }
}
