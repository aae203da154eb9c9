// The words and numbers that the table and the HTML page share.
import type { Usage } from "../../core/index.ts";
import type { Change, Comparison, ScoreComparison } from "../compare.ts";
import { count } from "../text.ts";
import type { CaseReport, Estimate, FailureReport, Report } from "../types.ts";

export const NO_SCORE = "–";

export function formatScore(score: number | null | undefined): string {
  if (typeof score !== "number") return NO_SCORE;
  // A near miss must not read as a full score.
  return (score < 1 ? Math.min(score, 0.99) : score).toFixed(2);
}

/** With its sign, and with a further digit where two would show a real difference as none. */
export function formatDifference(difference: number): string {
  const size = Math.abs(difference);
  if (size === 0) return "0.00";
  return `${difference < 0 ? "-" : "+"}${size.toFixed(size < 0.005 ? 3 : 2)}`;
}

export function formatInterval({ low, high }: Estimate, format: (value: number) => string = formatScore): string {
  return `${format(low)} to ${format(high)}`;
}

export function formatVerdict({ verdict }: ScoreComparison): string {
  return verdict === "noise" ? "within noise" : verdict;
}

export function formatChange({ before, after }: Change): string {
  return `${formatScore(before)} → ${formatScore(after)}`;
}

/** One row for each case that changed, the largest fall first, with a place for each scorer. */
export function changesByCase({ scores, changed }: Comparison): [name: string, changes: (Change | undefined)[]][] {
  const byCase = new Map<string, Change[]>();
  for (const change of changed) byCase.set(change.case, [...(byCase.get(change.case) ?? []), change]);
  return [...byCase].map(([name, changes]) => [
    name,
    Object.keys(scores).map((scorer) => changes.find((change) => change.scorer === scorer)),
  ]);
}

export function formatUsage({ input, output, cost }: Usage): string {
  const tokens = count(input + output, "token");
  return cost === undefined ? tokens : `${tokens}, cost ${Number(cost.toPrecision(3))}`;
}

export function summaryOf({ cases, failures, usage, scorerUsage }: Report): string {
  const runs = cases.reduce((sum, each) => sum + each.runs.length, 0);
  const counts = [count(cases.length, "case"), count(runs, "run"), count(failures.length, "failure")].join(", ");
  return `${counts}. Agent: ${formatUsage(usage)}.${scorerUsage ? ` Judges: ${formatUsage(scorerUsage)}.` : ""}`;
}

/** As in `run 2, scorer "tone"`. The run is named only where there are several. */
export function placeOf({ run, scorer }: FailureReport, { cases }: Report): string {
  const repeated = (cases[0]?.runs.length ?? 0) > 1;
  return [repeated && `run ${run + 1}`, scorer !== undefined && `scorer "${scorer}"`].filter(Boolean).join(", ");
}

export function worstFirst(cases: readonly CaseReport[]): CaseReport[] {
  return cases
    .map((each) => ({ each, shortfall: shortfallOf(each) }))
    .sort((a, b) => b.shortfall - a.shortfall)
    .map(({ each }) => each);
}

/** How far a case is from full scores. It is 0 only if all is well. */
export function shortfallOf({ scores, runs }: CaseReport): number {
  const failed = runs.filter(({ error }) => error !== undefined).length / runs.length;
  return Object.values(scores).reduce<number>((sum, score) => sum + Math.max(0, 1 - (score ?? 1)), failed);
}
