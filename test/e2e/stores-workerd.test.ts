import { Miniflare } from "miniflare";
import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { bundle } from "../support/e2e.ts";
import { compatibilityDate } from "../support/setup.ts";
import { sqlCaseNames } from "./stores/sql-cases.ts";

let miniflare: Miniflare;

beforeAll(async () => {
  miniflare = new Miniflare({
    modules: true,
    script: await bundle("test/e2e/stores/worker.ts"),
    compatibilityDate,
    cf: false,
    d1Databases: ["DB"],
    durableObjects: { SESSIONS: { className: "Sessions", useSQLite: true } },
  });
  await miniflare.ready;
});
afterAll(() => miniflare?.dispose());

async function call(...body: unknown[]) {
  const response = await miniflare.dispatchFetch("http://localhost/", { method: "POST", body: JSON.stringify(body) });
  const { value, error } = (await response.json()) as any;
  if (error) throw new Error(error);
  return value;
}
const eight = [0, 1, 2, 3, 4, 5, 6, 7];

describe("Durable Object SQLite", () => {
  test.each(sqlCaseNames)("%s", (name) => call("object", name));

  test("a turn touches as many rows in a long log as in a short one", async () => {
    const short = await call("objectCost", 10);
    expect(short).toBeGreaterThan(0);
    expect(await call("objectCost", 10_000)).toBeLessThanOrEqual(short + 1);
  });

  test("the store carries on after deleteAll", async () => expect(await call("wipe")).toBe(true));
});

describe("D1", () => {
  test.each(sqlCaseNames)("%s", (name) => call("d1", name));

  test("of requests that race through one store on an empty database, one wins", async () => {
    const landed = await Promise.all(eight.map((n) => call("race", n)));
    expect(landed.filter(Boolean)).toHaveLength(1);
    expect(await call("raced")).toEqual(Array(2).fill({ n: landed.indexOf(true) }));
  });
});

describe("a memoryStore at module scope", () => {
  test("queues requests at a lock", async () => {
    expect(await Promise.all(eight.map(() => call("turn")))).toEqual(eight.map(() => true));
  });

  test("calls a watcher within the watcher's own request", async () => {
    let outcome;
    call("watch").then(
      (value) => (outcome = value),
      (error) => (outcome = error),
    );
    await expect.poll(() => call("poke").then(() => outcome), { timeout: 10_000 }).toBe("heard");
  });
});
