import { Miniflare } from "miniflare";
import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { memoryFiles } from "../../src/session/files/exports.ts";
import { fileStoreSuite } from "../../src/testing/file-store-suite.ts";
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
    r2Buckets: ["BUCKET"],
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

test.each(["objectCost", "d1Cost"])("%s: a read costs the rows that it gives, at any length of log", async (action) => {
  const short = await call(action, 10);
  expect(await call(action, 10_000)).toEqual(short);
  // Beside the entries, it reads the head and the row that ends the scan.
  expect(short).toMatchObject({ last: 1 + 2, lastTen: 10 + 2 });
});

describe("R2", () => {
  for (const [n, { name }] of fileStoreSuite(memoryFiles).entries()) test(name, () => call("r2", n));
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
