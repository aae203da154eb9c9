import { compare, evaluate } from "isolane/evals";
import { expect, test } from "vitest";
import { echo, numbered, replying, reportWith } from "./kit.ts";

const ok = () => true;
const failing = (count: number) => reportWith(Array.from({ length: 30 }, (_, at) => at >= count));
const on = (cases, scorers = { ok }) => evaluate(echo(), cases, { scorers });

test("a stored baseline shows a real fall as worse, and a small one as noise, with the cases that changed", async () => {
  const baseline = JSON.parse(JSON.stringify(await failing(0)));
  const small = compare(baseline, await failing(2));
  expect(small).toMatchObject({ better: [], worse: [], warnings: [], scores: { score: { verdict: "noise" } } });
  expect(small.changed).toEqual(["0", "1"].map((name) => ({ case: name, scorer: "score", before: 1, after: 0 })));
  expect(compare(baseline, await failing(5)).worse).toEqual([]);
  const large = compare(baseline, await failing(6));
  expect(large).toMatchObject({ worse: ["score"], scores: { score: { before: 1, after: 0.8, cases: 30 } } });
  expect(compare(await failing(6), baseline).better).toEqual(["score"]);
});

test("pairing finds a small gain in every case, though the two intervals overlap", async () => {
  const scores = Array.from({ length: 20 }, (_, at) => at / 25);
  const [before, after] = [await reportWith(scores), await reportWith(scores.map((score) => score + 0.03))];
  expect(after.scores.score.low).toBeLessThan(before.scores.score.mean);
  expect(compare(before, after).better).toEqual(["score"]);
});

test("a report is no different from itself, nor from one that differs by rounding", async () => {
  const [before, after] = await Promise.all([0.3, 0.1 + 0.2].map((score) => reportWith(Array(30).fill(score))));
  expect(compare(before, after)).toMatchObject({ changed: [], scores: { score: { verdict: "noise" } } });
  expect(compare(before, before).scores.score.difference.high).toBeGreaterThan(0);
});

test("cases are paired by content, wherever they stand and whatever they are called", async () => {
  const scorers = { even: ({ input }) => input % 2 === 0 };
  const withIds = (id) => ({ history: [{ id, role: "user", content: "Hi" }], input: "8", expected: { a: 1, b: 2 } });
  const before = await on([...numbered(4), { input: "0" }, withIds("x")], scorers);
  const moved = [{ ...withIds("y"), expected: { b: 2, a: 1 } }, { input: "0", name: "new" }, ...numbered(4).reverse()];
  expect(compare(before, await on(moved, scorers))).toMatchObject({
    changed: [],
    warnings: [],
    scores: { even: { cases: 6 } },
  });
});

test("cases and scorers that differ are left out and named", async () => {
  const before = await on([{ input: "kept" }, { input: "gone" }, { input: "q", expected: "a" }], { ok, old: ok });
  const after = await on([{ input: "kept" }, { input: "new" }, { input: "q", expected: "b" }]);
  const { unpaired, warnings, scores } = compare(before, after);
  expect(unpaired).toEqual({ onlyBefore: ["gone"], onlyAfter: ["new"], edited: ["q"] });
  expect(scores).toEqual({ ok: expect.objectContaining({ cases: 1 }) });
  expect(warnings).toEqual(
    [/differ.*"gone"/, /differ.*"new"/, /edited.*"q"/, /"old"/].map((it) => expect.stringMatching(it)),
  );
});

test("an outage counts against the agent, and is pointed out", async () => {
  const down = await evaluate(
    replying(() => new Error("Down")),
    numbered(10),
    { scorers: { ok } },
  );
  expect(compare(await on(numbered(10)), down)).toMatchObject({
    worse: ["ok"],
    warnings: ["The report after has 10 failures, scored as 0."],
  });
});

test("reports with no case in common, and what is no report, are refused", async () => {
  const [a, b] = [await on([{ input: "a" }]), await on([{ input: "b" }])];
  expect(() => compare(a, b)).toThrow("different cases");
  expect(() => compare(JSON.stringify(a), a)).toThrow("JSON.parse it first");
  expect(() => compare(a, { ...a, cases: [null] })).toThrow("The second argument");
});
