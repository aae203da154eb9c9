import type { AgentError } from "../../core/error.ts";
import { addUsage } from "../../core/run/usage.ts";
import type { Message, Usage } from "../../core/types/messages.ts";
import { type Cancel, noop } from "../../core/util/abort.ts";
import type { SessionConfig } from "../config.ts";
import { LEASE_RENEWAL_MS } from "../coordinator/coordinator.ts";
import { type LogEntry, messageIn, NO_OP, type StoredEntry, stamp } from "../log/entries.ts";
import { conflict, type Decide, deletedError, type Log } from "../log/log.ts";
import type { RunRecord, State } from "../log/state.ts";

/** Where in a log a run's entries belong, if not to the conversation itself. */
export interface LogPart {
  /** `undefined` once that part has gone. */
  stateIn(root: State): State | undefined;
  wrap(entry: LogEntry): LogEntry;
}

const WHOLE_LOG: LogPart = { stateIn: (root) => root, wrap: (entry) => entry };

/** Writes one run's entries in order. Those that pile up while an append is out go together in the next. */
export class Writer {
  readonly log: Log;
  readonly record: RunRecord;
  /** The state of the run's own part of the log. */
  readonly state: State;
  readonly #part: LogPart;
  readonly #halt: (failure?: AgentError) => void;
  #queued: StoredEntry[] = [];
  /** The totals that have changed since the last entry, and those that a reader of the entries so far arrives at. */
  readonly #totals = new Map<string, Usage>();
  readonly #totalsInLog = new Map<string, Usage>();
  #failure: AgentError | undefined;

  /** `halt` is called when the run must stop: with the failure, or with nothing for a stop from elsewhere. */
  constructor(log: Log, record: RunRecord, halt: (failure?: AgentError) => void, part = WHOLE_LOG) {
    this.#part = part;
    this.state = part.stateIn(log.state) as State;
    this.log = log;
    this.record = record;
    this.#halt = halt;
  }

  /** Resolves once the entry and all before it are stored. */
  write(entry: LogEntry): Promise<void> {
    this.#queued.push(stamp(this.#part.wrap(this.#withSpent(entry))));
    const written = this.flush();
    written.catch(noop);
    return written;
  }

  /** A total goes with the next entry, and so costs no write of its own. */
  noteUsage(key: string, total: Usage): void {
    this.#totals.set(key, total);
  }

  /** Adds the totals that the replies' own usage does not add up to, as after a failed try or a child's request. */
  #withSpent(entry: LogEntry): LogEntry {
    const message = messageIn(entry);
    if (message?.role === "assistant") {
      const key = entry.type === "child" ? entry.child : "";
      this.#totalsInLog.set(key, addUsage(this.#totalsInLog.get(key), message.usage ?? { input: 0, output: 0 }));
    }
    const changed = [...this.#totals].filter(
      ([key, total]) => JSON.stringify(total) !== JSON.stringify(this.#totalsInLog.get(key)),
    );
    for (const [key, total] of changed) this.#totalsInLog.set(key, total);
    this.#totals.clear();
    return changed.length > 0 ? { ...entry, spent: Object.fromEntries(changed) } : entry;
  }

  flush(): Promise<void> {
    return this.log
      .commit((state) => {
        if (this.#failure) throw this.#failure;
        this.#queued = this.#queued.filter(({ id }) => !this.log.has(id));
        if (this.#queued.length === 0) return [];
        // Without a lock, another may have ended this run. No tool may then start as though its entry were stored.
        if (!this.#mayWrite(state)) throw conflict(this.log.id, "was stopped from elsewhere, so this run has stopped.");
        return [...this.#queued];
      })
      .catch(this.#fail);
  }

  /** Writes what is queued, and then, unless the run has ended, what `decide` gives for the state it is written on. */
  async commit(decide: Decide): Promise<void> {
    await this.flush();
    await this.log.commit((state) => (this.#mayWrite(state) ? decide(state) : [])).catch(this.#fail);
  }

  /** Reads the entries of others, and halts the run if one of them says so. */
  poll(): Promise<void> {
    return (
      this.log
        .sync()
        // A read that fails is no reason to stop: the next write finds whatever it missed.
        .catch(noop)
        .then(() => {
          if (this.log.deleted && !this.record.end) throw deletedError(this.log.id);
          if (!this.#mayWrite(this.log.state) && this.record.end?.status === "aborted") this.#halt();
        })
        .catch(this.#fail)
    );
  }

  /** For an entry that the run can do without. It is not queued, and a store that fails here stops nothing. */
  writeIfPossible(entry: LogEntry): void {
    this.log
      .commit((root) => (this.#part.stateIn(root)?.last === this.record && !this.record.end ? [entry] : []))
      .catch(noop);
  }

  /** Shows other servers that the run is alive, unless an entry has done so lately. */
  renewLease(): void {
    if (Date.now() - this.state.seenAt >= LEASE_RENEWAL_MS / 2) this.writeIfPossible(this.#part.wrap(NO_OP));
  }

  /** Looks for a stop from elsewhere, and on a store with no lock renews the lease, until it is cancelled. */
  keepWatch({ coordinator, pollMs }: Pick<SessionConfig, "coordinator" | "pollMs">): Cancel {
    const stopPolling = coordinator.watch(this.log.id, pollMs, () => void this.poll().catch(noop));
    const lease = coordinator.store.lock ? undefined : setInterval(() => this.renewLease(), LEASE_RENEWAL_MS);
    return () => {
      stopPolling();
      if (lease !== undefined) clearInterval(lease);
    };
  }

  /** The messages worth keeping after a store failure. What only that failure cut off stays open for `recover()`. */
  unsavedEntries(): StoredEntry[] {
    // An edit is all or nothing.
    if (this.#queued.some(({ type, id }) => type === "rewind" && !this.log.has(id))) return [];
    return this.#queued.flatMap((entry): StoredEntry | [] => {
      if (this.log.has(entry.id)) return [];
      if (isWorthKeeping(messageIn(entry))) return entry;
      // The requests that it counted were paid for all the same.
      return entry.spent ? { ...stamp({ ...NO_OP, spent: entry.spent }), id: `${entry.id}.spent` } : [];
    });
  }

  /** Once its end is stored, a run has nothing to lose to the next. */
  #mayWrite(state: State): boolean {
    if (this.record.end) return false;
    if (this.#part.stateIn(state)?.last !== this.record)
      throw conflict(this.log.id, "was taken over by a newer run, so this one has stopped.");
    if (this.record.stopped) this.#halt();
    return true;
  }

  readonly #fail = (error: AgentError): never => {
    this.#failure ??= error;
    // A run that was told to stop has lost nothing to the one that took over.
    this.#halt(this.#failure.code === "conflict" && this.record.stopped ? undefined : this.#failure);
    throw this.#failure;
  };
}

function isWorthKeeping(message: Message | undefined): boolean {
  if (message?.role === "assistant") return message.finish !== "aborted";
  if (message?.role === "tool") return message.status !== "interrupted" && message.status !== "abandoned";
  return message !== undefined;
}
