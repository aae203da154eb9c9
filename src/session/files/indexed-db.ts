import { configError } from "../../core/error.ts";
import type { FileStore, StoredFile } from "../../core/types/files.ts";
import { IndexedDbConnection } from "../stores/indexed-db-connection.ts";
import { keyOf } from "../stores/keys.ts";
import { checkFileKey } from "./arguments.ts";

/**
 * Keeps sessions' files in the IndexedDB database "`name` files". It is not the log's own database, which pages of an
 * earlier release must still be able to open.
 *
 * @example
 * const chat = session(assistant, { store: indexedDbStore(), files: indexedDbFiles(), id: "chat-1" });
 */
export function indexedDbFiles(name = "isolane"): FileStore {
  if (typeof name !== "string") throw configError("indexedDbFiles takes the name of a database, as a string.");
  const connection = new IndexedDbConnection(`${name} files`, ["files"]);

  return {
    async put(id, key, { mediaType, bytes }) {
      checkFileKey(id, key);
      // A copy, since IndexedDB would store the whole buffer that a view looks into.
      const file: StoredFile = { mediaType, bytes: new Uint8Array(bytes) };
      await connection.transact("readwrite", ({ files }) => {
        files.put(file, [keyOf(id), key]);
        return () => undefined;
      });
    },

    async get(id, key) {
      checkFileKey(id, key);
      return connection.transact("readonly", ({ files }) => {
        const request = files.get([keyOf(id), key]);
        return () => request.result as StoredFile | undefined;
      });
    },

    async delete(id) {
      const session = keyOf(id);
      await connection.transact("readwrite", ({ files }) => {
        // An array sorts above every string.
        files.delete(IDBKeyRange.bound([session], [session, []]));
        return () => undefined;
      });
    },
  };
}
