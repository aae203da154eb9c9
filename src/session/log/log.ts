import { AgentError, configError, messageOf } from "../../core/error.ts";
import type { Entry, Store } from "../../core/types/store.ts";
import { noop } from "../../core/util/abort.ts";
import type { LogCache } from "../coordinator/cache.ts";
import { isFromLaterRelease, isFromWorkspace, type LogEntry, readEntry, type StoredEntry, stamp } from "./entries.ts";
import { FoldedLog } from "./folded.ts";
import type { State } from "./state.ts";

export function conflict(id: string, reason: string): AgentError {
  return new AgentError("conflict", `Session ${JSON.stringify(id)} ${reason}`);
}

export function deletedError(id: string): AgentError {
  return conflict(id, "was deleted while it was in use.");
}

/** Gives the entries to append to a state, or none. */
export type Decide = (state: State) => readonly LogEntry[];

export type LogKind = "conversation" | "job";

/** What a log needs of its store's coordinator. */
export interface LogHome {
  readonly store: Store;
  readonly cache: LogCache;
  appended(log: Log): void;
}

/** A last entry of more than this is read again to look for a deletion only now and then. */
const LARGE_ENTRY_BYTES = 16_000;
const DELETION_CHECK_MS = 2000;

/**
 * One operation's hold on a session's log. Operations share what has been read, but never this object, since it has
 * promises, which workerd lets no request share with another.
 */
export class Log {
  readonly id: string;
  /** The entries that it has read are gone from the store. Its state stays as it was, and it takes no more writes. */
  deleted = false;
  readonly #home: LogHome;
  readonly #kind: LogKind;
  #folded = new FoldedLog();
  /** When it last saw that the store still has what it has read. */
  #checkedAt: number | undefined;
  #queue: Promise<unknown> = Promise.resolve();
  /** A read that waits for its turn serves all who ask meanwhile, so polls do not pile up behind a slow store. */
  #nextRead: Promise<void> | undefined;

  constructor(home: LogHome, id: string, kind: LogKind) {
    this.#kind = kind;
    this.#home = home;
    this.id = id;
  }

  get folded(): FoldedLog {
    return this.#folded;
  }

  get state(): State {
    return this.#folded.state;
  }

  get length(): number {
    return this.#folded.ids.length;
  }

  /** The id of its first entry, which tells it from an earlier or a later log under the same session id. */
  get id0(): string | undefined {
    return this.#folded.ids[0];
  }

  /** About how much memory it takes. */
  get bytes(): number {
    return this.#folded.bytes;
  }

  has(entryId: string): boolean {
    return this.#folded.has(entryId);
  }

  /** Reads what has been appended since the last look. */
  sync(): Promise<void> {
    this.#nextRead ??= this.#inTurn(() => {
      this.#nextRead = undefined;
      return this.#checkedAt === undefined ? this.#open() : this.#poll();
    });
    return this.#nextRead;
  }

  /** Like `sync`, but never puts off the look for a deletion. */
  async isDeleted(): Promise<boolean> {
    await this.#inTurn(() => this.#readNew());
    return this.deleted;
  }

  /**
   * Appends what `decide` gives for the current state. If another writer gets in first, it reads on and asks again, so
   * an entry is only ever written on top of the state that it was decided for.
   */
  commit(decide: Decide): Promise<void> {
    return this.#inTurn(async () => {
      for (let done = false; !done; ) {
        this.#assertKind();
        const entries = decide(this.state)
          .map(stamp)
          .filter(({ id }) => !this.has(id));
        done = entries.length === 0 || (await this.#tryAppend(entries));
      }
    });
  }

  /** False if another writer got in first. */
  async #tryAppend(entries: readonly StoredEntry[]): Promise<boolean> {
    const { store } = this.#home;
    const at = this.length;
    const after = this.#folded.ids.at(-1);
    const landed = (): boolean => this.has((entries[0] as StoredEntry).id);
    // A log that was deleted and begun anew may be just as long. A read that fails is no reason not to write.
    if (!store.checksAfter && at > 0) await this.#readNew().catch((error) => error.retryable || Promise.reject(error));
    if (this.deleted) throw deletedError(this.id);
    if (this.length > at) return landed();
    let appended: boolean;
    try {
      // Through JSON, so that every store is given the same plain data.
      const plain: Entry[] = JSON.parse(JSON.stringify(entries.with(0, { ...(entries[0] as StoredEntry), after })));
      appended = await store.append(this.id, at, plain);
    } catch (error) {
      await this.#readNew().catch(noop);
      if (!landed()) throw this.#storeError("writing to", error);
      this.#home.appended(this);
      return true;
    }
    // Another operation may have read some of them in the meantime.
    if (appended) this.#add(entries.slice(this.length - at));
    else await this.#readNew();
    if (this.length === at) throw deletedError(this.id);
    if (landed()) this.#home.appended(this);
    return landed();
  }

  #inTurn(work: () => Promise<void>): Promise<void> {
    const done = this.#queue.then(work);
    this.#queue = done.catch(noop);
    return done;
  }

  /** Goes on from the cached log, unless the store no longer has that one. */
  async #open(): Promise<void> {
    const cached = this.#home.cache.get(this.id);
    if (cached && (await this.#readInto(cached))) {
      this.#folded = cached;
    } else {
      const fresh = new FoldedLog();
      await this.#readInto(fresh);
      // Another operation may have opened the same log meanwhile, and one copy is enough.
      const rival = this.#home.cache.get(this.id);
      const isSame = fresh.ids.length > 0 && rival?.ids[fresh.ids.length - 1] === fresh.ids.at(-1);
      this.#folded = rival && isSame ? rival : fresh;
    }
    this.#checkedAt = Date.now();
    this.#home.cache.set(this.id, this.#folded);
    this.#assertKind();
  }

  /** Conversations and jobs may share a store, and an id that is given to the wrong one must not be written to. */
  #assertKind(): void {
    const kind = this.state.jobEntries.length > 0 ? "job" : "conversation";
    if (this.length === 0 || kind === this.#kind) return;
    throw configError(
      `The id ${JSON.stringify(this.id)} is that of a ${kind}, not of a ${this.#kind}. Nothing was written.`,
    );
  }

  async #poll(): Promise<void> {
    const checkedLately = Date.now() - (this.#checkedAt ?? 0) < DELETION_CHECK_MS;
    const isCostly = checkedLately && this.#folded.lastEntryBytes > LARGE_ENTRY_BYTES;
    if (!isCostly || (await this.#read(this.length)).length > 0) await this.#readNew();
  }

  async #readNew(): Promise<void> {
    if (this.deleted) return;
    const before = this.length;
    this.deleted = !(await this.#readInto(this.#folded));
    this.#checkedAt = Date.now();
    if (this.length > before) this.#keepCached();
  }

  /** Reads from the last known entry on. False if that entry is no longer there. */
  async #readInto(folded: FoldedLog): Promise<boolean> {
    const known = folded.ids.length;
    const from = Math.max(known - 1, 0);
    const entries = await this.#read(from);
    if (known > 0 && entries[0]?.id !== folded.ids[from]) {
      this.#forget(folded);
      return false;
    }
    for (let at = folded.ids.length; at < from + entries.length; at++) {
      const entry = entries[at - from];
      try {
        if (!isFromLaterRelease(entry)) folded.add(readEntry(entry));
      } catch (error) {
        this.#forget(folded);
        if (isFromWorkspace(entry)) throw this.#unreadable(at, "belongs to a workspace. Give the session another id.");
        throw this.#unreadable(at, `is damaged: ${messageOf(error).replace(/\.?$/, ".")}`);
      }
      if (folded.ids.length === at) {
        throw this.#unreadable(at, `was written in format version ${entry?.v}, by a later release. Upgrade isolane.`);
      }
    }
    return true;
  }

  async #read(from: number): Promise<readonly Entry[]> {
    try {
      return [...(await this.#home.store.read(this.id, from))];
    } catch (error) {
      throw this.#storeError("reading", error);
    }
  }

  #add(entries: readonly StoredEntry[]): void {
    for (const entry of entries) this.#folded.add(entry);
    this.#keepCached();
  }

  #keepCached(): void {
    if (!this.deleted) this.#home.cache.set(this.id, this.#folded);
  }

  #forget(folded: FoldedLog): void {
    if (this.#home.cache.get(this.id) === folded) this.#home.cache.delete(this.id);
  }

  #unreadable(position: number, reason: string): AgentError {
    return new AgentError("store", `Entry ${position} of session ${JSON.stringify(this.id)} ${reason}`);
  }

  #storeError(doing: string, cause: unknown): AgentError {
    if (cause instanceof AgentError) return cause;
    const message = `The store failed while ${doing} session ${JSON.stringify(this.id)}: ${messageOf(cause)}`;
    return new AgentError("store", message, { cause, retryable: true });
  }
}
