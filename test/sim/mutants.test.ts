import { fileURLToPath } from "node:url";
import { expect, test } from "vitest";
import { hunt, mutants } from "./mutants.ts";

const root = fileURLToPath(new URL("../..", import.meta.url));

test.each(mutants)("$check catches it when $name", { timeout: 180_000 }, async (mutant) => {
  expect((await hunt(root, mutant))?.check).toBe(mutant.check);
});

test("each of the five guarantees has a mutant", () => {
  expect([...new Set(mutants.map(({ check }) => check))]).toEqual(["isolation", "history", "stop", "once", "honesty"]);
});
