import { memoryStore } from "isolane/session";
import { describe, expect, test, vi } from "vitest";
import { holding, longLog, sample, shopStore, visit } from "./kit.ts";

const shop = await shopStore();

/** Sixty logs, of which every twentieth has a failed run. */
async function sixty() {
  const store = memoryStore();
  for (let n = 10; n < 70; n++) await store.append(`c${n}`, 0, longLog(n % 20 === 0 ? 7 : 1));
  return { ...store, read: vi.fn(store.read) };
}

describe("the list", () => {
  test("has conversations and jobs, with what failed and what waits", async () => {
    const page = await visit(shop);

    expect(page.texts("a.id")).toEqual(["chat/ann", "chat/ben", "chat/cleo", "job/return-1042"]);
    expect(page.table().map((row) => row.slice(1, 5))).toEqual([
      ["completed", "", "2 turns", "$0.0285"],
      ["waiting", "Waits for approval of refund", "1 turn", "$0.0109"],
      ["failed", "2 failures · provider: The provider is overloaded.", "4 turns", "$0.0141"],
      ["completed", "", "4 steps", "$0.0144"],
    ]);
  });

  test.each([
    ["?show=failed", ["chat/cleo"]],
    ["?show=waiting", ["chat/ben"]],
    ["?prefix=job/", ["job/return-1042"]],
    ["?prefix=job/&show=waiting", []],
  ])("%s narrows it", async (query, ids) => {
    expect((await visit(shop, query)).texts("a.id")).toEqual(ids);
  });

  test.each([
    ["", {}, [25, 25, 10]],
    ["?show=failed", { maxLogs: 15 }, [1, 0, 1, 1]],
  ])("is paged, and reads each log once (%s)", async (start, options, sizes) => {
    const [store, seen] = [await sixty(), [] as number[]];
    for (let query: string | undefined = start; query !== undefined; ) {
      const page = await visit(store, query, options);
      seen.push(page.table().length);
      query = page.href("Next page");
    }
    expect([seen, store.read.mock.calls.length]).toEqual([sizes, 60]);
  });

  test("passes over an id that an index has kept, and names a log that cannot be read", async () => {
    const read = async (id: string) => (id === "down" ? Promise.reject(new Error("No route.")) : shop.read(id));
    const page = await visit({ read, list: async () => ["chat/ann", "deleted", "down"] });

    expect(page.table().map((row) => row.slice(1, 3))).toEqual([
      ["completed", ""],
      ["damaged", "No route."],
    ]);
  });

  test("asks for an id if the store has no list", async () => {
    expect((await visit({ read: shop.read })).all('form input[name="id"]')).toHaveLength(1);
  });
});

describe("the totals", () => {
  test("are by day and by tool", async () => {
    expect((await visit(shop, "?view=totals")).table()).toEqual([
      ["2026-03-05", "0", "0", "–", "–", "–"],
      ["2026-03-03", "5", "1", "10,650", "720", "$0.0285"],
      ["2026-03-02", "3", "0", "15,500", "840", "$0.0394"],
      ["find_order", "3", "0", "0", "140 ms", "140 ms", "–", "–", "–"],
      ["check_policy", "3", "0", "0", "1.3 s", "1.3 s", "4,200", "360", "$0.0120"],
      ["search_docs", "3", "0", "0", "310 ms", "310 ms", "–", "–", "–"],
      ["refund", "2", "0", "0", "620 ms", "620 ms", "–", "–", "–"],
      ["make_invoice", "1", "0", "0", "2.1 s", "2.1 s", "–", "–", "–"],
      ["track", "1", "1", "0", "1.5 s", "1.5 s", "–", "–", "–"],
    ]);
  });

  test("count every reply of the format 2 sample once: children's, background and rewound ones too", async () => {
    const replies = JSON.stringify(sample("log-v2")).match(/"role":"assistant"/g)!.length;
    const [day] = (await visit(holding(sample("log-v2")), "?view=totals")).table();

    expect(day!.slice(3)).toEqual([`${20 * replies}`, `${5 * replies}`, `$${(0.001 * replies).toFixed(4)}`]);
  });

  test("give a lower bound where some tokens have no price", async () => {
    const log = longLog(2).with(3, { ...longLog(1)[3], usage: { input: 10, output: 2, cost: 0.5 } });
    expect((await visit(holding(log), "?view=totals")).table()[0]!.at(-1)).toBe("≥ $0.5000");
  });

  test("say so when the store has more logs than one request may read", async () => {
    const store = await sixty();
    const part = await visit(store, "?view=totals", { maxLogs: 50 });
    const rest = await visit(store, part.href("Add up the next ones"), { maxLogs: 50 });

    expect([part.texts(".lead"), part.texts(".callout")]).toEqual([
      ["Of 50 logs."],
      [expect.stringContaining("not counted")],
    ]);
    expect([part.table()[0]![1], rest.table()[0]![1], rest.texts(".callout")]).toEqual(["62", "16", []]);
  });
});
