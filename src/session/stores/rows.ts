import type { AgentError } from "../../core/error.ts";
import type { Entry } from "../../core/types/store.ts";
import { damagedLogError } from "./damage.ts";

/** Piece number `part`, out of `parts`, of the JSON text of the entry at position `seq`. */
export type Row = { readonly seq: number; readonly part: number; readonly parts: number; readonly data: string };

/** At most three bytes a unit, which stays under the 2 MB that Durable Objects and D1 allow a row. */
const maxUnits = 500_000;

export function toRows(texts: readonly string[], at: number): Row[] {
  return texts.flatMap((text, index) =>
    split(text).map((data, part, { length }) => ({ seq: at + index, part, parts: length, data })),
  );
}

function split(text: string): string[] {
  const pieces: string[] = [];
  for (let start = 0; start < text.length; ) {
    let end = start + maxUnits;
    // Half a surrogate pair has no form in UTF-8.
    if ((text.codePointAt(end - 1) ?? 0) > 0xffff) end--;
    pieces.push(text.slice(start, end));
    start = end;
  }
  return pieces;
}

/** Rejoins the ordered rows from position `from` on, of a log that should hold `count` entries. */
export function toEntries(id: string, from: number, count: number, rows: readonly Row[]): Entry[] {
  const entries: Entry[] = [];
  let next = 0;
  for (let seq = from; seq < count; seq++) {
    const parts = rows[next]?.parts ?? 1;
    let text = "";
    for (let part = 0; part < parts; part++) {
      const row = rows[next++];
      if (row?.seq !== seq || row.part !== part) throw damaged(id, seq, "all or part of it is missing", entries);
      text += row.data;
    }
    const entry = parse(text);
    if (!entry) throw damaged(id, seq, "it is not a JSON object", entries);
    entries.push(entry);
  }
  const extra = rows[next];
  if (extra) throw damaged(id, extra.seq, "it has a row that no append accounts for", entries);
  return entries;
}

/** The `id` of the one entry whose rows these are. */
export function idOfEntry(rows: readonly Row[]): unknown {
  return parse(rows.map((row) => row.data).join(""))?.id;
}

function parse(text: string): Entry | undefined {
  try {
    return /^\s*\{/.test(text) ? JSON.parse(text) : undefined;
  } catch {
    // The parser's own message would quote the conversation.
    return undefined;
  }
}

function damaged(id: string, seq: number, reason: string, before: readonly Entry[]): AgentError {
  return damagedLogError(
    `Entry ${seq} of session ${JSON.stringify(id)} is damaged: ${reason}. Restore it from a backup, or delete the session.`,
    before,
  );
}
