import { Miniflare } from "miniflare";
import { afterAll, beforeAll, expect, test } from "vitest";
import { bundle } from "../support/e2e.ts";
import { compatibilityDate } from "../support/setup.ts";

let miniflare: Miniflare;
const patiently = { timeout: 30_000, interval: 200 };

async function ask(path: string, init: object = { headers: { "x-user": "staff" } }) {
  const response = await fetch(new URL(path, await miniflare.ready), init);
  const text = (await response.text()).replace(/<style.*<\/style>|<[^>]+>/gs, " ").replace(/\s+/g, " ");
  return { status: response.status, text };
}

beforeAll(async () => {
  miniflare = new Miniflare({
    modules: true,
    script: await bundle("test/e2e/inspector/worker.ts"),
    compatibilityDate,
    cf: false,
    host: "127.0.0.1",
    d1Databases: ["DB"],
    durableObjects: {
      CONVERSATION: { className: "Conversation", useSQLite: true },
      JOB: { className: "Job", useSQLite: true },
    },
  });
  expect(await ask("/fill")).toEqual({ status: 200, text: "" });
});
afterAll(() => miniflare?.dispose());

test("it lists conversations and jobs from the Worker's index, and reads each from its object", async () => {
  const list = async () => (await ask("/inspector")).text;
  await expect
    .poll(list, patiently)
    .toMatch(/ann .* completed .* ben .* approval of refund .* review .* a value for sign-off/);

  expect((await ask("/inspector?id=ann")).text).toContain("refund was approved by maria");
  expect((await ask("/inspector?id=review")).text).toMatch(/Begun by importer.* step load completed/);
  expect((await ask("/inspector?view=totals")).text).toMatch(/Of 3 logs.* find_order 2 0 0/);
  expect((await ask("/inspector?id=nobody")).status).toBe(404);
});

test("no public route gives a log", async () => {
  expect((await ask("/inspector?id=ben", {})).status).toBe(403);
  for (const path of ["/api/ben/log", "/log"]) {
    for (const init of [
      {},
      { method: "POST", headers: { "content-type": "application/json" }, body: '{"id":"ben"}' },
    ]) {
      expect(await ask(path, init)).toEqual({ status: 404, text: expect.not.stringContaining("kettle") });
    }
  }
});

test("an object's damaged log shows as far as it can be read", async () => {
  await ask("/spoil");
  const { text } = await ask("/inspector?id=ben");

  expect(text).toMatch(/shown only up to entry 5.* is not a JSON object.* tool find_order/);
  expect(text).not.toContain("check_policy");
});
