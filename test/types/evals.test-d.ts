import { ExactMatch, Factuality, Levenshtein, NumericDiff } from "autoevals";
import { agent, type Model } from "isolane";
import { calledTools, compare, evaluate, judge, outputIncludes, type Scorer } from "isolane/evals";
import { preview } from "isolane/testing";
import { expectTypeOf, test } from "vitest";
import * as z from "zod";

declare const model: Model;
const plain = agent({ model });
const cases = [
  { input: "a", expected: "b", calls: ["find"] },
  { input: "c", expected: "d", followUps: ["e"], answers: { refund: true } },
];

test("scorers are typed by the agent and the cases, and name the report's scores", async () => {
  const brief: Scorer = ({ output }) => output.length < 9;
  const report = await evaluate(plain, cases, {
    scorers: {
      Levenshtein,
      Factuality,
      brief,
      includes: outputIncludes(),
      good: judge({ model, criteria: "Good" }),
      tools: calledTools((given) => given.calls),
      own: ({ output, expected }) => output.startsWith(expected),
    },
  });
  expectTypeOf(report.scores.own.low).toEqualTypeOf<number>();
  expectTypeOf(compare(report, report).scores.own.verdict).toEqualTypeOf<"better" | "worse" | "noise">();
  // @ts-expect-error there is no such scorer
  report.scores.other;
  await evaluate(plain, cases, { scorers: [Levenshtein, ExactMatch] });
  // @ts-expect-error the output is no number
  await evaluate(plain, cases, { scorers: { NumericDiff } });
  const typed = agent({ model, output: z.object({ topic: z.string() }) });
  await evaluate(typed, cases, { scorers: { topic: ({ output }) => output.topic === "bug" } });
});

test("an agent that needs an app is given one", async () => {
  const personal = agent<{ user: string }>({ model });
  await evaluate(personal, cases, { options: ({ input }) => ({ app: { user: input } }) });
  await preview(personal, "Hi", { app: { user: "ada" } });
  // @ts-expect-error the app is missing
  await evaluate(personal, cases, { scorers: { Levenshtein } });
  // @ts-expect-error the app is missing
  await preview(personal, "Hi");
});
