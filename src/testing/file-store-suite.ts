import type { FileStore, StoredFile } from "../core/types/files.ts";
import { awkwardNames, type Check, type StoreCase, same, show, toCases } from "./store-cases.ts";

/**
 * What sessions rely on in a file store, as cases for any test runner. Each makes a store, works on ids of its own and
 * deletes them.
 *
 * @example
 * for (const { name, run } of fileStoreSuite(() => myFiles())) test(name, run);
 */
export function fileStoreSuite(makeStore: () => FileStore | Promise<FileStore>): StoreCase[] {
  return toCases(makeStore, { ...contentChecks(), ...sessionChecks() });
}

function contentChecks(): Record<string, Check<FileStore>> {
  return {
    async "every byte and the media type survive"(store, id) {
      const files = [
        ...[0, 1, 2, 3, 1000].map((size) => fileOf(size)),
        {
          mediaType: 'text/plain; Charset="ISO-8859-1"; x=\'?$1',
          bytes: Uint8Array.from({ length: 256 }, (_, n) => n),
        },
      ];
      for (const [n, file] of files.entries()) await store.put(id(), `key-${n}`, file);
      for (const [n, file] of files.entries()) await holds(store, id(), `key-${n}`, file);
    },

    async "a file of several megabytes survives"(store, id) {
      const file = fileOf(5_000_001);
      await store.put(id(), "a".repeat(64), file);
      await holds(store, id(), "a".repeat(64), file);
    },

    async "a view is stored without the rest of its buffer"(store, id) {
      const file = { mediaType: "image/png", bytes: fileOf(100).bytes.subarray(10, 20) };
      await store.put(id(), "view", file);
      await holds(store, id(), "view", file);
    },

    async "the store shares no bytes with its callers"(store, id) {
      const file = fileOf(10);
      await store.put(id(), "key", file);
      same("the length of the caller's bytes after put", file.bytes.length, 10);
      file.bytes.fill(0);
      (await store.get(id(), "key"))?.bytes.fill(0);
      await holds(store, id(), "key", fileOf(10));
    },

    async "a put can be repeated, and a reader never sees part of one"(store, id) {
      const file = fileOf(1_500_000);
      const readEarly = async () => {
        const early = await store.get(id(), "key");
        if (early) same("the size of a file during its put", early.bytes.length, file.bytes.length);
      };
      await Promise.all([store.put(id(), "key", file), readEarly(), store.put(id(), "key", file), readEarly()]);
      await store.put(id(), "key", file);
      await holds(store, id(), "key", file);
    },
  };
}

function sessionChecks(): Record<string, Check<FileStore>> {
  return {
    async "a file is found only under its own session and key"(store, id) {
      await store.put(id("a"), "b-c", fileOf(3));
      for (const key of ["b", "b-cd", "constructor"]) await holds(store, id("a"), key, undefined);
      for (const name of ["A", "ab", "a/", "x/../a"]) await holds(store, id(name), "b-c", undefined);
      await holds(store, id("ab"), "-c", undefined);
    },

    async "distinct ids never share files, nor a deletion"(store, id) {
      const ids = awkwardNames(id).map(id);
      for (const [n, each] of ids.entries()) await store.put(each, "key", fileOf(n));
      for (const [n, each] of ids.entries()) {
        await holds(store, each, "key", fileOf(n));
        await store.delete(each);
      }
    },

    async "delete removes all of a session's files, and can be repeated"(store, id) {
      const keys = Array.from({ length: 30 }, (_, n) => `key-${n}`);
      await store.delete(id());
      for (const key of keys) await store.put(id(), key, fileOf(2));
      await store.delete(id());
      await store.delete(id());
      for (const key of keys) await holds(store, id(), key, undefined);
      await store.put(id(), "key-0", fileOf(2));
      await holds(store, id(), "key-0", fileOf(2));
    },
  };
}

/** The pattern repeats every 251 bytes, a prime, so pieces of a round size that change places are noticed. */
function fileOf(size: number): StoredFile {
  return { mediaType: "image/png", bytes: new Uint8Array(size).map((_, at) => 255 - (at % 251)) };
}

async function holds(store: FileStore, id: string, key: string, expected: StoredFile | undefined): Promise<void> {
  const file = await store.get(id, key);
  const what = `the file ${show(key)} of ${show(id)}`;
  const outline = (each: StoredFile | undefined) => each && { mediaType: each.mediaType, size: each.bytes?.length };
  same(what, outline(file), outline(expected));
  if (!file || !expected) return;
  same(`whether the bytes of ${what} are a Uint8Array`, file.bytes instanceof Uint8Array, true);
  const wrongAt = expected.bytes.findIndex((byte, at) => file.bytes[at] !== byte);
  same(`byte ${wrongAt} of ${what}`, file.bytes[wrongAt], expected.bytes[wrongAt]);
}
