import { fileURLToPath } from "node:url";
import { expect, test } from "vitest";
import { bundle } from "./product.ts";
import { report, simulate } from "./simulate.ts";

const load = await bundle(fileURLToPath(new URL("../..", import.meta.url)));

test.each([1, 51, 101, 151])("the 50 seeds from %i on break no guarantee", { timeout: 180_000 }, async (first) => {
  for (let seed = first; seed < first + 50; seed++) {
    const violation = await simulate(load, seed);
    expect(violation && report(seed, violation)).toBeUndefined();
  }
});

test("a seed gives the same trace each time, whatever ran before it", { timeout: 180_000 }, async () => {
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
