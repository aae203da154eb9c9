import { configError } from "../../core/error.ts";
import type { SqlDriver, SqlRow } from "./sql-driver.ts";

/** The part of a D1 binding that the driver uses. */
export interface D1DatabaseLike {
  prepare(sql: string): { bind(...params: (string | number)[]): unknown };
  batch(statements: unknown[]): Promise<readonly { readonly results: readonly unknown[] }[]>;
}

/**
 * The driver for a Cloudflare D1 database.
 *
 * @example
 * const store = sqlStore(d1(env.DB));
 */
export function d1(database: D1DatabaseLike): SqlDriver {
  if (typeof database?.batch !== "function") {
    throw configError("d1 needs a D1 binding, such as `env.DB`. Check its name under `d1_databases`.");
  }
  return {
    dialect: "sqlite",
    // D1 allows one invocation 50 queries on the free plan, and a run polls for a stop as long as it lasts.
    maxPollMs: 5000,
    async transact(statements) {
      const replies = await database.batch(statements.map(({ sql, params }) => database.prepare(sql).bind(...params)));
      return replies.map((reply) => reply.results as readonly SqlRow[]);
    },
  };
}
