import { configError } from "../../core/error.ts";
import type { Entry, Store } from "../../core/types/store.ts";
import { afterOf, checkAppend, checkCount, type Page } from "./arguments.ts";
import { attempt } from "./attempt.ts";
import { IndexedDbConnection } from "./indexed-db-connection.ts";
import { idOf, keyOf, keyRange } from "./keys.ts";
import type { Lock } from "./local-lock.ts";
import { idOfEntry, toEntries, toRows } from "./rows.ts";

/** `log` holds the entries' rows, and `heads` each session's count of entries. */
type Connection = IndexedDbConnection<"heads" | "log">;

/**
 * Keeps sessions in the IndexedDB database `name`, which every tab and worker of the origin shares.
 *
 * @example
 * const conversation = session(assistant, { store: indexedDbStore(), id: "notes" });
 */
export function indexedDbStore(name = "isolane"): Store & Required<Pick<Store, "list">> {
  if (typeof name !== "string") throw configError("indexedDbStore takes the name of a database, as a string.");
  const connection: Connection = new IndexedDbConnection(name, ["heads", "log"]);
  /** The name of a session's lock, and of its channel. */
  const topicOf = (id: string) => `isolane ${JSON.stringify(name)} ${keyOf(id)}`;
  const locks = globalThis.navigator?.locks;
  const canBroadcast = typeof BroadcastChannel === "function";

  return {
    checksAfter: true,
    read: (id, from = 0) => attempt("Reading", id, () => read(connection, id, from)),
    async append(id, at, entries) {
      const appended = await attempt("Appending to", id, () => append(connection, id, at, entries));
      if (appended && entries.length > 0 && canBroadcast) broadcast(topicOf(id));
      return appended;
    },
    delete: (id) => attempt("Deleting", id, () => remove(connection, id)),
    list: (page) => attempt("Listing", undefined, () => list(connection, page)),
    ...(locks && { lock: async (id, work, options) => webLock(locks)(topicOf(id), work, options) }),
    ...(canBroadcast && { watch: (id, onAppend) => listen(topicOf(id), onAppend) }),
  };
}

function read(connection: Connection, id: string, from: number): Promise<Entry[]> {
  const key = keyOf(id);
  checkCount("from", from);
  return connection.transact("readonly", ({ heads, log }) => {
    const head = heads.get(key);
    const rows = log.getAll(rowsOf(key, from));
    return () => toEntries(id, from, head.result ?? 0, rows.result);
  });
}

function append(connection: Connection, id: string, at: number, entries: readonly Entry[]): Promise<boolean> {
  const texts = checkAppend(id, at, entries);
  const key = keyOf(id);
  const after = afterOf(entries);
  return connection.transact("readwrite", ({ heads, log }) => {
    // Requests finish in order, so the last entry has been read by the time that the head has.
    const last = after === undefined || at === 0 ? undefined : log.getAll(rowsOf(key, at - 1, at));
    const head = heads.get(key);
    let matches = false;
    head.onsuccess = () => {
      matches = (head.result ?? 0) === at && (after === undefined || idOfEntry(last?.result ?? []) === after);
      if (!matches || texts.length === 0) return;
      for (const row of toRows(texts, at)) log.add(row, [key, row.seq, row.part]);
      heads.put(at + texts.length, key);
    };
    return () => matches;
  });
}

function remove(connection: Connection, id: string): Promise<void> {
  const key = keyOf(id);
  return connection.transact("readwrite", ({ heads, log }) => {
    heads.delete(key);
    log.delete(rowsOf(key, 0));
    return () => undefined;
  });
}

async function list(connection: Connection, page: Page | undefined): Promise<string[]> {
  const { low, high, limit } = keyRange(page);
  // IndexedDB refuses an empty range, and takes a count of 0 for no limit.
  if (low >= high || limit === 0) return [];
  return connection.transact("readonly", ({ heads }) => {
    const keys = heads.getAllKeys(IDBKeyRange.bound(low, high), limit && Math.min(limit, 2 ** 32 - 1));
    return () => keys.result.map((key) => idOf(String(key)));
  });
}

function rowsOf(key: string, from: number, before = Number.POSITIVE_INFINITY): IDBKeyRange {
  return IDBKeyRange.bound([key, from], [key, before]);
}

function webLock(locks: LockManager): Lock {
  return async (name, work, { signal, ifAvailable } = {}) => {
    signal?.throwIfAborted();
    // Web Locks refuses the two options together.
    return locks.request(name, ifAvailable ? { ifAvailable } : { signal }, async (granted) => {
      signal?.throwIfAborted();
      return granted ? work() : undefined;
    });
  };
}

/** A channel does not hear itself. One made for the purpose reaches this tab's watchers too. */
function broadcast(topic: string): void {
  const channel = new BroadcastChannel(topic);
  channel.postMessage(null);
  channel.close();
}

function listen(topic: string, onMessage: () => void): () => void {
  const channel = new BroadcastChannel(topic);
  channel.onmessage = () => onMessage();
  return () => {
    channel.onmessage = null;
    channel.close();
  };
}
