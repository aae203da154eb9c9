import "fake-indexeddb/auto";
import fc from "fast-check";
import pg from "pg";
import { afterEach, describe, expect, test, vi } from "vitest";
import {
  d1,
  durableObjectSql,
  indexedDbStore,
  memoryStore,
  nodeSqlite,
  postgres,
  sqlStore,
} from "../../src/session/stores/exports.ts";
import { idOf, keyOf, keyRange } from "../../src/session/stores/keys.ts";
import { storeSuite } from "../../src/testing/store-suite.ts";

afterEach(() => vi.unstubAllGlobals());

const unreachable = { dialect: "sqlite", transact: () => Promise.reject(new Error("disk full")) } as const;

describe.each([
  ["memoryStore", memoryStore],
  ["indexedDbStore", () => indexedDbStore()],
])("%s", (_name, make) => {
  for (const { name, run } of storeSuite(make)) test(name, run);
});

test.each([
  ["memoryStore", memoryStore()],
  ["indexedDbStore", indexedDbStore()],
  ["sqlStore", sqlStore(unreachable)],
])("%s refuses bad arguments before it writes", async (_name, store: any) => {
  const calls = [
    ...["", "x".repeat(513), undefined, 7].flatMap((id) => [
      store.read(id),
      store.append(id, 0, [{}]),
      store.delete(id),
    ]),
    ...[-1, 0.5, Number.NaN, "0"].flatMap((n) => [
      store.read("a", n),
      store.append("a", n, []),
      store.list({ limit: n }),
    ]),
    ...[null, undefined, [], "text", { n: 1n }].map((entry) => store.append("a", 0, [{}, entry])),
    store.append("a", 0, {}),
    store.list({ prefix: 1 }),
  ];
  const codes = await Promise.all(calls.map((call) => call.catch((error) => error.code)));
  expect(codes).toEqual(calls.map(() => "config"));
});

test("a wrong database or table is refused at once", () => {
  for (const make of [sqlStore, d1, durableObjectSql, nodeSqlite, postgres] as any[]) {
    for (const wrong of [undefined, {}]) expect(() => make(wrong)).toThrow(/needs/);
  }
  expect(() => postgres(new pg.Client() as any)).toThrow("needs a pool");
  for (const table of ["", 'a"b', "a?", "1a", "a".repeat(51)]) {
    expect(() => sqlStore(unreachable, { table })).toThrow("`table` must");
  }
});

test("an engine's failure names the session and keeps its cause", async () => {
  await expect(sqlStore(unreachable).append("chat", 0, [{}])).rejects.toMatchObject({
    code: "store",
    message: 'Appending to session "chat" failed: disk full',
    cause: { message: "disk full" },
  });
});

test("an append that may have landed is not sent again", async () => {
  const transact = vi.fn(unreachable.transact);
  await expect(sqlStore({ dialect: "sqlite", transact }).append("a", 0, [{}])).rejects.toThrow();
  expect(transact).toHaveBeenCalledOnce();
});

test("keys keep the ids, their order and their prefixes", () => {
  const unit = fc.constantFrom(...'\0 !"02a}~\x7f\u0100\uffff', "\ud83d", "\ude00");
  const text = (minLength) => fc.string({ unit, minLength, maxLength: 3 });
  const property = fc.property(text(1), text(0), text(0), (id, prefix, after) => {
    const key = keyOf(id);
    const { low, high } = keyRange({ prefix, after });
    expect(key).toMatch(/^[!-~]+$/);
    expect(idOf(key)).toBe(id);
    expect(key >= low && key < high).toBe(id.startsWith(prefix) && id > after);
  });
  fc.assert(property, { seed: 1, numRuns: 5000 });
});

describe("memoryStore", () => {
  test("grants a lock in the order of asking, past a waiter who aborts", async () => {
    const store = memoryStore();
    const controller = new AbortController();
    const order: number[] = [];
    const ask = (n, signal?) => store.lock("a", async () => order.push(n), { signal });
    const asked = [ask(0), ask(1, controller.signal), ask(2), ask(3), ask(4)];
    controller.abort();
    await Promise.allSettled(asked);
    expect(order).toEqual([0, 2, 3, 4]);
  });

  test("a watcher that throws fails neither the append nor other watchers", async () => {
    const store = memoryStore();
    const heard = vi.fn();
    store.watch("a", () => expect.unreachable());
    store.watch("a", heard);
    expect(await store.append("a", 0, [{}])).toBe(true);
    expect(heard).toHaveBeenCalledOnce();
  });
});

describe("indexedDbStore", () => {
  const done = (request) => new Promise<any>((resolve) => (request.onsuccess = () => resolve(request.result)));

  test.each([
    ["a missing entry", (log) => log.delete(["chat", 1, 0])],
    ["bad JSON", (log) => log.put({ seq: 1, part: 0, parts: 1, data: "{" }, ["chat", 1, 0])],
  ])("names the session and the position of %s", async (name, damage) => {
    const store = indexedDbStore(name);
    await store.append("chat", 0, [{}, {}, {}]);
    const database = await done(indexedDB.open(name));
    await done(damage(database.transaction("log", "readwrite").objectStore("log")));
    database.close();
    await expect(store.read("chat")).rejects.toThrow('Entry 1 of session "chat" is damaged');
  });

  test("carries on after its database was deleted", async () => {
    const store = indexedDbStore("deleted");
    await store.append("a", 0, [{}]);
    await done(indexedDB.deleteDatabase("deleted"));
    expect(await store.append("a", 0, [{}])).toBe(true);
  });

  test("says when there is no IndexedDB, and tries again at the next call", async () => {
    const store = indexedDbStore("late");
    vi.stubGlobal("indexedDB", undefined);
    await expect(store.read("a")).rejects.toThrow("no IndexedDB");
    vi.unstubAllGlobals();
    expect(await store.read("a")).toEqual([]);
  });
});

test("a memory store gives back an entry that is nested 3,000 levels deep", async () => {
  const store = memoryStore();
  const text = `[{"list":${"[".repeat(3000)}${"]".repeat(3000)}}]`;
  await store.append("deep", 0, JSON.parse(text));
  expect(JSON.stringify(await store.read("deep"))).toBe(text);
});
