import { inspect } from "node:util";
import fc from "fast-check";
import { inspector } from "isolane/inspector";
import { memoryStore } from "isolane/session";
import { workspace } from "isolane/toolkit";
import { describe, expect, test } from "vitest";
import { toEntries, toRows } from "../../src/session/stores/rows.ts";
import { holding, longLog, sample, shopStore, visit } from "./kit.ts";

const shop = await shopStore();
const logs: any[][] = [
  ...["log-v1", "log-v1-children", "log-v2", "log-v2-job"].map(sample),
  ...((await Promise.all(["chat/cleo", "job/return-1042"].map((id) => shop.read(id)))) as any[][]),
];

describe("a damaged log", () => {
  test.each([
    [null, /must be an object/],
    [{ v: 1, id: "x", type: "message" }, /"message" must be an object/],
    [{ v: 1, id: "x", type: "rewind", to: "nowhere" }, /rewinds to "nowhere"/],
    [{ v: 3, id: "x", type: "new" }, /a later release wrote it/],
  ])("shows up to %j, and says where it stops", async (bad, reason) => {
    const store = holding(longLog(5).with(10, bad));
    const page = await visit(store, "?id=s");

    expect(page.texts("h2")).toEqual([1, 2, 3].map((n) => `Turn ${n} Question ${n}`));
    expect(page.texts(".callout.bad")).toEqual([
      expect.stringMatching(reason),
      expect.stringContaining("at entry 10."),
    ]);
    expect(JSON.parse((await visit(store, page.href("See that entry"))).texts("pre")[0]!)).toEqual(bad);
    expect((await visit(store, "?show=failed")).table()[0]![1]).toBe("damaged");
    expect((await visit(store, "?view=totals")).texts(".callout")).toEqual([expect.stringContaining("only in part")]);
  });

  test("shows up to a row that is no JSON, and the store's error does not print the rows before it", async () => {
    const texts = longLog(5).map((entry) => JSON.stringify(entry));
    const read = async () => toEntries("s", 0, 20, toRows(texts.with(8, '{"v":1,"id'), 0));
    const page = await visit({ read }, "?id=s");

    expect(page.texts("h2 a")).toEqual(["Turn 1", "Turn 2"]);
    expect(page.texts(".callout.bad")[0]).toMatch(/Entry 8 of session "s" is damaged: it is not a JSON object/);
    expect(inspect(await read().catch((error) => error), { showHidden: true, depth: 9 })).not.toContain("Question");
  });

  test("of a job shows the steps before the damage", async () => {
    const log = logs.at(-1)!;
    const at = log.findIndex(({ entry }) => entry?.step === "decide");
    const page = await visit(holding(log.with(at, { ...log[at], entry: { type: "outcome", step: "?" } })), "?id=s");

    expect(page.outline()).toEqual(["event begun", "step load completed"]);
    expect(page.texts(".callout.bad")[0]).toContain(`Entry ${at} cannot be read`);
  });

  test("always gives a page, whichever field of whichever entry is wrong", async () => {
    const wrong = [undefined, null, -1, 1e300, "", "x", true, [], [null], {}, { toString: 1 }];
    const damage = fc.tuple(fc.constantFrom(...logs), fc.nat(), fc.nat(), fc.constantFrom(...wrong));
    const property = fc.asyncProperty(damage, async ([whole, entry, field, value]) => {
      const log = structuredClone(whole);
      const fields = fieldsOf(log[entry % log.length]);
      const [owner, key] = fields[field % fields.length]!;
      owner[key] = value;
      const handle = inspector({ store: holding(log), authorize: () => true });
      for (const query of ["", "?view=totals", "?id=s", "?id=s&before=3"]) {
        const response = await handle(new Request(`http://localhost/${query}`));
        const markup = await response.text();
        expect(response.status, `${key}: ${markup.slice(-200)}`).toBeLessThan(500);
        expect(markup, key).not.toContain("NaN");
      }
    });
    await fc.assert(property, { seed: 1, numRuns: 150, endOnFailure: true });
  });
});

test("a workspace on the same store is left out, and is not called damaged", async () => {
  const store = memoryStore();
  const moreThanAPage = Array.from({ length: 30 }, (_, user) => `notes/${user}`);
  for (const id of ["docs", ...moreThanAPage]) await workspace({ store, id }).write("plan.md", "Launch in May.");
  await store.append("s", 0, longLog(1));

  expect((await visit(store)).texts("tbody .id")).toEqual(["s"]);
  expect((await visit(store, "?show=failed")).table()).toEqual([]);
  expect((await visit(store, "?view=totals")).texts(".callout.bad")).toEqual([]);
  const page = await visit(store, "?id=docs");
  expect([page.response.status, page.texts("main")[0]]).toEqual([404, expect.stringContaining("is a workspace")]);
});

function fieldsOf(value: any): [owner: any, key: string][] {
  if (typeof value !== "object" || value === null) return [];
  return Object.keys(value).flatMap((key) => [[value, key] as [any, string], ...fieldsOf(value[key])]);
}

test("markup in any text of a log, in its id or in the address stays text", async () => {
  const markup = `"'><i data-made="1">&amp;</i></pre></title>`;
  const structural = new Set(["type", "role", "status", "finish", "mediaType", "url", "id", "callId", "run", "step"]);
  const references = new Set(["result", "child", "call", "to", "at", "from", "shortened", "0"]);
  const marked = (key: string, value: unknown) =>
    typeof value === "string" && !structural.has(key) && !references.has(key) ? value + markup : value;
  const id = encodeURIComponent(markup);
  for (const log of logs) {
    const store = { read: async () => JSON.parse(JSON.stringify(log), marked), list: async () => [markup] };
    const queries = [`?prefix=${id}&after=${id}`, `?view=totals&after=${id}`, `?id=${id}`, `?id=${id}&turn=1`];
    for (const query of [...queries, `?id=${id}&entry=1`, `?id=${id}&view=totals`]) {
      const page = await visit(store, query);
      expect([page.all("[data-made]"), page.texts(".callout.bad")]).toEqual([[], []]);
      expect(page.texts("main")[0]).toContain(markup);
    }
  }
});
