import { configError } from "../../core/error.ts";
import type { Store } from "../../core/types/store.ts";
import { afterOf, checkAppend, checkCount } from "./arguments.ts";
import { attempt } from "./attempt.ts";
import { idOf, keyOf, keyRange } from "./keys.ts";
import { idOfEntry, toEntries, toRows } from "./rows.ts";

/** Makes its requests, and returns how to read their outcome once the transaction has committed. */
type Work<T> = (heads: IDBObjectStore, log: IDBObjectStore) => () => T;

/** Keeps sessions in the IndexedDB database `name`, which every tab and worker of the origin shares. */
export function indexedDbStore(name = "isolane"): Store & Required<Pick<Store, "list">> {
  if (typeof name !== "string") throw configError("indexedDbStore takes the name of a database, as a string.");
  let opening: Promise<IDBDatabase> | undefined;
  const forget = () => {
    opening = undefined;
  };

  const transact = <T>(doing: string, id: string | undefined, mode: IDBTransactionMode, work: Work<T>) =>
    attempt(doing, id, async () => {
      try {
        opening ??= open(name, forget);
        return await commit(await opening, mode, work);
      } catch (error) {
        // A browser may cut a connection with no event, so the next call opens a new one.
        opening?.then((database) => database.close(), forget);
        forget();
        throw error;
      }
    });

  const topic = (id: string) => `isolane ${JSON.stringify(name)} ${keyOf(id)}`;
  const locks = globalThis.navigator?.locks;
  const canBroadcast = typeof BroadcastChannel === "function";

  return {
    checksAfter: true,

    async read(id, from = 0) {
      const key = keyOf(id);
      checkCount("from", from);
      return transact("Reading", id, "readonly", (heads, log) => {
        const head = heads.get(key);
        const rows = log.getAll(rowsOf(key, from));
        return () => toEntries(id, from, head.result ?? 0, rows.result);
      });
    },

    async append(id, at, entries) {
      const texts = checkAppend(id, at, entries);
      const key = keyOf(id);
      const after = afterOf(entries);
      const appended = await transact("Appending to", id, "readwrite", (heads, log) => {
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
      if (appended && texts.length > 0 && canBroadcast) {
        // A channel does not hear itself. One made for the purpose reaches this tab's watchers too.
        const channel = new BroadcastChannel(topic(id));
        channel.postMessage(null);
        channel.close();
      }
      return appended;
    },

    async delete(id) {
      const key = keyOf(id);
      await transact("Deleting", id, "readwrite", (heads, log) => {
        heads.delete(key);
        log.delete(rowsOf(key, 0));
        return () => undefined;
      });
    },

    async list(page) {
      const { low, high, limit } = keyRange(page);
      // IndexedDB refuses an empty range, and takes a count of 0 for no limit.
      if (low >= high || limit === 0) return [];
      return transact("Listing", undefined, "readonly", (heads) => {
        const keys = heads.getAllKeys(IDBKeyRange.bound(low, high), limit && Math.min(limit, 2 ** 32 - 1));
        return () => keys.result.map((key) => idOf(String(key)));
      });
    },

    ...(locks && {
      async lock(id, work, { signal, ifAvailable } = {}) {
        signal?.throwIfAborted();
        // Web Locks refuses the two options together.
        const options = ifAvailable ? { ifAvailable } : { signal };
        return locks.request(topic(id), options, async (granted) => {
          signal?.throwIfAborted();
          return granted ? work() : undefined;
        });
      },
    }),

    ...(canBroadcast && {
      watch(id, onAppend) {
        const channel = new BroadcastChannel(topic(id));
        channel.onmessage = () => onAppend();
        return () => {
          channel.onmessage = null;
          channel.close();
        };
      },
    }),
  };
}

function rowsOf(key: string, from: number, before = Number.POSITIVE_INFINITY): IDBKeyRange {
  return IDBKeyRange.bound([key, from], [key, before]);
}

function open(name: string, onClose: () => void): Promise<IDBDatabase> {
  if (typeof indexedDB === "undefined") {
    throw configError("This runtime has no IndexedDB. Use sqlStore or memoryStore here.");
  }
  return new Promise((resolve, reject) => {
    const request = indexedDB.open(name, 1);
    request.onupgradeneeded = () => {
      request.result.createObjectStore("heads");
      request.result.createObjectStore("log");
    };
    request.onerror = () => reject(request.error);
    request.onsuccess = () => {
      const database = request.result;
      database.onclose = onClose;
      // An open connection would block whoever deletes the database.
      database.onversionchange = () => {
        database.close();
        onClose();
      };
      resolve(database);
    };
  });
}

async function commit<T>(database: IDBDatabase, mode: IDBTransactionMode, work: Work<T>): Promise<T> {
  // By default a browser reports success before the data is on disk, and "started" must outlast a power cut.
  const transaction = database.transaction(["heads", "log"], mode, { durability: "strict" });
  const outcome = work(transaction.objectStore("heads"), transaction.objectStore("log"));
  await new Promise((resolve, reject) => {
    transaction.oncomplete = resolve;
    transaction.onabort = () => reject(transaction.error ?? new Error("the transaction was aborted"));
  });
  return outcome();
}
