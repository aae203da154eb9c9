import "fake-indexeddb/auto";
import { describe, expect, test } from "vitest";
import { indexedDbFiles, memoryFiles, r2Files, sqlFiles } from "../../src/session/files/exports.ts";
import { fileStoreSuite } from "../../src/testing/file-store-suite.ts";

describe.each([
  ["memoryFiles", memoryFiles],
  ["indexedDbFiles", () => indexedDbFiles()],
])("%s", (_name, make) => {
  for (const { name, run } of fileStoreSuite(make)) test(name, run);
});

test("a wrong bucket, driver or key is refused at once", async () => {
  for (const make of [r2Files, sqlFiles] as any[]) {
    for (const wrong of [undefined, {}]) expect(() => make(wrong)).toThrow(/needs/);
  }
  for (const key of ["", "../a", "A", "a".repeat(65)]) {
    await expect(memoryFiles().get("chat", key)).rejects.toMatchObject({ code: "config" });
  }
});

test("r2Files deletes past the first page of a listing, and outlasts a refused second write", async () => {
  const objects = new Map();
  const files = r2Files({
    put: async (key, bytes) => (objects.has(key) ? Promise.reject(new Error("10058")) : objects.set(key, bytes)),
    get: async (key) => objects.get(key) ?? null,
    list: async () => ({
      objects: [...objects.keys()].slice(0, 2).map((key) => ({ key })),
      truncated: objects.size > 2,
    }),
    delete: async (keys) => void keys.map((key) => objects.delete(key)),
  });
  for (const key of "abcdea") await files.put("chat", key, { mediaType: "a/b", bytes: new Uint8Array(1) });
  expect(objects.size).toBe(5);
  await files.delete("chat");
  expect(objects.size).toBe(0);
});

const withIds = (sound, fold) => ({
  put: (id, ...rest) => sound.put(fold(id), ...rest),
  get: (id, key) => sound.get(fold(id), key),
  delete: (id) => sound.delete(fold(id)),
});
const withFile = (sound, change) => ({ put: (id, key, file) => sound.put(id, key, { ...file, ...change(file) }) });

test.each([
  ["ignores the session", "its own session", (s) => withIds(s, () => "all")],
  ["cuts ids at 255", "distinct ids", (s) => withIds(s, (id) => id.slice(0, 255))],
  ["does not delete", "delete removes", () => ({ delete: async () => {} })],
  ["cuts files at 2 MB", "several megabytes", (s) => withFile(s, ({ bytes }) => ({ bytes: bytes.slice(0, 2e6) }))],
  ["drops the high bit", "every byte", (s) => withFile(s, ({ bytes }) => ({ bytes: bytes.map((n) => n & 127) }))],
  ["stores a view's buffer", "a view", (s) => withFile(s, ({ bytes }) => ({ bytes: new Uint8Array(bytes.buffer) }))],
  ["forgets the type", "media type", (s) => withFile(s, () => ({ mediaType: "image/png" }))],
])("the suite catches a file store that %s", async (_fault, caughtBy, breakIt) => {
  const sound = memoryFiles();
  const found = fileStoreSuite(() => ({ ...sound, ...breakIt(sound) })).find(({ name }) => name.includes(caughtBy))!;
  await expect(found.run()).rejects.toMatchObject({ code: "store", message: expect.stringContaining(found.name) });
});
