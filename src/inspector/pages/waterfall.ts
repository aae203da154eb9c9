import { type Axis, axisOf } from "../axis.ts";
import { asText, callerOf, clip, duration } from "../format.ts";
import { type Html, html } from "../html.ts";
import { spendOf, usagesOf } from "../totals.ts";
import { hasFailed, isOpen, isOverdue, type Question, type Row, type Span } from "../trace/spans.ts";
import { detailsOf, previewOf } from "./details.ts";
import { badge, cost, tokens } from "./parts.ts";

const DEEPEST_INDENT = 6;
/** In percent of the axis, so that something that took no time can still be seen. */
const THINNEST_BAR = 0.8;
const MAX_GAPS_DRAWN = 12;

export function waterfall(id: string, rows: readonly Row[]): Html {
  const axis = axisOf(rows);
  return html`<div class="line scale muted"><span></span><span>${axis ? scaleOf(axis) : "No times were stored"}</span>
<span class="num">Time</span><span class="num">Tokens</span><span class="num">Cost</span></div>
${rows.map((row) => drawRow(id, row, axis))}`;
}

function scaleOf({ start, end, gaps }: Axis): string {
  const idle = gaps.reduce((sum, { from, to }) => sum + to - from, 0);
  return duration(end - start - idle) + (idle > 0 ? `, and ${duration(idle)} idle (not to scale)` : "");
}

function drawRow(id: string, { span, depth }: Row, axis: Axis | undefined): Html {
  const { kind, name, status, hidden, note, error, questions = [] } = span;
  const spend = spendOf(usagesOf(span));
  return html`<details class="row depth${Math.min(depth, DEEPEST_INDENT)} ${hidden === "rewound" && "rewound"}"><summary class="line">
<span class="name"><span class="kind ${kind}">${kind}</span><bdi class="label">${clip(asText(name), 200)}</bdi>${status !== "ok" && badge(status)}${badge(hidden)}<bdi class="preview">${previewOf(span)}</bdi></span>
<svg class="bar" aria-hidden="true">${axis && bars(span, axis)}</svg>
<span class="num">${timeTaken(span)}</span><span class="num">${tokens(spend)}</span><span class="num">${cost(spend)}</span>
${note && html`<span class="note">${clip(asText(note), 300)}</span>`}
${error && html`<span class="note bad">${clip(asText(error), 300)}</span>`}
${questions.map(decision)}</summary>${detailsOf(id, span)}</details>`;
}

function timeTaken({ kind, start, end, message }: Span): string {
  if (kind === "input" || kind === "notice" || kind === "event") return "";
  const measured = message?.role === "tool" && kind !== "background" ? message.durationMs : undefined;
  if (typeof measured === "number") return duration(measured);
  return start === undefined || end === undefined || (end === start && (kind === "tool" || kind === "summary"))
    ? ""
    : duration(end - start);
}

function bars(span: Span, axis: Axis): Html {
  const rect = (style: string, from: number | undefined, to: number | undefined): Html | false => {
    if (from === undefined) return false;
    const x = Math.min(axis.position(from), 100 - THINNEST_BAR);
    const width = Math.max((to === undefined ? 100 : axis.position(to)) - x, THINNEST_BAR);
    const [y, height] = style === "gap" ? [0, 100] : style === "waited" || style === "run" ? [42, 16] : [25, 50];
    return html`<rect class="${style}" x="${x.toFixed(2)}%" width="${width.toFixed(2)}%" y="${y}%" height="${height}%" rx="2"/>`;
  };
  const { kind, start, end, workStart, questions = [] } = span;
  const onlyWaits = kind === "wait" || kind === "sleep" || (kind === "background" && workStart === undefined);
  const style = hasFailed(span) ? "failed" : onlyWaits ? "waited" : kind;
  return html`${axis.gaps.length <= MAX_GAPS_DRAWN && axis.gaps.map(({ from, to }) => rect("gap", from, to))}
${questions.map(({ askedAt, settledAt }) => rect("waited", askedAt, settledAt))}
${rect(style, kind === "background" ? (workStart ?? start) : start, end)}`;
}

/** Who approved what, in one line. */
function decision(question: Question): Html {
  const { pending, answer, answeredBy, askedAt, settledAt } = question;
  const tool = html`<code>${clip(asText(pending.call.name), 100)}</code>`;
  const what = pending.type === "approval" ? "approval" : "a result";
  if (isOpen(question)) return html`<span class="note wait">${tool} waits for ${what}.</span>`;
  if (!answer?.approved && isOverdue(pending, question.settled ? settledAt : Date.now())) {
    return html`<span class="note wait">${tool} was denied: nobody answered in time.</span>`;
  }
  if (!answer) return html`<span class="note">${tool} was closed with no answer.</span>`;
  const verb = answer.approved === undefined ? "given a result" : answer.approved ? "approved" : "denied";
  const words = [
    `was ${verb}${callerOf(answeredBy)}`,
    askedAt !== undefined && settledAt !== undefined && ` after ${duration(settledAt - askedAt)}`,
    answer.always && ", for every later call too",
    answer.input !== undefined && ", with another input",
    answer.reason ? `: ${clip(asText(answer.reason), 200)}` : ".",
  ];
  return html`<span class="note ${answer.approved === false ? "wait" : "good"}">${tool} ${words}</span>`;
}
