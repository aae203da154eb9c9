import type { AgentError } from "../../core/error.ts";
import { noop } from "../../core/util/abort.ts";
import type { LogEntry, Stamped } from "../log/entries.ts";
import { conflict, type Log, stamp } from "../log/log.ts";
import type { State } from "../log/state.ts";
import { strandedIn } from "./place.ts";

/** Writes one run's entries in order. Those that pile up while an append is out go together in the next. */
export interface Writer {
  /** Resolves once the entry and all before it are stored. */
  write(entry: LogEntry): Promise<void>;
  /** Writes what is queued, and then what `decide` gives for the state that it is written on. */
  commit(decide: (state: State) => readonly LogEntry[]): Promise<void>;
  /** Reads the entries of others. */
  look(): Promise<void>;
  /** After a store failure: tries once more to write the results of tools that ran, and keeps them if it cannot. */
  salvage(): Promise<void>;
}

/** `halt` is called when the run must stop: with the failure, or with nothing for a stop from elsewhere. */
export function openWriter(log: Log, run: string, halt: (failure?: AgentError) => void): Writer {
  let queued: Stamped[] = [];
  let failure: AgentError | undefined;

  function demandOwner(state: State): void {
    if (state.last?.id !== run) throw conflict(log.id, "was taken over by a newer run, so this one has stopped.");
    if (state.last.stopped) halt();
  }

  function fail(error: AgentError): never {
    failure ??= error;
    halt(failure);
    throw failure;
  }

  async function flush(): Promise<void> {
    await log
      .commit((state) => {
        if (failure) throw failure;
        queued = queued.filter((entry) => !log.has(entry));
        if (queued.length > 0) demandOwner(state);
        return [...queued];
      })
      .catch(fail);
  }

  return {
    write(entry) {
      queued.push(stamp(entry));
      const written = flush();
      written.catch(noop);
      return written;
    },
    async commit(decide) {
      await flush();
      await log
        .commit((state) => {
          demandOwner(state);
          return decide(state);
        })
        .catch(fail);
    },
    async look() {
      // A read that fails is no reason to stop: the next write finds whatever it missed.
      await log.sync().catch(noop);
      try {
        demandOwner(log.state);
      } catch (error) {
        fail(error as AgentError);
      }
    },
    async salvage() {
      // What never started, or was cut off only by this failure, stays open for `recover()` to run.
      const entries = queued.filter((entry) => {
        if (entry.type !== "message" || log.has(entry)) return false;
        const { message } = entry;
        if (message.role === "assistant") return message.finish !== "aborted";
        return message.role !== "tool" || (message.status !== "interrupted" && message.status !== "abandoned");
      });
      strandedIn(log.store).set(log.id, { run, entries });
      await log.commit((state) => (state.last?.id === run ? entries : [])).catch(noop);
    },
  };
}
