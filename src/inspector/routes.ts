import { messageOf } from "../core/error.ts";
import { isFromWorkspace } from "../session/log/entries.ts";
import { maxIdLength } from "../session/stores/arguments.ts";
import { caseOf } from "./case.ts";
import { asText, clip, count } from "./format.ts";
import { html, link } from "./html.ts";
import { listPage } from "./pages/list.ts";
import { conversationPage, turnPage } from "./pages/log.ts";
import { problemPage, type Reply } from "./pages/parts.ts";
import { logTotalsPage, totalsPage } from "./pages/totals.ts";
import { type Logs, readLog, type Trace, traceOf } from "./trace/read.ts";

export const DEFAULT_MAX_LOGS = 400;
const MAX_ENTRY_CHARS = 1_000_000;

/** What an address shows. It never rejects: a failure is a page too. */
export async function route(logs: Logs, query: URLSearchParams, maxLogs: number): Promise<Reply> {
  const id = query.get("id");
  try {
    if (!id) return await (query.get("view") === "totals" ? totalsPage : listPage)(logs, query, maxLogs);
    if (id.length > maxIdLength) return problemPage(400, "No such id", `An id has at most ${maxIdLength} characters.`);
    const log = await readLog(logs, id);
    if (isFromWorkspace(log.entries[0])) {
      return problemPage(
        404,
        "Not a conversation or job",
        `${JSON.stringify(id)} is a workspace of documents or notes.`,
      );
    }
    return routeInLog(traceOf(log), query);
  } catch (error) {
    return problemPage(500, "This could not be shown", messageOf(error));
  }
}

function routeInLog(trace: Trace, query: URLSearchParams): Reply {
  const { id, entries, damage, turns, kind } = trace;
  if (entries.length === 0 && !damage) {
    return problemPage(404, "No such log", `The store has no conversation or job with the id ${JSON.stringify(id)}.`);
  }
  if (query.get("view") === "totals") return logTotalsPage(trace);
  if (query.has("entry")) return entryPage(trace, Number(query.get("entry")));
  const number = query.get("case") ?? query.get("turn") ?? (kind === "job" ? 1 : undefined);
  if (number === undefined) return conversationPage(trace, query);
  const turn = turns[Number(number) - 1];
  if (!turn) return problemPage(404, "No such turn", `This log has ${count(turns.length, "turn")}.`);
  if (!query.has("case")) return turnPage(trace, turn, Math.max(Math.trunc(Number(query.get("row"))) || 0, 0));
  const json = caseOf(trace, turn);
  if (!json) return problemPage(404, "No case", "Only a turn of a conversation that has an input can be exported.");
  return { json, filename: `${id.replace(/[^\w-]+/g, "-").slice(0, 60)}-turn-${turn.number}.json` };
}

function entryPage({ id, entries }: Trace, position: number): Reply {
  if (!(position in entries))
    return problemPage(404, "No such entry", `This log has ${entries.length} of them, from 0.`);
  const step = (by: number, label: string) =>
    position + by in entries && html`<a href="${link({ id, entry: position + by })}">${label}</a>`;
  const body = html`<h1>Entry ${position}</h1><p class="lead">Of <a class="id" href="${link({ id })}">${id}</a>.</p>
<pre class="card">${clip(asText(entries[position], 2), MAX_ENTRY_CHARS)}</pre>
<nav class="pager" aria-label="Entries">${step(-1, "Previous entry")}<span></span>${step(1, "Next entry")}</nav>`;
  return { title: `${id}, entry ${position}`, section: "logs", body };
}
