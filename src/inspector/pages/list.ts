import { clip, count, number, timeOf } from "../format.ts";
import { type Html, html, link } from "../html.ts";
import { scan } from "../scan.ts";
import { spendOfTurns } from "../totals.ts";
import type { Logs, Trace } from "../trace/read.ts";
import { badge, cost, type Filter, filterOf, filterTabs, oneFieldForm, type Page, prefixForm } from "./parts.ts";

const LOGS_PER_PAGE = 25;

export async function listPage(logs: Logs, query: URLSearchParams, maxLogs: number): Promise<Page> {
  if (!logs.list) return lookUpPage();
  const show = filterOf(query);
  const [prefix, after] = [query.get("prefix") || undefined, query.get("after") || undefined];
  const rows: Html[] = [];
  const maxVisits = show ? maxLogs : LOGS_PER_PAGE;
  const scanned = await scan(logs, { prefix, after, limit: maxLogs, maxVisits }, (trace) => {
    if (matches(trace, show)) rows.push(row(trace));
    return rows.length < LOGS_PER_PAGE;
  });
  const body = html`<h1>Conversations and jobs</h1>
<div class="tools">${filterTabs(show, { prefix })}${prefixForm(prefix, { show })}</div>
${rows.length > 0 ? table(rows) : html`<p class="card empty">${show || prefix || after || scanned.count > 0 ? "None matches." : "The store has no logs yet."}</p>`}
<nav class="pager" aria-label="Pages">
${after && html`<a href="${link({ show, prefix })}">First page</a>`}
<span>${show && `${number(rows.length)} of the ${count(scanned.count, "log")} read for this page`}</span>
${scanned.next !== undefined && html`<a rel="next" href="${link({ show, prefix, after: scanned.next })}">Next page</a>`}
</nav>`;
  return { title: "Conversations and jobs", section: "logs", body };
}

export function lookUpPage(): Page {
  const body = html`<h1>Open a conversation or a job</h1>
<p class="lead">This store has no <code>list</code>, so there is no list and there are no totals across logs.</p>
${oneFieldForm(html`<input name="id" required aria-label="Id" placeholder="Id">`, "Open", {})}`;
  return { title: "Open a log", section: "logs", body };
}

function matches({ failures, damage, waits }: Trace, show: Filter): boolean {
  if (show === "failed") return failures.length > 0 || damage !== undefined;
  return show === undefined || waits.length > 0;
}

function table(rows: readonly Html[]): Html {
  return html`<div class="card"><table class="logs"><thead><tr><th>Log</th><th>Status</th><th>What failed, and what waits</th>
<th class="num">Size</th><th class="num">Cost</th><th class="num">Last entry</th></tr></thead><tbody>${rows}</tbody></table></div>`;
}

function row(trace: Trace): Html {
  const { id, kind, title, status, damage, waits, failures, turns, updatedAt } = trace;
  const latest = failures.findLast(({ error }) => error) ?? failures.at(-1);
  const failure = latest && (latest.error ?? `${latest.name}: ${latest.status}`);
  const steps = turns[0]?.spans.filter((span) => span.kind !== "event").length ?? 0;
  return html`<tr><td><a class="id" href="${link({ id })}">${id}</a>
<div class="muted">${kind === "job" && html`<span class="kind step">job</span> `}<bdi>${clip(title, 70)}</bdi></div></td>
<td>${badge(damage ? "damaged" : status)}</td>
<td>${damage && html`<div class="bad">${clip(damage.reason, 120)}</div>`}
${failure !== undefined && html`<div class="bad">${count(failures.length, "failure")} · <bdi>${clip(failure, 100)}</bdi></div>`}
${waits.length > 0 && html`<div class="wait">Waits for <bdi>${clip(waits.join("; "), 120)}</bdi></div>`}</td>
<td class="num">${kind === "job" ? count(steps, "step") : count(turns.length, "turn")}</td>
<td class="num">${cost(spendOfTurns(turns))}</td>
<td class="num muted">${updatedAt !== undefined && timeOf(updatedAt)}</td></tr>`;
}
