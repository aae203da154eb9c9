import type { FileStore, StoredFile } from "../../core/types/files.ts";
import { checkId } from "../stores/arguments.ts";
import { checkFileKey } from "./arguments.ts";

const copyOf = ({ mediaType, bytes }: StoredFile): StoredFile => ({ mediaType, bytes: new Uint8Array(bytes) });

/**
 * Keeps sessions' files for as long as the store object lives.
 *
 * @example
 * const chat = session(assistant, { store: memoryStore(), files: memoryFiles(), id: "chat-1" });
 */
export function memoryFiles(): FileStore {
  const sessions = new Map<string, Map<string, StoredFile>>();
  return {
    async put(id, key, file) {
      checkFileKey(id, key);
      sessions.set(id, (sessions.get(id) ?? new Map()).set(key, copyOf(file)));
    },

    async get(id, key) {
      checkFileKey(id, key);
      const file = sessions.get(id)?.get(key);
      return file && copyOf(file);
    },

    async delete(id) {
      checkId(id);
      sessions.delete(id);
    },
  };
}
