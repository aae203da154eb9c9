import { objectLogs } from "isolane/cloudflare";
import { inspector } from "isolane/inspector";
import { query } from "./database.ts";
import { staffDoorFor } from "./door.ts";
import type { Env } from "./env.ts";

/** Durable Objects cannot be listed, so their ids come from D1. */
async function listIds(env: Env, { prefix = "", after = "", limit = 100 } = {}): Promise<string[]> {
  const sql = `SELECT id FROM conversations WHERE id > ?1 AND id >= ?2 AND instr(id, ?2) = 1
    UNION SELECT id FROM jobs WHERE id > ?1 AND id >= ?2 AND instr(id, ?2) = 1 ORDER BY id LIMIT ?3`;
  return (await query<{ id: string }>(env, sql, after, prefix, limit)).map(({ id }) => id);
}

/** Shows staff what every conversation and job did. Anyone else is sent to the staff page, which asks for the secret. */
export const inspect = inspector({
  authorize: async (request, { env }: { env: Env }) =>
    (await staffDoorFor(request, env)) === "open" ||
    new Response(null, { status: 303, headers: { location: "/staff" } }),
  store: (env: Env) => objectLogs([env.CONVERSATION, env.GUIDE], { list: (page) => listIds(env, page) }),
});
