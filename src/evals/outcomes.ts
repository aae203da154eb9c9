import { toJson } from "../extension/index.ts";
import type { CaseHeading } from "./cases.ts";
import type { Played } from "./conversation.ts";
import { type NamedScorer, outputOf, type Scored } from "./scoring.ts";
import { estimateMean, meanOf } from "./statistics.ts";
import { transcriptOf } from "./transcript.ts";
import type { CaseReport, FailureReport, Report, RunReport } from "./types.ts";
import { totalUsage, usageOfRuns } from "./usage.ts";

/** What is kept of a run once it has been scored. Its messages, and the files in them, are let go. */
export interface Outcome {
  readonly run: RunReport;
  readonly scored: readonly Scored[];
}

/** The scores of a run that did not complete. */
export function unscored(scorers: readonly NamedScorer[]): Scored[] {
  return scorers.map(([name]) => ({ name, score: 0 }));
}

export function outcomeOf({ result, error }: Played, scored: readonly Scored[]): Outcome {
  const run: RunReport = {
    status: result.status,
    ...(error !== undefined && { error }),
    output: toJson(outputOf(result)),
    scores: Object.fromEntries(scored.map(({ name, score }) => [name, score])),
    reasons: Object.fromEntries(scored.flatMap(({ name, reason }) => (reason ? [[name, reason]] : []))),
    transcript: transcriptOf(result.messages),
    usage: result.usage,
  };
  return { run, scored };
}

/** `outcomes` holds the runs of each case. Each case counts once, with the mean of its runs. */
export function buildReport(
  headings: readonly CaseHeading[],
  outcomes: readonly (readonly Outcome[])[],
  names: readonly string[],
): Report {
  const cases = headings.map((heading, index): CaseReport => {
    const runs = (outcomes[index] ?? []).map(({ run }) => run);
    const means = names.map((name) => {
      const scores = scoresOf(runs, name);
      return [name, scores.length > 0 ? meanOf(scores) : null];
    });
    return { ...heading, scores: Object.fromEntries(means), runs };
  });
  const all = outcomes.flat();
  const scorerUsage = totalUsage(all.flatMap(({ scored }) => scored.map(({ usage }) => usage)));
  return {
    scores: Object.fromEntries(names.map((name) => [name, estimateMean(scoresOf(cases, name))])),
    cases,
    failures: headings.flatMap(({ name }, index) => failuresOf(name, outcomes[index] ?? [])),
    usage: usageOfRuns(all.map(({ run }) => run)),
    ...(scorerUsage && { scorerUsage }),
  };
}

/** One scorer's scores, from the runs or cases that it applied to. */
export function scoresOf(items: readonly Pick<RunReport, "scores">[], name: string): number[] {
  return items.map(({ scores }) => scores[name]).filter((score) => typeof score === "number");
}

function failuresOf(caseName: string, outcomes: readonly Outcome[]): FailureReport[] {
  return outcomes.flatMap(({ run: { error }, scored }, run) => {
    if (error !== undefined) return [{ case: caseName, run, message: error }];
    return scored
      .filter(({ failed }) => failed)
      .map(({ name, reason = "" }) => ({ case: caseName, run, scorer: name, message: reason }));
  });
}
