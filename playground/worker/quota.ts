import type { Usage } from "isolane";
import { query } from "./database.ts";
import type { Env } from "./env.ts";
import { refusal } from "./errors.ts";
import { dailyTokensIn } from "./settings.ts";
import { ownerOf } from "./visitor.ts";

const today = (): string => new Date().toISOString().slice(0, 10);

export async function tokensLeft(env: Env, visitor: string): Promise<number> {
  const sql = "SELECT TOTAL(tokens) AS spent FROM usage WHERE visitor = ? AND day = ?";
  const [row] = await query<{ spent: number }>(env, sql, visitor, today());
  return Math.max(dailyTokensIn(env) - (row?.spent ?? 0), 0);
}

export async function assertTokensLeft(env: Env, visitor: string): Promise<void> {
  if ((await tokensLeft(env, visitor)) > 0) return;
  throw refusal(402, "allowance", "You have used today's allowance. It starts afresh at midnight UTC.");
}

/** The rows outlive their conversation, so that deleting one gives nothing back. */
async function charge(env: Env, id: string, { input, output, cost = 0 }: Usage): Promise<void> {
  const sql = `INSERT INTO usage VALUES (?, ?, ?, ?, ?)
    ON CONFLICT DO UPDATE SET tokens = tokens + excluded.tokens, cost = cost + excluded.cost`;
  await query(env, sql, ownerOf(id), today(), id, input + output, cost);
}

/** The allowance that a conversation's runs draw on. */
export function quotaFor(env: Env, id: string) {
  return { tokensLeft: () => tokensLeft(env, ownerOf(id)), charge: (usage: Usage) => charge(env, id, usage) };
}
