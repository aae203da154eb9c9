import { compare, evaluate } from "isolane/evals";
import { describe, expect, test } from "vitest";
import { estimateDifference, estimateMean } from "../../src/evals/statistics.ts";
import { numbered, replying, reportWith, seeded } from "./kit.ts";

const TRIALS = 4000;

/** The share of seeded trials for which `holds` is true. */
function share(name: string, holds: (random: () => number) => boolean) {
  const random = seeded(1);
  const found = Array.from({ length: TRIALS }, () => holds(random)).filter(Boolean).length / TRIALS;
  if (process.env.SHOW_RATES) console.log(`${name}: ${(100 * found).toFixed(1)}%`);
  return found;
}
const draw = (length: number, one: () => number) => Array.from({ length }, one);
const passes = (random, rate: number) => Number(random() < rate);
const covers = ({ low, high }, truth: number) => low <= truth && truth <= high;
const differs = (differences: number[]) => !covers(estimateDifference(differences), 0);

describe("the interval of a score", () => {
  test.each([0.5, 0.9, 0.95])("covers a pass rate of %d in at least 92% of trials of 30 cases", (rate) => {
    const covered = share(`covers ${rate}`, (random) =>
      covers(estimateMean(draw(30, () => passes(random, rate))), rate),
    );
    expect(covered).toBeGreaterThanOrEqual(0.92);
  });

  const graded = {
    even: [0.5, (random) => random()],
    skewed: [0.9, (random) => random() ** (1 / 9)],
    "good but for a rare 0": [0.8 * 0.95, (random) => passes(random, 0.95) * (0.75 + random() / 10)],
    "in quarters": [0.5, (random) => Math.floor(random() * 5) / 4],
    "from 1 to 5": [3, (random) => 1 + Math.floor(random() * 5)],
  } as const;
  test.each(Object.keys(graded).flatMap((kind) => [[kind, 10] as const, [kind, 30] as const]))(
    "covers the mean of graded scores that are %s, at %d cases",
    (kind, cases) => {
      const [truth, one] = graded[kind];
      const covered = share(`covers ${kind} ${cases}`, (random) =>
        covers(estimateMean(draw(cases, () => one(random))), truth),
      );
      expect(covered).toBeGreaterThanOrEqual(0.92);
    },
  );

  test.each([
    [81, 263, 0.2553, 0.3662],
    [15, 148, 0.0624, 0.1605],
    [0, 20, 0, 0.1611],
    [1, 29, 0.0061, 0.1718],
  ])("is Wilson's for %d passes of %d", (passed, cases, low, high) => {
    expect(estimateMean(Array.from({ length: cases }, (_, at) => Number(at < passed)))).toEqual({
      mean: passed / cases,
      low: expect.closeTo(low, 4),
      high: expect.closeTo(high, 4),
    });
  });

  test("is narrower for graded scores that agree than for passes and fails, but never a point", () => {
    const width = (scores) => estimateMean(scores).high - estimateMean(scores).low;
    expect(width(draw(30, () => 0.5))).toBeGreaterThan(0.1);
    expect(width(draw(30, () => 0.5))).toBeLessThan(width(Array.from({ length: 30 }, (_, at) => at % 2)) / 2);
  });

  test("does not narrow when cases that always end alike are repeated", async () => {
    const bot = replying((text) => String(Number(text) % 3));
    const run = (repeats) => evaluate(bot, numbered(12), { scorers: { ok: ({ output }) => output !== "0" }, repeats });
    expect((await run(10)).scores).toEqual((await run(1)).scores);
  });

  test("covers the rate when cases differ in difficulty and each is run 5 times", () => {
    const ofCase = (random) => {
      const rate = random() < 0.8 ? 0.95 : 0.1;
      return draw(5, () => passes(random, rate)).reduce((sum, each) => sum + each) / 5;
    };
    const covered = share("covers repeats", (random) => covers(estimateMean(draw(30, () => ofCase(random))), 0.78));
    expect(covered).toBeGreaterThanOrEqual(0.92);
  });
});

describe("the interval of a difference", () => {
  const paired = (random, cases: number, before: number, after: number) =>
    draw(cases, () => passes(random, after) - passes(random, before));

  test.each([0.5, 0.7, 0.9, 0.95])("calls two agents that pass %d different in at most 8% of trials", (rate) => {
    expect(share(`equal ${rate}`, (random) => differs(paired(random, 30, rate, rate)))).toBeLessThanOrEqual(0.08);
  });

  test.each([1, 2, 3, 5, 10, 30, 200])("does the same for graded scores, at %d cases", (cases) => {
    const called = share(`equal graded ${cases}`, (random) => differs(draw(cases, () => random() - random())));
    expect(called).toBeLessThanOrEqual(0.08);
  });

  test("tells 0.4 from 0.9 in at least 80% of trials of 30 cases", () => {
    const told = share("0.4 from 0.9", (random) => estimateDifference(paired(random, 30, 0.4, 0.9)).low > 0);
    expect(told).toBeGreaterThanOrEqual(0.8);
  });

  test.each([
    [0.4, 0.9],
    [0.9, 0.95],
    [1, 0.9],
  ])("covers the difference from %d to %d", (before, after) => {
    const covered = share(`covers ${before} to ${after}`, (random) =>
      covers(estimateDifference(paired(random, 30, before, after)), after - before),
    );
    expect(covered).toBeGreaterThanOrEqual(0.92);
  });
});

test("evaluate and compare give those intervals", async () => {
  const random = seeded(2);
  const [before, after] = [0.4, 0.9].map((rate) => draw(30, () => passes(random, rate)));
  const [first, second] = [await reportWith(before), await reportWith(after)];
  expect(first.scores.score).toEqual(estimateMean(before));
  expect(compare(first, second).scores.score).toMatchObject({
    difference: estimateDifference(after.map((score, at) => score - before[at])),
    verdict: "better",
  });
});
