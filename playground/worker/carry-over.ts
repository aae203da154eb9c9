import { conversation } from "isolane/cloudflare";
import * as z from "zod";
import { readBody } from "./body.ts";
import { query } from "./database.ts";
import type { Env } from "./env.ts";
import { MAX_TITLE_LENGTH, unlist } from "./list.ts";
import { ownerOf } from "./visitor.ts";

/** One at a time, since a Worker may make only so many calls in a request. */
const entry = z.object({ id: z.string().max(200), title: z.string(), position: z.number().int().min(0) });

/** Lists a conversation that only the visitor's local storage knew of, below all that the server has heard of. */
export async function carryOver(request: Request, env: Env, visitor: string): Promise<Response> {
  const { id, title, position } = await readBody(request, entry);
  const stored = conversation(env.CONVERSATION, id);
  const exists = async () => (await stored.messages({ limit: 1 })).length > 0;
  if (ownerOf(id) !== visitor || !(await exists())) return Response.json({ listed: false });

  const approvals = JSON.stringify((await stored.pending()).filter(({ type }) => type === "approval"));
  const sql = "INSERT OR IGNORE INTO conversations VALUES (?, ?, ?, ?, 0, ?)";
  await query(env, sql, id, visitor, title.slice(0, MAX_TITLE_LENGTH), -position, approvals);
  // A deletion in the meantime found no row to remove.
  const listed = await exists();
  if (!listed) await unlist(env, id);
  return Response.json({ listed });
}
