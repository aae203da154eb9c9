import { fileURLToPath } from "node:url";
import { expect, test } from "vitest";
import { hunt, mutants } from "../sim/mutants.ts";
import { bundle } from "../sim/product.ts";
import { checks } from "../sim/world.ts";

const load = await bundle(fileURLToPath(new URL("../..", import.meta.url)));

test.each(mutants)("$check catches it when $name", { timeout: 600_000 }, async (mutant) => {
  expect((await hunt(load, mutant))?.check).toBe(mutant.check);
});

test("each check has a mutant", () => {
  expect(new Set(mutants.map(({ check }) => check))).toEqual(new Set(checks));
});
