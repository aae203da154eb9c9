import { assertValid, checkOptions, rules } from "../../extension/index.ts";
import { aReport, type Change, type Comparison, compare, pairCases } from "../compare.ts";
import { scoresOf } from "../outcomes.ts";
import { asText } from "../text.ts";
import type { CaseReport, Estimate, Report, RunReport, TranscriptLine } from "../types.ts";
import {
  changesByCase,
  formatChange,
  formatDifference,
  formatInterval,
  formatScore,
  formatUsage,
  formatVerdict,
  NO_SCORE,
  placeOf,
  summaryOf,
  worstFirst,
} from "./format.ts";
import { html, Markup } from "./markup.ts";
import { styles } from "./styles.ts";

interface HtmlOptions {
  /** Default: "Evaluation". */
  readonly title?: string;
  /** An earlier report. The page then has the comparison, and each changed case's earlier runs. */
  readonly baseline?: Report;
}

/** Gives a case's name as a link to its section. */
type LinkToCase = (name: string) => Markup;

/**
 * A report as one HTML page, with every conversation and each scorer's reasons. It has no script and loads nothing.
 *
 * @example
 * await writeFile("report.html", toHtml(report, { title: "Support agent", baseline }));
 */
export function toHtml(report: Report, options: HtmlOptions = {}): string {
  assertValid("The first argument of toHtml()", report, aReport);
  checkOptions("the options of toHtml()", options, { title: rules.string, baseline: aReport });
  const { title = "Evaluation", baseline } = options;
  const comparison = baseline && compare(baseline, report);
  const changed = new Set(comparison?.changed.map((change) => change.case));
  const { pairs } = pairCases(baseline?.cases ?? [], report.cases);
  const earlier = new Map(pairs.filter(([, { name }]) => changed.has(name)).map(([before, after]) => [after, before]));
  const ids = new Map(report.cases.map(({ name }, index) => [name, `case-${index + 1}`]));
  const link: LinkToCase = (name) => html`<a href="#${ids.get(name)}">${name}</a>`;
  return html`<!doctype html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta http-equiv="content-security-policy" content="default-src 'none'; style-src 'unsafe-inline'">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>${title}</title>
<style>${new Markup(styles)}</style>
</head>
<body>
<main>
<h1>${title}</h1>
<p class="muted">${summaryOf(report)}</p>
${scoresSection(report)}
${comparison && [comparisonSection(comparison), changesSection(comparison, link)]}
${failuresSection(report, link)}
<h2>Cases, lowest scores first</h2>
${worstFirst(report.cases).map((each) => caseSection(each, ids.get(each.name), earlier.get(each)))}
</main>
</body>
</html>
`.source;
}

/** The first cell of each row is its heading. It can take the focus, so that a keyboard can scroll a wide one. */
function table(label: string, headings: readonly string[], rows: readonly (readonly (Markup | string)[])[]): Markup {
  const body = rows.map(
    ([first, ...cells]) => html`<tr><th scope="row">${first}</th>${cells.map((cell) => html`<td>${cell}</td>`)}</tr>\n`,
  );
  return html`<section class="table" tabindex="0" aria-label="${label}"><table>
<thead><tr>${headings.map((heading) => html`<th scope="col">${heading}</th>`)}</tr></thead>
<tbody>${body}</tbody></table></section>`;
}

/** An interval in figures and as a bar, on a scale from `from` to `to`. */
function interval(estimate: Estimate, figures: string, from: number, to: number): Markup {
  const x = (value: number): string => `${((100 * (value - from)) / (to - from)).toFixed(1)}%`;
  return html`<div class="estimate"><span class="number">${figures}</span><svg class="chart" aria-hidden="true">
<line class="axis" x1="0" x2="100%" y1="50%" y2="50%"/>
${from < 0 && html`<line class="zero" x1="${x(0)}" x2="${x(0)}" y1="0" y2="100%"/>`}
<line class="interval" x1="${x(estimate.low)}" x2="${x(estimate.high)}" y1="50%" y2="50%"/>
<circle cx="${x(estimate.mean)}" cy="50%" r="5"/></svg></div>`;
}

function scoresSection({ scores, cases }: Report): Markup | false {
  const rows = Object.entries(scores).map(([name, estimate]) => {
    const scored = scoresOf(cases, name).length;
    if (scored === 0) return [name, NO_SCORE, NO_SCORE, "0"];
    const range = interval(estimate, formatInterval(estimate), 0, Math.max(1, estimate.high));
    return [name, formatScore(estimate.mean), range, String(scored)];
  });
  return rows.length > 0 && html`<h2>Scores</h2>${table("Scores", ["Scorer", "Mean", "95% interval", "Cases"], rows)}`;
}

function comparisonSection({ scores, warnings }: Comparison): Markup {
  const tones = { better: "good", worse: "bad", noise: "" };
  const rows = Object.entries(scores).map(([name, each]) => {
    const { difference } = each;
    const reach = Math.max(1, -difference.low, difference.high);
    return [
      name,
      formatScore(each.before),
      formatScore(each.after),
      formatDifference(difference.mean),
      interval(difference, formatInterval(difference, formatDifference), -reach, reach),
      html`<span class="badge number ${tones[each.verdict]}">${formatVerdict(each)}</span>`,
    ];
  });
  return html`<h2>Against the baseline</h2>
${warnings.map((warning) => html`<p class="note some">${warning}</p>`)}
${table("Comparison", ["Scorer", "Before", "After", "Change", "95% interval", "Verdict"], rows)}`;
}

function changesSection(comparison: Comparison, link: LinkToCase): Markup {
  const cell = (change: Change): Markup =>
    html`<span class="badge number ${change.after > change.before ? "good" : "bad"}">${formatChange(change)}</span>`;
  const rows = changesByCase(comparison).map(([name, row]) => [
    link(name),
    ...row.map((change) => (change ? cell(change) : "")),
  ]);
  const headings = ["Case", ...Object.keys(comparison.scores)];
  return html`<h2>Changed cases</h2>${rows.length === 0 ? html`<p>None.</p>` : table("Changed cases", headings, rows)}`;
}

function failuresSection(report: Report, link: LinkToCase): Markup | false {
  const rows = report.failures.map((failure) => [
    link(failure.case),
    placeOf(failure, report) || "run",
    failure.message,
  ]);
  return (
    rows.length > 0 && html`<h2>Failures, each scored as 0</h2>${table("Failures", ["Case", "Where", "Error"], rows)}`
  );
}

function badge(score: number | null, label?: string): Markup {
  const tone = score === null ? "" : score >= 1 ? "good" : score > 0 ? "some" : "bad";
  return html`<span class="badge ${tone}">${label !== undefined && `${label} `}${formatScore(score)}</span> `;
}

/** The id is on the content, since a link to that opens the `details` around it. */
function caseSection({ name, scores, expected, runs }: CaseReport, id?: string, earlier?: CaseReport): Markup {
  const failed = runs.some(({ error }) => error !== undefined);
  const numbered = (label: string, all: readonly RunReport[]): Markup[] =>
    all.map((run, index) => runSection(all.length > 1 ? `${label} ${index + 1}` : label, run));
  return html`<details>
<summary>${name} <span class="badges">${failed && html`<span class="badge bad">failed</span> `}${Object.entries(
    scores,
  ).map(([scorer, score]) => badge(score, scorer))}</span></summary>
<div class="case" id="${id}">
${expected !== undefined && html`<dl><dt>expected</dt><dd>${asText(expected)}</dd></dl>`}
${numbered("Run", runs)}
${earlier && numbered("Baseline run", earlier.runs)}
</div>
</details>
`;
}

function runSection(heading: string, { error, transcript, scores, reasons, usage }: RunReport): Markup {
  const said = new Map(Object.entries(reasons));
  const scored = Object.entries(scores).map(
    ([name, score]) => html`<dt>${name}</dt><dd>${badge(score)}${said.get(name)}</dd>`,
  );
  return html`<h3>${heading} <span class="badge">${formatUsage(usage)}</span></h3>
${transcript.length > 0 && html`<dl>${transcript.map(transcriptLine)}</dl>`}
${error !== undefined && html`<p class="note bad">${error}</p>`}
${error === undefined && scored.length > 0 && html`<dl class="scores">${scored}</dl>`}`;
}

function transcriptLine(line: TranscriptLine): Markup {
  if (line.role !== "tool") return html`<dt>${line.role}</dt><dd>${line.text}</dd>`;
  const status = html`<span class="badge ${line.status !== "ok" && "some"}">${line.status}</span>`;
  return html`<dt>tool</dt><dd><code>${line.name}(${asText(line.input)})</code> ${status}\n${line.text}</dd>`;
}
