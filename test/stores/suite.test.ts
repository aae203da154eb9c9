import { afterEach, describe, expect, test, vi } from "vitest";
import type { Store } from "../../src/core/types/store.ts";
import { memoryStore } from "../../src/session/stores/exports.ts";
import { storeSuite } from "../../src/testing/store-suite.ts";

afterEach(() => vi.useRealTimers());

const withIds = (s: Required<Store>, fold: (id: string) => string): Partial<Store> => ({
  read: (id, from) => s.read(fold(id), from),
  append: (id, at, entries) => s.append(fold(id), at, entries),
  delete: (id) => s.delete(fold(id)),
});
const withText = (s: Required<Store>, change: (text: string) => string): Partial<Store> => ({
  append: (id, at, entries) => s.append(id, at, JSON.parse(change(JSON.stringify(entries)))),
});
const force = async (s: Store, id: string, entries) => {
  while (!(await s.append(id, (await s.read(id)).length, entries)));
  return true;
};

const broken: [fault: string, caughtBy: string, (sound: Required<Store>) => Partial<Store>][] = [
  ["ignores from", "from any position", (s) => ({ read: (id) => s.read(id) })],
  [
    "accepts too high a count",
    "wrong count",
    (s) => ({ append: async (id, at, entries) => at >= (await s.read(id)).length && force(s, id, entries) }),
  ],
  [
    "checks the count and then writes",
    "appends that race",
    (s) => ({ append: async (id, at, entries) => at === (await s.read(id)).length && force(s, id, entries) }),
  ],
  [
    "writes entries one by one",
    "part of an append",
    (s) => ({
      async append(id, at, entries) {
        for (const [n, entry] of entries.entries()) if (!(await s.append(id, at + n, [entry]))) return false;
        return true;
      },
    }),
  ],
  ["accepts any empty append", "empty append", (s) => ({ append: async (...a) => !a[2].length || s.append(...a) })],
  ["does not delete", "delete empties", () => ({ delete: async () => {} })],
  ["folds case", "distinct ids", (s) => withIds(s, (id) => id.toLowerCase())],
  ["cuts ids at NUL", "distinct ids", (s) => withIds(s, (id) => id.split("\0")[0]!)],
  ["cuts ids at 255", "distinct ids", (s) => withIds(s, (id) => id.slice(0, 255))],
  ["passes ids through UTF-8", "distinct ids", (s) => withIds(s, (id) => id.toWellFormed())],
  ["drops NUL", "every JSON value", (s) => withText(s, (text) => text.replace("\\u0000 ", " "))],
  [
    "splits surrogate pairs",
    "several megabytes",
    (s) => withText(s, (text) => text.replace(/.{1,100000}/gs, (piece) => piece.toWellFormed())),
  ],
  [
    "refuses 2 MB",
    "add up to megabytes",
    (s) => withText(s, (text) => (text.length > 2e6 ? expect.unreachable("too big") : text)),
  ],
  [
    "keeps the caller's objects",
    "shares no object",
    () => {
      const log: any[] = [];
      return { read: async () => [...log], append: async (_id, _at, entries) => log.push(...entries) > 0 };
    },
  ],
  [
    "lists by locale",
    "UTF-16 order",
    (s) => ({ list: async (page) => [...(await s.list(page))].sort((a, b) => a.localeCompare(b)) }),
  ],
  [
    "takes % for a wildcard",
    "prefix literally",
    (s) => ({ list: (page) => s.list({ prefix: page?.prefix?.replace(/%$/, "") }) }),
  ],
  ["does not exclude", "one holder", () => ({ lock: (_id, work) => work() })],
  ["has one lock for all ids", "ifAvailable skips", (s) => ({ lock: (_id, ...rest) => s.lock("all", ...rest) })],
  ["ignores ifAvailable", "ifAvailable skips", (s) => ({ lock: (id, work) => s.lock(id, work) })],
  [
    "ignores the signal",
    "signal ends the wait",
    (s) => ({ lock: (id, work, options) => s.lock(id, work, { ifAvailable: options?.ifAvailable }) }),
  ],
  ["swallows a failure", "work's failure", (s) => ({ lock: (...a) => s.lock(...a).catch(() => undefined) })],
  ["never calls watchers", "watchers hear", () => ({ watch: () => () => {} })],
  ["never stops watchers", "watchers hear", (s) => ({ watch: (...a) => s.watch(...a) && (() => {}) })],
];

describe("the suite catches a store that", () => {
  test.each(broken)("%s", async (_fault, caughtBy, breakIt) => {
    vi.useFakeTimers();
    const sound = memoryStore();
    const found = storeSuite(() => ({ ...sound, ...breakIt(sound) })).find(({ name }) => name.includes(caughtBy))!;
    const outcome = found.run().catch((error) => error);
    await vi.runAllTimersAsync();
    expect(await outcome).toMatchObject({ code: "store", message: expect.stringContaining(found.name) });
    expect((await outcome).message.length).toBeLessThan(1000);
  });
});

test("a store with only the three required methods passes", async () => {
  const { read, append, delete: remove } = memoryStore();
  for (const { run } of storeSuite(async () => ({ read, append, delete: remove }))) {
    await expect(run()).resolves.toBeUndefined();
  }
});

test("the suite leaves a shared store as it found it", async () => {
  const store = memoryStore();
  await store.append("mine", 0, [{ n: 1 }]);
  await Promise.all(storeSuite(() => store).map(({ run }) => run()));
  expect(await store.list()).toEqual(["mine"]);
});
