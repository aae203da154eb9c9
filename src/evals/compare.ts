import { AgentError } from "../core/index.ts";
import { assertValid, type Rule } from "../extension/index.ts";
import { estimateDifference, meanOf } from "./statistics.ts";
import { count, isRecord } from "./text.ts";
import type { CaseReport, Estimate, Report } from "./types.ts";

/** One scorer's two means, over the cases that it scored in both reports. */
export interface ScoreComparison {
  readonly before: number;
  readonly after: number;
  /** `after` less `before`, with its 95% interval. */
  readonly difference: Estimate;
  /** `noise` if the interval holds 0: these cases cannot tell the two apart. */
  readonly verdict: "better" | "worse" | "noise";
  /** How many cases were compared. */
  readonly cases: number;
}

/** A case whose score is not what it was. */
export interface Change {
  readonly case: string;
  readonly scorer: string;
  readonly before: number;
  readonly after: number;
}

/** What `compare` found. It is plain JSON. */
export interface Comparison<Name extends string = string> {
  readonly scores: Readonly<Record<Name, ScoreComparison>>;
  /** The scorers that rose by more than noise. */
  readonly better: readonly Name[];
  /** The scorers that fell by more than noise. */
  readonly worse: readonly Name[];
  /** The largest fall first. */
  readonly changed: readonly Change[];
  /** The cases that were left out: those that only one report has, and those that were edited in between. */
  readonly unpaired: Readonly<Record<"onlyBefore" | "onlyAfter" | "edited", readonly string[]>>;
  /** In words, each thing that makes the comparison less than whole. Empty if there is none. */
  readonly warnings: readonly string[];
}

type Pair = readonly [before: CaseReport, after: CaseReport];

/** A smaller difference is rounding, as when the same runs are summed in another order. */
const ROUNDING = 1e-12;
const NAMES_IN_A_WARNING = 5;

export const aReport: Rule = [
  "a report from evaluate(). If it was saved as text, JSON.parse it first",
  (value) =>
    isRecord(value) &&
    isRecord(value.scores) &&
    isRecord(value.usage) &&
    Array.isArray(value.failures) &&
    Array.isArray(value.cases) &&
    value.cases.every((each) => typeof each?.hash === "string" && isRecord(each.scores) && Array.isArray(each.runs)),
];

/**
 * Compares two reports case by case, and says for each scorer whether the difference is more than noise. Cases that
 * are not in both are left out, and named in `warnings`.
 *
 * @example
 * const { worse, changed } = compare(JSON.parse(savedBaseline), await evaluate(assistant, cases, { scorers }));
 * expect(worse).toEqual([]);
 */
export function compare<Name extends string>(before: Report, after: Report<Name>): Comparison<Name>;
export function compare(before: Report, after: Report): Comparison {
  assertValid("The first argument of compare()", before, aReport);
  assertValid("The second argument of compare()", after, aReport);
  const { pairs, unpaired } = pairCases(before.cases, after.cases);
  if (pairs.length === 0) {
    throw new AgentError(
      "config",
      "These reports are on different cases: they have none in common. Evaluate both agents on the same cases.",
    );
  }
  const byScorer = Object.keys(after.scores)
    .map((scorer) => ({ scorer, changes: scorePairs(pairs, scorer) }))
    .filter(({ changes }) => changes.length > 0);
  const scores = byScorer.map(({ scorer, changes }) => [scorer, compareScores(changes)] as const);
  const withVerdict = (wanted: string) => scores.filter(([, { verdict }]) => verdict === wanted).map(([name]) => name);
  return {
    scores: Object.fromEntries(scores),
    better: withVerdict("better"),
    worse: withVerdict("worse"),
    changed: byScorer
      .flatMap(({ changes }) => changes.filter((change) => differenceOf(change) !== 0))
      .sort((a, b) => differenceOf(a) - differenceOf(b)),
    unpaired,
    warnings: warningsFor(
      before,
      after,
      unpaired,
      byScorer.map(({ scorer }) => scorer),
    ),
  };
}

/** By content, so a case may be moved or renamed. Among cases with the same content, the name decides first. */
export function pairCases(
  before: readonly CaseReport[],
  after: readonly CaseReport[],
): { pairs: Pair[]; unpaired: Comparison["unpaired"] } {
  const partners = new Map<CaseReport, CaseReport>();
  const left = new Set(before);
  for (const keyOf of [({ hash, name }: CaseReport) => `${hash} ${name}`, ({ hash }: CaseReport) => hash]) {
    const candidates = new Map<string, CaseReport[]>();
    for (const each of left) candidates.set(keyOf(each), [...(candidates.get(keyOf(each)) ?? []), each]);
    for (const each of after) {
      const partner = partners.has(each) ? undefined : candidates.get(keyOf(each))?.shift();
      if (!partner) continue;
      partners.set(each, partner);
      left.delete(partner);
    }
  }
  const namesBefore = new Set([...left].map(({ name }) => name));
  const namesAfter = new Set(after.filter((each) => !partners.has(each)).map(({ name }) => name));
  return {
    pairs: after.filter((each) => partners.has(each)).map((each) => [partners.get(each) as CaseReport, each]),
    unpaired: {
      onlyBefore: [...namesBefore].filter((name) => !namesAfter.has(name)),
      onlyAfter: [...namesAfter].filter((name) => !namesBefore.has(name)),
      edited: [...namesAfter].filter((name) => namesBefore.has(name)),
    },
  };
}

function scorePairs(pairs: readonly Pair[], scorer: string): Change[] {
  return pairs.flatMap(([earlier, later]) => {
    const [before, after] = [earlier.scores[scorer], later.scores[scorer]];
    return typeof before === "number" && typeof after === "number" ? [{ case: later.name, scorer, before, after }] : [];
  });
}

function differenceOf({ before, after }: Change): number {
  return Math.abs(after - before) < ROUNDING ? 0 : after - before;
}

function compareScores(changes: readonly Change[]): ScoreComparison {
  const difference = estimateDifference(changes.map(differenceOf));
  return {
    before: meanOf(changes.map(({ before }) => before)),
    after: meanOf(changes.map(({ after }) => after)),
    difference,
    verdict: difference.low > 0 ? "better" : difference.high < 0 ? "worse" : "noise",
    cases: changes.length,
  };
}

function warningsFor(before: Report, after: Report, unpaired: Comparison["unpaired"], compared: string[]): string[] {
  const leftOut = (names: readonly string[], why: string): string[] =>
    names.length === 0 ? [] : [`The cases differ. Left out, ${why}: ${listOf(names)}.`];
  const failed = ({ failures }: Report, which: string): string[] =>
    failures.length === 0 ? [] : [`The report ${which} has ${count(failures.length, "failure")}, scored as 0.`];
  const skipped = Object.keys({ ...before.scores, ...after.scores }).filter((name) => !compared.includes(name));
  return [
    ...leftOut(unpaired.onlyBefore, "as only the report before has them"),
    ...leftOut(unpaired.onlyAfter, "as only the report after has them"),
    ...leftOut(unpaired.edited, "as they were edited in between"),
    ...skipped.map((name) => `The scorer "${name}" is left out: it scored no case in both reports.`),
    ...failed(before, "before"),
    ...failed(after, "after"),
  ];
}

function listOf(names: readonly string[]): string {
  const shown = names.slice(0, NAMES_IN_A_WARNING).map((name) => `"${name}"`);
  const more = names.length - shown.length;
  return shown.join(", ") + (more > 0 ? ` and ${more} more` : "");
}
