import { d1 } from "isolane/session";
import type { Env } from "./env.ts";

const SCHEMA = [
  `CREATE TABLE IF NOT EXISTS conversations (
    id TEXT PRIMARY KEY, visitor TEXT NOT NULL, title TEXT NOT NULL, changed_at INTEGER NOT NULL,
    running INTEGER NOT NULL DEFAULT 0, approvals TEXT NOT NULL DEFAULT '[]')`,
  "CREATE INDEX IF NOT EXISTS conversations_by_visitor ON conversations (visitor, changed_at)",
  "CREATE INDEX IF NOT EXISTS conversations_that_wait ON conversations (changed_at) WHERE approvals != '[]'",
  `CREATE TABLE IF NOT EXISTS usage (
    visitor TEXT NOT NULL, day TEXT NOT NULL, id TEXT NOT NULL, tokens INTEGER NOT NULL, cost REAL NOT NULL,
    PRIMARY KEY (visitor, day, id))`,
  "CREATE INDEX IF NOT EXISTS usage_by_id ON usage (id)",
  "CREATE TABLE IF NOT EXISTS jobs (id TEXT PRIMARY KEY)",
];

const hasSchema = new WeakSet<Env["DB"]>();

/** Runs one statement in D1. The tables are made on first use, so that there is no migration to apply. */
export async function query<Row>({ DB }: Env, sql: string, ...params: (string | number)[]): Promise<Row[]> {
  const schema = hasSchema.has(DB) ? [] : SCHEMA.map((sql) => ({ sql, params: [] }));
  const results = await d1(DB).transact([...schema, { sql, params }]);
  hasSchema.add(DB);
  return results.at(-1) as Row[];
}
