import { AgentError, messageOf } from "../../core/error.ts";
import type { Entry, Store } from "../../core/types/store.ts";
import { noop } from "../../core/util/abort.ts";
import { isFromLaterRelease, type LogEntry, readEntry, type StoredEntry, stamp } from "./entries.ts";
import { apply, emptyState, type State } from "./state.ts";

export function conflict(id: string, reason: string): AgentError {
  return new AgentError("conflict", `Session ${JSON.stringify(id)} ${reason}`);
}

/** Gives the entries to append to a state, or none. */
export type Decide = (state: State) => readonly LogEntry[];

/** One operation's view of a session's log. It is never shared between requests, as workerd forbids sharing promises. */
export class Log {
  readonly id: string;
  readonly state: State = emptyState();
  readonly #store: Store;
  /** The entries' ids. An append that threw may still have landed, and these tell. */
  readonly #entryIds: string[] = [];
  /** The same as a set, filled on demand, since an operation that only reads never asks. */
  readonly #index = new Set<string>();
  #indexed = 0;
  #queue: Promise<unknown> = Promise.resolve();
  /** A read that waits for its turn serves all who ask meanwhile, so polls do not pile up behind a slow store. */
  #nextRead: Promise<void> | undefined;

  constructor(store: Store, id: string) {
    this.#store = store;
    this.id = id;
  }

  has(entryId: string): boolean {
    for (; this.#indexed < this.#entryIds.length; this.#indexed++)
      this.#index.add(this.#entryIds[this.#indexed] as string);
    return this.#index.has(entryId);
  }

  /** Reads what has been appended since the last look. */
  sync(): Promise<void> {
    this.#nextRead ??= this.#inTurn(() => {
      this.#nextRead = undefined;
      return this.#readNew();
    });
    return this.#nextRead;
  }

  /** Whether the entries that have been read are gone from the store. */
  async isDeleted(): Promise<boolean> {
    if (this.#entryIds.length === 0) return false;
    const [last] = await this.#read(this.#entryIds.length - 1);
    return !this.has(last?.id as string);
  }

  /**
   * Appends what `decide` gives for the current state. If another writer gets in first, it reads on and asks again, so
   * an entry is only ever written on top of the state that it was decided for.
   */
  commit(decide: Decide): Promise<void> {
    return this.#inTurn(async () => {
      for (let done = false; !done; ) {
        const entries = decide(this.state)
          .map(stamp)
          .filter(({ id }) => !this.has(id));
        done = entries.length === 0 || (await this.#tryAppend(entries));
      }
    });
  }

  /** False if another writer got in first. */
  async #tryAppend(entries: readonly StoredEntry[]): Promise<boolean> {
    const at = this.#entryIds.length;
    const landed = (): boolean => this.has((entries[0] as StoredEntry).id);
    try {
      // Through JSON, so that every store is given the same plain data.
      if (await this.#store.append(this.id, at, JSON.parse(JSON.stringify(entries)) as Entry[])) {
        for (const entry of entries) this.#take(entry);
        return true;
      }
    } catch (error) {
      await this.#readNew().catch(noop);
      if (landed()) return true;
      throw this.#storeError("writing to", error);
    }
    await this.#readNew();
    if (this.#entryIds.length === at) throw conflict(this.id, "was deleted while it was in use.");
    return landed();
  }

  #inTurn(work: () => Promise<void>): Promise<void> {
    const done = this.#queue.then(work);
    this.#queue = done.catch(noop);
    return done;
  }

  async #read(from: number): Promise<readonly Entry[]> {
    try {
      return [...(await this.#store.read(this.id, from))];
    } catch (error) {
      throw this.#storeError("reading", error);
    }
  }

  async #readNew(): Promise<void> {
    for (const entry of await this.#read(this.#entryIds.length)) {
      if (isFromLaterRelease(entry)) {
        throw this.#unreadable(`was written in format version ${entry.v}, by a later release. Upgrade isolane.`);
      }
      try {
        this.#take(readEntry(entry));
      } catch (error) {
        throw this.#unreadable(`is damaged: ${messageOf(error).replace(/\.?$/, ".")}`);
      }
    }
  }

  #take(entry: StoredEntry): void {
    apply(this.state, entry);
    this.#entryIds.push(entry.id);
  }

  #unreadable(reason: string): AgentError {
    return new AgentError("store", `Entry ${this.#entryIds.length} of session ${JSON.stringify(this.id)} ${reason}`);
  }

  #storeError(doing: string, cause: unknown): AgentError {
    if (cause instanceof AgentError) return cause;
    const message = `The store failed while ${doing} session ${JSON.stringify(this.id)}: ${messageOf(cause)}`;
    return new AgentError("store", message, { cause, retryable: true });
  }
}
