import { assertValid } from "../../extension/index.ts";
import { aReport, type Comparison } from "../compare.ts";
import { scoresOf } from "../outcomes.ts";
import { isRecord, shorten } from "../text.ts";
import type { Report } from "../types.ts";
import {
  changesByCase,
  formatChange,
  formatDifference,
  formatInterval,
  formatScore,
  formatVerdict,
  NO_SCORE,
  placeOf,
  shortfallOf,
  summaryOf,
  worstFirst,
} from "./format.ts";

type Row = readonly string[];

const MAX_ROWS = 10;
const MAX_CELL_CHARS = 48;
const MAX_LINE_CHARS = 240;

/**
 * A report or a comparison as plain text, for a terminal or a CI log. Long lists are cut at ten lines.
 *
 * @example
 * console.log(toTable(report));
 * console.log(toTable(compare(baseline, report)));
 */
export function toTable(given: Report | Comparison): string {
  const sections = isComparison(given) ? comparisonSections(given) : reportSections(given);
  return sections
    .filter((lines) => lines.length > 0)
    .map((lines) => lines.join("\n"))
    .join("\n\n");
}

function isComparison(given: unknown): given is Comparison {
  return isRecord(given) && Array.isArray(given.changed);
}

function reportSections(report: Report): string[][] {
  assertValid("The argument of toTable()", report, aReport);
  const names = Object.keys(report.scores);
  const scores = Object.entries(report.scores).map(([name, estimate]): Row => {
    const cases = scoresOf(report.cases, name).length;
    if (cases === 0) return [name, NO_SCORE, NO_SCORE, "0"];
    return [name, formatScore(estimate.mean), formatInterval(estimate), String(cases)];
  });
  const lowest = worstFirst(report.cases.filter((each) => shortfallOf(each) > 0)).map(
    (each): Row => [each.name, ...names.map((name) => formatScore(each.scores[name]))],
  );
  const failures = report.failures.map((failure) => {
    const place = placeOf(failure, report);
    return shorten(`${failure.case}${place && ` (${place})`}: ${failure.message}`, MAX_LINE_CHARS);
  });
  return [
    columns(["Scorer", "Mean", "95% interval", "Cases"], scores),
    cutShort(columns(["Lowest cases", ...names], lowest)),
    failures.length === 0 ? [] : cutShort(["Failures, each scored as 0", ...failures]),
    [summaryOf(report)],
  ];
}

function comparisonSections(comparison: Comparison): string[][] {
  const { scores, warnings } = comparison;
  const rows = Object.entries(scores).map(
    ([name, each]): Row => [
      name,
      formatScore(each.before),
      formatScore(each.after),
      formatDifference(each.difference.mean),
      formatInterval(each.difference, formatDifference),
      String(each.cases),
      formatVerdict(each),
    ],
  );
  const changes = changesByCase(comparison).map(
    ([name, row]): Row => [name, ...row.map((change) => (change ? formatChange(change) : ""))],
  );
  return [
    columns(["Scorer", "Before", "After", "Change", "95% interval", "Cases", "Verdict"], rows),
    changes.length === 0 ? ["No case changed."] : cutShort(columns(["Changed cases", ...Object.keys(scores)], changes)),
    warnings.map((warning) => shorten(warning, 2 * MAX_LINE_CHARS)),
  ];
}

/** The heading and the rows as aligned lines, or nothing if there are no rows. */
function columns(heading: Row, rows: readonly Row[]): string[] {
  if (rows.length === 0) return [];
  const cells = [heading, ...rows].map((row) => row.map((cell) => shorten(cell, MAX_CELL_CHARS)));
  const widths = heading.map((_, at) => cells.reduce((widest, row) => Math.max(widest, row[at]?.length ?? 0), 0));
  return cells.map((row) =>
    row
      .map((cell, at) => cell.padEnd(widths[at] ?? 0))
      .join("  ")
      .trimEnd(),
  );
}

/** The first line is a heading. */
function cutShort(lines: string[]): string[] {
  const more = lines.length - 1 - MAX_ROWS;
  return more > 0 ? [...lines.slice(0, 1 + MAX_ROWS), `… and ${more} more`] : lines;
}
