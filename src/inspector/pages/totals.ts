import { count, duration, number } from "../format.ts";
import { type Html, html, link } from "../html.ts";
import { scan } from "../scan.ts";
import { type Spend, Totals } from "../totals.ts";
import type { Logs, Trace } from "../trace/read.ts";
import { lookUpPage } from "./list.ts";
import { cost, type Page, prefixForm } from "./parts.ts";

export async function totalsPage(logs: Logs, query: URLSearchParams, maxLogs: number): Promise<Page> {
  if (!logs.list) return lookUpPage();
  const [prefix, after] = [query.get("prefix") || undefined, query.get("after") || undefined];
  const totals = new Totals();
  let damaged = 0;
  const scanned = await scan(logs, { prefix, after, limit: maxLogs }, ({ turns, damage }) => {
    totals.add(turns);
    if (damage) damaged++;
    return true;
  });
  const next = scanned.next !== undefined && link({ view: "totals", prefix, after: scanned.next });
  const body = html`<h1>Totals</h1>
<div class="tools"><p class="lead">Of ${count(scanned.count, "log")}${after && html` after <code>${after}</code>`}.</p>
${prefixForm(prefix, { view: "totals" })}</div>
${next && html`<p class="callout wait">The store has more logs, and they are not counted here. <a rel="next" href="${next}">Add up the next ones</a>, narrow the ids, or raise <code>maxLogs</code>.</p>`}
${damaged > 0 && html`<p class="callout bad">${count(damaged, "log")} could be read only in part, or not at all.</p>`}
${tables(totals)}`;
  return { title: "Totals", section: "totals", body };
}

export function logTotalsPage({ id, turns, damage }: Trace): Page {
  const totals = new Totals();
  totals.add(turns);
  const body = html`<h1>Totals</h1><p class="lead">Of <a class="id" href="${link({ id })}">${id}</a>.</p>
${damage && html`<p class="callout bad">${damage.reason}</p>`}${tables(totals)}`;
  return { title: `Totals of ${id}`, section: "totals", body };
}

function tables({ days, tools }: Totals): Html {
  const size = ({ input, output }: Spend): number => input + output;
  const largest = [...days.values()].reduce((most, { spend }) => Math.max(most, size(spend)), 1);
  const byDay = [...days]
    .sort(([a], [b]) => (a < b ? 1 : -1))
    .map(([date, { turns, failures, spend }]) => {
      const width = ((100 * size(spend)) / largest).toFixed(1);
      const bar = html`<svg class="share" aria-hidden="true"><rect width="${width}%" height="100%" rx="2"/></svg>`;
      return [html`${date || "No date"}${bar}`, number(turns), number(failures), ...spendCells(spend)];
    });
  const byTool = [...tools]
    .filter(([, { calls, spend }]) => calls + size(spend) > 0)
    .sort(([, a], [, b]) => b.calls - a.calls)
    .map(([name, { calls, failures, denied, timed, totalMs, longestMs, spend }]) => {
      const times = [totalMs / timed, longestMs].map((ms) => (timed > 0 ? duration(ms) : ""));
      return [html`<code>${name}</code>`, ...[calls, failures, denied].map(number), ...times, ...spendCells(spend)];
    });
  const spent = ["Tokens in", "Tokens out", "Cost"];
  return html`${table("By day", ["Day (UTC)", "Turns and jobs", "Failed runs", ...spent], byDay)}
${table("By tool", ["Tool", "Calls", "Failed", "Denied", "Mean time", "Longest", ...spent], byTool)}
<p class="muted">A tool's tokens are those of the sub-agents that it ran, and are part of the day's. “≥” means that some tokens have no price.</p>`;
}

function spendCells(spend: Spend): string[] {
  return spend.input + spend.output > 0 ? [number(spend.input), number(spend.output), cost(spend)] : ["", "", ""];
}

function table(title: string, [first, ...others]: readonly string[], rows: readonly unknown[][]): Html {
  if (rows.length === 0) return html`<h2>${title}</h2><p class="card empty">Nothing yet.</p>`;
  const lines = rows.map(
    ([name, ...cells]) =>
      html`<tr><th scope="row">${name}</th>${cells.map((cell) => html`<td class="num">${cell || "–"}</td>`)}</tr>`,
  );
  return html`<h2>${title}</h2><div class="card scroll" tabindex="0" role="region" aria-label="${title}"><table>
<thead><tr><th>${first}</th>${others.map((name) => html`<th class="num">${name}</th>`)}</tr></thead><tbody>${lines}</tbody></table></div>`;
}
