// The list of conversations. Each Durable Object knows only its own, so each reports to one table in D1.
import { type Pending, textOf } from "isolane";
import { conversation } from "isolane/cloudflare";
import type { Change } from "isolane/server";
import { query } from "./database.ts";
import type { Env } from "./env.ts";
import { ownerOf } from "./visitor.ts";

export const MAX_TITLE_LENGTH = 80;
const MAX_LISTED = 500;

export interface Listed {
  readonly id: string;
  readonly title: string;
  readonly changedAt: number;
  readonly running: boolean;
  readonly approvals: readonly Pending[];
  /** Of all its requests, failed tries included. */
  readonly cost: number;
}

type Row = Omit<Listed, "running" | "approvals"> & { running: number; approvals: string };

async function select(env: Env, rest: string, ...params: string[]): Promise<Listed[]> {
  const sql = `SELECT id, title, changed_at AS changedAt, running, approvals,
    (SELECT TOTAL(cost) FROM usage WHERE usage.id = conversations.id) AS cost
    FROM conversations ${rest} LIMIT ${MAX_LISTED}`;
  const rows = await query<Row>(env, sql, ...params);
  return rows.map((row) => ({ ...row, running: row.running === 1, approvals: JSON.parse(row.approvals) }));
}

/** Newest first. */
export const listOf = (env: Env, visitor: string) => select(env, "WHERE visitor = ? ORDER BY changed_at DESC", visitor);

/** Every visitor's conversations in which an approval waits, oldest first. */
export const listWaiting = (env: Env) => select(env, "WHERE approvals != '[]' ORDER BY changed_at");

export async function unlist(env: Env, id: string): Promise<void> {
  await query(env, "DELETE FROM conversations WHERE id = ?", id);
}

/** The title that it has, or else the start of its first message. */
async function titleOf(env: Env, id: string): Promise<string> {
  const [row] = await query<{ title: string }>(env, "SELECT title FROM conversations WHERE id = ?", id);
  if (row?.title) return row.title;
  const [first] = await conversation(env.CONVERSATION, id).messages();
  const words = textOf(first).trim() || first?.content.find((part) => part.type === "file")?.name || "";
  return words.slice(0, MAX_TITLE_LENGTH).toWellFormed();
}

/** The `onChange` hook. It may hear of one state twice, so it writes the whole state each time. */
export async function keepList({ id, running, pending, deleted }: Change, { env }: { env: Env }): Promise<void> {
  if (deleted) return unlist(env, id);
  const approvals = JSON.stringify(pending.filter(({ type }) => type === "approval"));
  const sql = "INSERT OR REPLACE INTO conversations VALUES (?, ?, ?, ?, ?, ?)";
  await query(env, sql, id, ownerOf(id), await titleOf(env, id), Date.now(), Number(running), approvals);
}
