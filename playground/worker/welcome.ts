import { type Door, doorFor, staffDoorFor } from "./door.ts";
import type { Env } from "./env.ts";
import { type Listed, listOf } from "./list.ts";
import { choicesIn } from "./models.ts";
import { tokensLeft } from "./quota.ts";
import { prefixOf, readCookie, setCookie } from "./visitor.ts";

/** All that the page shows around a conversation. It asks as it opens, and again from time to time. */
export interface Welcome {
  readonly prefix: string;
  readonly door: Door;
  readonly isStaff: boolean;
  readonly models: readonly { id: string; label: string }[];
  readonly conversations: readonly Listed[];
  /** Of today's allowance. Absent unless the door is open. */
  readonly tokensLeft?: number;
}

export async function welcome(request: Request, env: Env): Promise<Response> {
  const secret = readCookie(request, "visitor") ?? crypto.randomUUID();
  const prefix = await prefixOf(secret);
  const door = await doorFor(request, env);
  const isStaff = (await staffDoorFor(request, env)) === "open";
  const inside = door === "open" && {
    models: choicesIn(env),
    conversations: await listOf(env, prefix),
    tokensLeft: await tokensLeft(env, prefix),
  };
  const body: Welcome = { prefix, door, isStaff, models: [], conversations: [], ...inside };
  return Response.json(body, { headers: { "cache-control": "no-store", ...setCookie(request, "visitor", secret) } });
}
