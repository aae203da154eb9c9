import fc from "fast-check";
import { agent } from "isolane";
import { memoryStore, session } from "isolane/session";
import { scriptedModel } from "isolane/testing";
import { workspace } from "isolane/toolkit";
import { expect, test } from "vitest";
import { newWorkspace } from "./support.ts";

/** Another store object has no cache, like another process. */
const cold = (store) => workspace({ store: { ...store }, id: "docs" });

test("files are written, listed and deleted, under one spelling of their path", async () => {
  const docs = newWorkspace();
  await docs.write("./b\\cafe\u0301.md", "x");
  await docs.write("__proto__", "");
  expect(await docs.list()).toEqual(["__proto__", "b/café.md"]);
  expect(await docs.list("b/")).toEqual(["b/café.md"]);
  expect([await docs.delete("/b//café.md"), await docs.delete("b/café.md")]).toEqual([true, false]);
  expect(await docs.read("b/café.md")).toBeUndefined();
});

test("a conditional write is refused once the file has changed, or was deleted and made again", async () => {
  const docs = newWorkspace();
  const { revision } = await docs.write("a", "1", { ifRevision: null });
  await expect(docs.write("a", "2", { ifRevision: null })).rejects.toMatchObject({ code: "conflict" });
  await docs.delete("a");
  await docs.write("a", "1");
  await expect(docs.write("a", "2", { ifRevision: revision })).rejects.toMatchObject({ code: "conflict" });
  expect((await docs.read("a")).text).toBe("1");
});

test("a replay of any writes gives the last text, and no entry holds half a character", async () => {
  const text = fc.string({ unit: fc.constantFrom("a", "b", "\r\n", "😀", "😁", "🨀") });
  const property = fc.asyncProperty(fc.array(text, { minLength: 1, maxLength: 200, size: "max" }), async (texts) => {
    const store = memoryStore();
    const docs = cold(store);
    for (const each of texts) await docs.write("a", each);
    expect((await cold(store).read("a")).text).toBe(texts.at(-1));
    expect((await store.read("docs")).every(({ text }) => text.isWellFormed())).toBe(true);
  });
  await fc.assert(property, { seed: 1, numRuns: 20 });
});

test("an edit stores what it changed, and a later read fetches only what is new", async () => {
  const store = memoryStore();
  const lines = Array.from({ length: 5000 }, (_, at) => `line ${at}`);
  const writer = cold(store);
  await writer.write("a", lines.join("\n"));
  for (let at = 0; at < 300; at++) {
    lines[(at * 37) % 5000] += "!";
    await writer.write("a", lines.join("\n"));
  }
  expect(JSON.stringify(await store.read("docs", 1)).length).toBeLessThan(300 * 200);
  const froms = [];
  const counted = { ...store, read: (id, from) => froms.push(from) && store.read(id, from) };
  for (const _ of [1, 2])
    expect((await workspace({ store: counted, id: "docs" }).read("a")).text).toBe(lines.join("\n"));
  expect(froms).toEqual([0, 300]);
});

test("a log that was deleted and begun again is not read from the cache", async () => {
  const store = memoryStore();
  const docs = workspace({ store, id: "docs" });
  await docs.write("a", "secret");
  await docs.read("a");
  await store.delete("docs");
  await cold(store).write("b", "new");
  expect(await docs.list()).toEqual(["b"]);
});

test("a write whose acknowledgement was lost is stored once, and succeeds", async () => {
  const store = memoryStore();
  const append = (...all) => store.append(...all).then(() => Promise.reject(new Error("reset")));
  await workspace({ store: { ...store, append }, id: "docs" }).write("a", "x");
  expect(await store.read("docs")).toHaveLength(1);
});

test("a workspace and a session refuse each other's log, and write nothing to it", async () => {
  const store = memoryStore();
  const chat = (id) => session(agent({ model: scriptedModel(["Hi."]) }), { store, id });
  await chat("chat").run("Hello.");
  await cold(store).write("a", "x");
  const before = [await store.read("chat"), await store.read("docs")];
  await expect(workspace({ store, id: "chat" }).write("a", "x")).rejects.toThrow(/such as a session/);
  await expect(chat("docs").run("Hello.")).rejects.toMatchObject({
    code: "store",
    message: expect.stringContaining("belongs to a workspace"),
  });
  expect([await store.read("chat"), await store.read("docs")]).toEqual(before);
});
