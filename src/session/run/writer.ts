import type { AgentError } from "../../core/error.ts";
import { noop } from "../../core/util/abort.ts";
import type { LogEntry, Stamped } from "../log/entries.ts";
import { conflict, type Log, stamp } from "../log/log.ts";
import { openRunOf, type RunRecord, type State } from "../log/state.ts";
import { strandedIn, type Unwritten } from "./stranded.ts";

/** Writes one run's entries in order. Those that pile up while an append is out go together in the next. */
export interface Writer {
  /** Resolves once the entry and all before it are stored. */
  write(entry: LogEntry): Promise<void>;
  flush(): Promise<void>;
  /** Writes what is queued, and then, unless the run has ended, what `decide` gives for the state it is written on. */
  commit(decide: (state: State) => readonly LogEntry[]): Promise<void>;
  /** Reads the entries of others. */
  look(): Promise<void>;
  ended(): boolean;
  /** Ends the run, since its log is gone. */
  lose(): void;
  /** Leaves the results that are not stored yet to the next run in this process. */
  handOver(): void;
  /** After a store failure: tries once more to write the results of tools that ran, and keeps them if it cannot. */
  salvage(): Promise<void>;
}

/** `halt` is called when the run must stop: with the failure, or with nothing for a stop from elsewhere. */
export function openWriter(log: Log, record: RunRecord, halt: (failure?: AgentError) => void): Writer {
  let queued: Stamped[] = [];
  let failure: AgentError | undefined;
  let handedOver = false;

  /** Once its end is stored, a run has nothing to lose to the next. */
  function mayWrite(state: State): boolean {
    if (record.end) return false;
    if (state.last !== record) throw conflict(log.id, "was taken over by a newer run, so this one has stopped.");
    if (record.stopped) halt();
    return true;
  }

  function fail(error: AgentError): never {
    failure ??= error;
    // A run that was told to stop has lost nothing to the one that took over.
    halt(failure.code === "conflict" && record.stopped ? undefined : failure);
    throw failure;
  }

  /** What never started, or was cut off only by a failure, stays open for `recover()` to run. */
  function unwritten(): Unwritten[] {
    return queued.filter((entry): entry is Unwritten => {
      if (entry.type !== "message" || log.has(entry)) return false;
      const { message } = entry;
      if (message.role === "assistant") return message.finish !== "aborted";
      return message.role !== "tool" || (message.status !== "interrupted" && message.status !== "abandoned");
    });
  }

  /** Only once, since by the time that a hung write fails, the record may be that of a later run. */
  function handOver(): void {
    if (!handedOver) strandedIn(log.store).set(log.id, { run: record.id, entries: unwritten() });
    handedOver = true;
  }

  function flush(): Promise<void> {
    return log
      .commit((state) => {
        if (failure) throw failure;
        queued = queued.filter((entry) => !log.has(entry));
        if (queued.length === 0) return [];
        // Without a lock, another may have ended this run. No tool may then start as though its entry were stored.
        if (!mayWrite(state)) throw conflict(log.id, "was stopped from elsewhere, so this run has stopped.");
        return [...queued];
      })
      .catch(fail);
  }

  return {
    flush,
    ended: () => record.end !== undefined,
    write(entry) {
      queued.push(stamp(entry));
      const written = flush();
      written.catch(noop);
      return written;
    },
    async commit(decide) {
      await flush();
      await log.commit((state) => (mayWrite(state) ? decide(state) : [])).catch(fail);
    },
    look: () =>
      log
        .sync()
        // A read that fails is no reason to stop: the next write finds whatever it missed.
        .catch(noop)
        .then(() => {
          if (!mayWrite(log.state) && record.end?.status === "aborted") halt();
        })
        .catch(fail),
    lose() {
      if (record.end) return;
      failure ??= conflict(log.id, "was deleted while it was in use.");
      halt(record.stopped ? undefined : failure);
    },
    handOver,
    async salvage() {
      handOver();
      await log.commit(() => (openRunOf(log.state) === record ? unwritten() : [])).catch(noop);
    },
  };
}
