import { fileURLToPath } from "node:url";
import { expect, test } from "vitest";
import { type Counts, paths } from "./paths.ts";
import { bundle } from "./product.ts";
import { report, simulate } from "./simulate.ts";

const SEEDS = 200;
/** A change to the source reshuffles every seed, so a rare path may need more of them. */
const MAX_SEEDS = 2000;
const root = fileURLToPath(new URL("../..", import.meta.url));
const load = await bundle(root);

test("the first seeds break no guarantee, and take every fault and path", { timeout: 180_000 }, async () => {
  const counts: Counts = {};
  const untaken = () => paths.filter((path) => !counts[path]);
  for (let seed = 1; seed <= (untaken().length > 0 ? MAX_SEEDS : SEEDS); seed++) {
    const violation = await simulate(load, seed, counts);
    if (violation) expect.fail(report(seed, violation));
  }

  expect(untaken()).toEqual([]);
});

test("a seed gives the same trace each time, whatever ran before it", async () => {
  async function traces(seeds: number[]) {
    const all = new Map<number, string>();
    for (const seed of seeds) {
      const trace: string[] = [];
      await simulate(load, seed, {}, trace);
      all.set(seed, trace.join("\n"));
    }
    return all;
  }
  const seeds = Array.from({ length: 15 }, (_, at) => at + 1);
  const first = await traces(seeds);

  expect(await traces(seeds.toReversed())).toEqual(first);
  expect(new Set(first.values()).size).toBe(seeds.length);
});
