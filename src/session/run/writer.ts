import type { AgentError } from "../../core/error.ts";
import { noop } from "../../core/util/abort.ts";
import type { LogEntry, Stamped } from "../log/entries.ts";
import { conflict, type Log, stamp } from "../log/log.ts";
import type { RunRecord, State } from "../log/state.ts";
import { strandedIn } from "./place.ts";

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
  /** After a store failure: tries once more to write the results of tools that ran, and keeps them if it cannot. */
  salvage(): Promise<void>;
}

/** `halt` is called when the run must stop: with the failure, or with nothing for a stop from elsewhere. */
export function openWriter(log: Log, record: RunRecord, halt: (failure?: AgentError) => void): Writer {
  let queued: Stamped[] = [];
  let failure: AgentError | undefined;

  /** Once its end is stored, a run has nothing to lose to the next. */
  function mayWrite(state: State): boolean {
    if (record.end) return false;
    if (state.last !== record) throw conflict(log.id, "was taken over by a newer run, so this one has stopped.");
    if (record.stopped) halt();
    return true;
  }

  function fail(error: AgentError): never {
    failure ??= error;
    halt(failure);
    throw failure;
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
    async salvage() {
      // What never started, or was cut off only by this failure, stays open for `recover()` to run.
      const entries = queued.filter((entry) => {
        if (entry.type !== "message" || log.has(entry)) return false;
        const { message } = entry;
        if (message.role === "assistant") return message.finish !== "aborted";
        return message.role !== "tool" || (message.status !== "interrupted" && message.status !== "abandoned");
      });
      strandedIn(log.store).set(log.id, { run: record.id, entries });
      await landStranded(log).catch(noop);
    },
  };
}

/** Writes what the open run could not, if it ran in this process. */
export function landStranded(log: Log): Promise<void> {
  const stranded = strandedIn(log.store).get(log.id);
  return log.commit(({ last }) => (stranded && last?.id === stranded.run && !last.end ? stranded.entries : []));
}
