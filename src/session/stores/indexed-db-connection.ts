import { configError } from "../../core/error.ts";
import { noop } from "../../core/util/abort.ts";

/** Makes its requests, and returns how to read their outcome once the transaction has committed. */
export type Work<Name extends string, T> = (stores: Record<Name, IDBObjectStore>) => () => T;

/** A database with these object stores. It is opened when first needed, and again after any failure. */
export class IndexedDbConnection<Name extends string> {
  readonly #name: string;
  readonly #storeNames: readonly Name[];
  #opening: Promise<IDBDatabase> | undefined;

  constructor(name: string, storeNames: readonly Name[]) {
    this.#name = name;
    this.#storeNames = storeNames;
  }

  async transact<T>(mode: IDBTransactionMode, work: Work<Name, T>): Promise<T> {
    try {
      this.#opening ??= this.#open();
      return await this.#commit(await this.#opening, mode, work);
    } catch (error) {
      // A browser may cut a connection with no event, so the next call opens a new one.
      this.#opening?.then((database) => database.close(), noop);
      this.#opening = undefined;
      throw error;
    }
  }

  #open(): Promise<IDBDatabase> {
    if (typeof indexedDB === "undefined") {
      throw configError("This runtime has no IndexedDB. Use a SQL or memory store here.");
    }
    return new Promise((resolve, reject) => {
      const request = indexedDB.open(this.#name, 1);
      request.onupgradeneeded = () => {
        for (const name of this.#storeNames) request.result.createObjectStore(name);
      };
      request.onerror = () => reject(request.error);
      request.onsuccess = () => {
        const database = request.result;
        const close = () => {
          database.close();
          this.#opening = undefined;
        };
        database.onclose = close;
        // An open connection would block whoever deletes the database.
        database.onversionchange = close;
        resolve(database);
      };
    });
  }

  async #commit<T>(database: IDBDatabase, mode: IDBTransactionMode, work: Work<Name, T>): Promise<T> {
    // By default a browser reports success before the data is on disk, and a tool's start must outlast a power cut.
    const transaction = database.transaction([...this.#storeNames], mode, { durability: "strict" });
    const stores = Object.fromEntries(this.#storeNames.map((name) => [name, transaction.objectStore(name)]));
    const outcome = work(stores as Record<Name, IDBObjectStore>);
    await new Promise((resolve, reject) => {
      transaction.oncomplete = resolve;
      transaction.onabort = () => reject(transaction.error ?? new Error("the transaction was aborted"));
    });
    return outcome();
  }
}
