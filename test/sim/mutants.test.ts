import { fileURLToPath } from "node:url";
import { expect, test } from "vitest";
import { hunt, mutants } from "./mutants.ts";
import { bundle } from "./product.ts";

const load = await bundle(fileURLToPath(new URL("../..", import.meta.url)));

test.each(mutants)("$check catches it when $name", { timeout: 180_000 }, async (mutant) => {
  expect((await hunt(load, mutant))?.check).toBe(mutant.check);
});

test("each guarantee that is simulated has a mutant", () => {
  const guarantees = ["isolation", "history", "stop", "once", "honesty", "answers", "usage"];

  expect(mutants.map(({ check }) => check)).toEqual(expect.arrayContaining(guarantees));
});
