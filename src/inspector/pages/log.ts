import { textOf } from "../../core/messages/read.ts";
import { inputsOf } from "../case.ts";
import { clip, count, number, timeOf } from "../format.ts";
import { type Html, html, link } from "../html.ts";
import { spendOfTurns } from "../totals.ts";
import type { Trace } from "../trace/read.ts";
import { hasFailed, isWaiting, rowsOf, type Turn } from "../trace/spans.ts";
import { badge, cost, type Filter, filterOf, filterTabs, oneFieldForm, type Page, stats, tokens } from "./parts.ts";
import { waterfall } from "./waterfall.ts";

const TURNS_PER_PAGE = 10;
/** Of a turn among others, and of one that has the page to itself. */
const ROWS_IN_LIST = 40;
const ROWS_PER_PAGE = 200;

/** A conversation's latest turns, or those before the turn `before`. */
export function conversationPage(trace: Trace, query: URLSearchParams): Page {
  const { id } = trace;
  const show = filterOf(query);
  const matching = trace.turns.filter((turn) => matches(turn, show));
  const before = Number(query.get("before") ?? Infinity);
  const end = matching.findLastIndex((turn) => !(turn.number >= before)) + 1;
  const shown = matching.slice(Math.max(end - TURNS_PER_PAGE, 0), end);
  const older = end > TURNS_PER_PAGE && link({ id, show, before: shown[0]?.number });
  const newer = end < matching.length && link({ id, show, before: matching[end + TURNS_PER_PAGE]?.number });
  const pager = (label: string): Html | false =>
    matching.length > shown.length &&
    html`<nav class="pager" aria-label="${label}">${older && html`<a rel="prev" href="${older}">Older turns</a>`}
<span>${number(shown.length)} of ${count(matching.length, "turn")}</span>${newer && html`<a rel="next" href="${newer}">Newer turns</a>`}</nav>`;
  const field = html`<input type="number" name="turn" min="1" max="${trace.turns.length}" required aria-label="Turn number" placeholder="Turn">`;
  const body = html`${heading(trace)}<div class="tools">${filterTabs(show, { id })}${oneFieldForm(field, "Go", { id })}</div>
${pager("Pages")}${shown.map((turn) => turnCard(trace, turn, 0, ROWS_IN_LIST))}
${shown.length === 0 && html`<p class="card empty">There is no turn to show.</p>`}${!newer && endOfLog(trace)}${pager("Pages, again")}`;
  return { title: id, section: "logs", body };
}

/** One turn, or a job, from the row `from` on. */
export function turnPage(trace: Trace, turn: Turn, from: number): Page {
  const { id, kind, turns } = trace;
  const step = (by: number, label: string): Html | undefined =>
    turns[turn.number - 1 + by] && html`<a href="${link({ id, turn: turn.number + by })}">${label}</a>`;
  const pager = html`<nav class="pager" aria-label="Turns">${step(-1, "Previous turn")}
<span><a href="${link({ id })}">All turns</a></span>${step(1, "Next turn")}</nav>`;
  const body = html`${heading(trace)}${kind !== "job" && pager}${turnCard(trace, turn, from, ROWS_PER_PAGE)}
${turn === turns.at(-1) && endOfLog(trace)}`;
  return { title: kind === "job" ? id : `${id}, turn ${turn.number}`, section: "logs", body };
}

function matches({ spans }: Turn, show: Filter): boolean {
  return !show || rowsOf(spans).some(({ span }) => (show === "failed" ? hasFailed(span) : isWaiting(span)));
}

function heading(trace: Trace): Html {
  const { id, kind, title, status, damage, waits, later, failures, turns, updatedAt } = trace;
  const spend = spendOfTurns(turns);
  const list = (items: readonly string[]): string => clip(items.join("; "), 600);
  return html`<p class="crumb">${kind === "job" ? html`Job <bdi>${clip(title, 100)}</bdi>` : "Conversation"}</p>
<div class="title"><h1 class="id">${id}</h1>${badge(damage ? "damaged" : status)}<a href="${link({ id, view: "totals" })}">Totals of this log</a></div>
${stats([
  kind === "job" ? ["Runs", number(trace.state.runs.size)] : ["Turns", number(turns.length)],
  ["Failures", number(failures.length)],
  ["Tokens", tokens(spend)],
  ["Cost", cost(spend)],
  ["Last entry", updatedAt === undefined ? "" : timeOf(updatedAt)],
])}
${damage && html`<p class="callout bad"><b>This log is shown only up to entry ${damage.entry}.</b> ${clip(damage.reason, 600)}</p>`}
${waits.length > 0 && html`<p class="callout wait"><b>Waits for</b> <bdi>${list(waits)}</bdi></p>`}
${later.length > 0 && html`<p class="callout"><b>Still to come:</b> <bdi>${list(later)}</bdi></p>`}`;
}

function endOfLog({ id, damage, entries }: Trace): Html | undefined {
  if (!damage) return undefined;
  const stored = damage.entry < entries.length && link({ id, entry: damage.entry });
  return html`<p class="callout bad">Reading stops here, at entry ${damage.entry}. ${stored && html`<a href="${stored}">See that entry</a>`}</p>`;
}

function turnCard({ id, kind }: Trace, turn: Turn, from: number, limit: number): Html {
  const rows = rowsOf(turn.spans);
  const shown = rows.slice(from, from + limit);
  const at = (row: number): string =>
    link({ id, turn: kind === "job" ? undefined : turn.number, row: row || undefined });
  const rest = rows.length - from - shown.length;
  const more = limit === ROWS_IN_LIST ? at(0) : at(from + limit);
  return html`<section class="card turn">${kind === "job" ? html`<header><h2>Steps</h2></header>` : turnHeader(id, turn)}
${from > 0 && html`<p class="more"><a href="${at(Math.max(from - limit, 0))}">${count(Math.min(from, rows.length), "earlier row")}</a></p>`}
${waterfall(id, shown)}${rest > 0 && html`<p class="more"><a href="${more}">${count(rest, "more row")}</a></p>`}</section>`;
}

function turnHeader(id: string, turn: Turn): Html {
  const input = inputsOf(turn).at(-1);
  const words = input?.kind === "notice" ? `Notice: ${input.name}` : textOf(input?.message);
  const spend = spendOfTurns([turn]);
  const facts = [turn.start !== undefined && timeOf(turn.start), tokens(spend), cost(spend)].filter(Boolean);
  return html`<header><h2><a href="${link({ id, turn: turn.number })}">Turn ${number(turn.number)}</a> <bdi>${clip(words, 140)}</bdi> ${badge(input?.hidden)}</h2>
<p class="muted">${facts.map((fact) => html`<span>${fact}</span>`)}
${input && html`<a href="${link({ id, case: turn.number })}">Export as a case</a>`}</p></header>`;
}
