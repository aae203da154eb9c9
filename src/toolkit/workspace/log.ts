import { AgentError, type Entry, type Store } from "../../core/index.ts";
import { toAgentError } from "../../extension/index.ts";
import { cachedSnapshot, cacheSnapshot } from "./cache.ts";
import { advance, type Change, emptySnapshot, type Snapshot, type WorkspaceEntry } from "./snapshot.ts";

/** A workspace's log. It shares no promise between calls, as workerd forbids that between requests. */
export class WorkspaceLog {
  readonly #store: Store;
  readonly #id: string;
  /** Outlasts the store's cache, so that a workspace in use is not replayed because others pushed it out. */
  #last = emptySnapshot();

  constructor(store: Store, id: string) {
    this.#store = store;
    this.#id = id;
  }

  /** The files as they are now. It reads only what is new to this process. */
  async latest(): Promise<Snapshot> {
    const known = cachedSnapshot(this.#store, this.#id) ?? this.#last;
    const snapshot = (await this.#continued(known)) ?? advance(emptySnapshot(), await this.#read(0), this.#id);
    cacheSnapshot(this.#store, this.#id, snapshot);
    this.#last = snapshot;
    return snapshot;
  }

  /**
   * Appends the change that `decide` gives for the current files, and resolves to its id. If another writer gets in
   * first it asks again, so a change is only ever stored on top of the files that it was decided for.
   */
  async commit(decide: (files: Snapshot["files"]) => Change | undefined): Promise<string | undefined> {
    for (let snapshot = await this.latest(); ; ) {
      const change = decide(snapshot.files);
      if (!change) return undefined;
      const entry: WorkspaceEntry = { workspace: 1, id: newId(), ...change };
      if (await this.#append(snapshot.length, entry)) return entry.id;
      const tried = snapshot;
      snapshot = await this.latest();
      if (snapshot.lastId === tried.lastId) {
        throw new AgentError("store", `The store refused an append to ${this.#name()}, though nobody else wrote.`);
      }
    }
  }

  /** The last known entry is read again, to see that the log was not deleted meanwhile. */
  async #continued(known: Snapshot): Promise<Snapshot | undefined> {
    if (known.length === 0) return undefined;
    const [last, ...added] = await this.#read(known.length - 1);
    return last?.id === known.lastId ? advance(known, added, this.#id) : undefined;
  }

  /** An append that threw, or that a driver repeated, may have landed all the same. The entry in its place tells. */
  async #append(at: number, entry: WorkspaceEntry): Promise<boolean> {
    const hasLanded = async (): Promise<boolean> => (await this.#read(at))[0]?.id === entry.id;
    try {
      return (await this.#store.append(this.#id, at, [entry])) || (await hasLanded());
    } catch (error) {
      if (await hasLanded().catch(() => false)) return true;
      const { code, message, retryable } = toAgentError(error, "store", `Writing to ${this.#name()}`);
      const warning = "The write may have taken effect; check before repeating it.";
      throw new AgentError(code, `${message.replace(/\.?$/, ".")} ${warning}`, { cause: error, retryable });
    }
  }

  async #read(from: number): Promise<readonly Entry[]> {
    try {
      return await this.#store.read(this.#id, from);
    } catch (error) {
      throw toAgentError(error, "store", `Reading ${this.#name()}`);
    }
  }

  #name(): string {
    return `workspace ${JSON.stringify(this.#id)}`;
  }
}

/** Random, so that a revision of a deleted workspace matches none of its successor's. */
function newId(): string {
  return Array.from(crypto.getRandomValues(new Uint32Array(3)), (part) => part.toString(36)).join("");
}
