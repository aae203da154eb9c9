import { compare, evaluate, toHtml, toTable } from "isolane/evals";
import { expect, test } from "vitest";
import { echo, numbered, replying, reportWith } from "./kit.ts";

test("a report's table has the scores, the lowest cases, the failures and the cost", async () => {
  const bot = replying((text) => (text === "2" ? new Error("Down") : text));
  const scorers = { correct: ({ output }) => output !== "1", unused: () => null };
  expect(toTable(await evaluate(bot, numbered(4), { scorers }))).toBe(
    [
      "Scorer   Mean  95% interval  Cases",
      "correct  0.50  0.15 to 0.85  4",
      "unused   0.00  0.00 to 0.79  1",
      "",
      "Lowest cases  correct  unused",
      "2             0.00     0.00",
      "1             0.00     –",
      "",
      "Failures, each scored as 0",
      '2: The model "scripted" failed: Down',
      "",
      "4 cases, 4 runs, 1 failure. Agent: 4,500 tokens, cost 0.006.",
    ].join("\n"),
  );
});

test("a comparison's table has the verdict, the first ten changes and the warnings", async () => {
  const table = toTable(compare(await reportWith(Array(13).fill(1)), await reportWith(Array(12).fill(0))));
  expect(table).toMatch(/^score +1\.00 +0\.00 +-1\.00 +-1\.00 to -0\.\d\d +12 +worse$/m);
  expect(table).toMatch(/^9 +1\.00 → 0\.00\n… and 2 more\n\nThe cases differ.*"12"\.$/m);
});

test("a near miss does not read as a full score", async () => {
  expect(toTable(await reportWith([0.999]))).toMatch(/^score +0\.99 /m);
});

test("a table holds no character that a terminal or a CI log would obey", async () => {
  const text = "a\u001b[2J\r\n::error::\u202eb\u009b";
  const report = await evaluate(
    replying(() => new Error(text)),
    [{ name: text, input: "a" }],
    { scorers: { [text]: () => 1 } },
  );
  expect(toTable(report).replaceAll("\n", "")).not.toMatch(/[\p{Cc}\u202e]/u);
  expect(toTable(report)).not.toMatch(/^::/m);
});

test("no value of a stored report becomes markup", async () => {
  const evil = `"'><x-evil>`;
  const scorers = { [evil]: () => ({ score: 0.5, reason: evil }), constructor: () => 1, ["__proto__"]: () => 1 };
  const report = await evaluate(echo(), [{ input: evil, expected: evil }], { scorers });
  expect(Object.keys(report.scores)).toEqual([evil, "constructor", "__proto__"]);
  const poisoned = JSON.parse(JSON.stringify(report), (_key, value) => (typeof value === "string" ? evil : value));
  for (const each of [report, poisoned]) {
    const page = toHtml(each, { title: evil, baseline: each });
    expect(page).toContain("&#60;x-evil");
    expect(page).not.toMatch(/<x-evil|"'|native code/);
  }
});

test("what is no report is refused", () => {
  expect(() => toTable(undefined)).toThrow("a report from evaluate()");
  expect(() => toHtml(Promise.resolve())).toThrow("a report from evaluate()");
});
