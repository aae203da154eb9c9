import { AgentError, messageOf } from "../../core/error.ts";
import type { Entry, Store } from "../../core/types/store.ts";
import { noop } from "../../core/util/abort.ts";
import { newId } from "../../core/util/id.ts";
import { FORMAT_VERSION, type LogEntry, readEntry, type Stamped } from "./entries.ts";
import { apply, emptyState, type State } from "./state.ts";

/** One operation's view of a session's log. It is never shared between requests, as workerd forbids sharing promises. */
export interface Log {
  readonly store: Store;
  readonly id: string;
  readonly state: State;
  has(entry: Stamped): boolean;
  /** Reads what has been appended since the last look. */
  sync(): Promise<void>;
  /** Whether the entries that have been read are gone from the store. */
  deleted(): Promise<boolean>;
  /**
   * Appends what `decide` gives for the current state. If another writer gets in first, it reads on and asks again, so
   * an entry is only ever written on top of the state that it was decided for.
   */
  commit(decide: (state: State) => readonly (LogEntry | Stamped)[]): Promise<void>;
}

export function stamp(entry: LogEntry | Stamped): Stamped {
  return { v: FORMAT_VERSION, id: newId(), ...entry };
}

export function conflict(id: string, reason: string): AgentError {
  return new AgentError("conflict", `Session ${JSON.stringify(id)} ${reason}`);
}

export function openLog(store: Store, id: string): Log {
  const name = `session ${JSON.stringify(id)}`;
  const state = emptyState();
  /** The entries' ids. An append that threw may still have landed, and these tell. */
  const ids: string[] = [];
  const indexed = new Set<string>();
  let upTo = 0;
  let queue: Promise<unknown> = Promise.resolve();
  /** A read that waits for its turn serves all who ask meanwhile, so polls do not pile up behind a slow store. */
  let nextRead: Promise<void> | undefined;

  /** Indexes on demand, since an operation that only reads never asks. */
  function seen(entryId: string): boolean {
    for (; upTo < ids.length; upTo++) indexed.add(ids[upTo] as string);
    return indexed.has(entryId);
  }

  function inTurn(work: () => Promise<void>): Promise<void> {
    const done = queue.then(work);
    queue = done.catch(noop);
    return done;
  }

  function storeError(doing: string, cause: unknown): AgentError {
    if (cause instanceof AgentError) return cause;
    return new AgentError("store", `The store failed while ${doing} ${name}: ${messageOf(cause)}`, {
      cause,
      retryable: true,
    });
  }

  function take(entry: Stamped | string): void {
    try {
      if (typeof entry === "string") throw entry;
      apply(state, entry);
      ids.push(entry.id);
    } catch (fault) {
      const reason = typeof fault === "string" ? fault : `is damaged: ${messageOf(fault)}.`;
      throw new AgentError("store", `Entry ${ids.length} of ${name} ${reason}`);
    }
  }

  async function read(): Promise<void> {
    try {
      for (const entry of await store.read(id, ids.length)) take(readEntry(entry));
    } catch (error) {
      throw storeError("reading", error);
    }
  }

  async function commit(decide: Parameters<Log["commit"]>[0]): Promise<void> {
    while (true) {
      const entries = decide(state)
        .map(stamp)
        .filter((entry) => !seen(entry.id));
      const [first] = entries;
      if (!first) return;
      const at = ids.length;
      try {
        // Through JSON, so that every store is given the same plain data.
        if (await store.append(id, at, JSON.parse(JSON.stringify(entries)) as Entry[])) return entries.forEach(take);
      } catch (error) {
        await read().catch(noop);
        if (seen(first.id)) return;
        throw storeError("writing to", error);
      }
      await read();
      if (seen(first.id)) return;
      if (ids.length === at) throw conflict(id, "was deleted while it was in use.");
    }
  }

  return {
    store,
    id,
    state,
    has: (entry) => seen(entry.id),
    sync() {
      nextRead ??= inTurn(() => {
        nextRead = undefined;
        return read();
      });
      return nextRead;
    },
    async deleted() {
      if (ids.length === 0) return false;
      const [last] = await store
        .read(id, ids.length - 1)
        .catch((error) => Promise.reject(storeError("reading", error)));
      return !seen(last?.id as string);
    },
    commit: (decide) => inTurn(() => commit(decide)),
  };
}
