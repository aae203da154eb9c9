import { memoryStore } from "isolane/session";
import { job } from "isolane/workflow";
import { expect, test } from "vitest";
import { dyingAt, elsewhere, printedBy, setUp } from "../workflow/kit.ts";

const LONG = 300_000;

test("the example's batch of 10,000 retries only what failed, and survives a crash", { timeout: LONG }, async () => {
  const load = () => import("../../examples/workflows/batch.ts");
  expect(await printedBy(load)).toMatch(
    /^The step "reviews\/\d+\/label" failed: .*\n7500 of 10000 happy, in 10003 requests$/,
  );

  const { labelAll, reviews, asked } = await load();
  asked.length = 0;
  const store = memoryStore();
  const process = dyingAt(store, 500);
  await Promise.race([job(labelAll, { store: process.store, id: "a" }).run(reviews), process.died]);
  expect([process.dead, asked.length > 100, asked.length < 9000]).toEqual([true, true, true]);
  const { output } = await job(labelAll, { store: elsewhere(store), id: "a" }).recover();
  expect(output).toEqual(reviews.map(({ id }) => (id % 4 ? "happy" : "unhappy")));
  // Only a reply that was not stored yet is asked for again.
  expect(asked.length).toBeLessThanOrEqual(10_000 + 20);
});

test("a map of 100,000 holds no more than `concurrency` in flight, also on a replay", { timeout: LONG }, async () => {
  const count = { taken: 0, finished: 0, most: 0, ran: 0 };
  function* items() {
    for (let item = 0; item < 100_000; item++) {
      count.most = Math.max(count.most, ++count.taken - count.finished);
      yield item;
    }
  }
  async function each(item, flow) {
    const value = await flow.step("double", () => ++count.ran && item * 2);
    count.finished++;
    return value;
  }
  const { doc } = setUp(async (flow) => {
    const doubled = await flow.map("all", items(), each, { concurrency: 16 });
    await flow.wait("go");
    return doubled.every((value, at) => value === at * 2) && doubled.length;
  });
  await doc.run(null);
  await doc.send("go");
  expect((await doc.run(null)).output).toBe(100_000);
  expect(count).toMatchObject({ most: 16, ran: 100_000 });
});
