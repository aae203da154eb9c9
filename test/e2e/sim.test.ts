import { fileURLToPath } from "node:url";
import { expect, test } from "vitest";
import { hunt, mutants } from "../sim/mutants.ts";
import { type Counts, paths } from "../sim/paths.ts";
import { bundle } from "../sim/product.ts";
import { report, simulate } from "../sim/simulate.ts";
import { checks } from "../sim/world.ts";

const load = await bundle(fileURLToPath(new URL("../..", import.meta.url)));

/** A change to the source reshuffles every seed, so a rare path may need many. */
const MAX_SEEDS = 5000;

test("the first seeds take every fault and path, and break no guarantee", { timeout: 600_000 }, async () => {
  const counts: Counts = {};
  const untaken = () => paths.filter((path) => !counts[path]);
  for (let seed = 1; seed <= MAX_SEEDS && untaken().length > 0; seed++) {
    const violation = await simulate(load, seed, counts);
    if (violation) expect.fail(report(seed, violation));
  }

  expect(untaken()).toEqual([]);
});

test.each(mutants)("$check catches it when $name", { timeout: 600_000 }, async (mutant) => {
  expect((await hunt(load, mutant))?.check).toBe(mutant.check);
});

test("each check has a mutant", () => {
  expect(new Set(mutants.map(({ check }) => check))).toEqual(new Set(checks));
});
