import { configError, messageOf } from "../../core/error.ts";
import type { SqlDriver, SqlRow, SqlStatement } from "./sql-driver.ts";

/** The part of `DatabaseSync` from `node:sqlite` that the driver uses. */
export interface NodeSqliteLike {
  exec(sql: string): unknown;
  prepare(sql: string): { all(...params: (string | number)[]): unknown[] };
}

const busyLimitMs = 30_000;

/**
 * The driver for a `DatabaseSync` of Node's or Deno's built-in SQLite module.
 *
 * @example
 * const store = sqlStore(nodeSqlite(new DatabaseSync("sessions.db")));
 */
export function nodeSqlite(database: NodeSqliteLike): SqlDriver {
  if (typeof database?.prepare !== "function") {
    throw configError('nodeSqlite needs an open database, such as `new DatabaseSync("sessions.db")`.');
  }
  const all = ({ sql, params }: SqlStatement) => database.prepare(sql).all(...params) as SqlRow[];

  function transact(statements: readonly SqlStatement[]): SqlRow[][] {
    if (statements.length === 1) return statements.map(all);
    database.exec("BEGIN IMMEDIATE");
    try {
      const rows = statements.map(all);
      database.exec("COMMIT");
      return rows;
    } catch (error) {
      try {
        database.exec("ROLLBACK");
      } catch {
        // After some failures, such as a full disk, SQLite has rolled back by itself.
      }
      throw error;
    }
  }

  return {
    dialect: "sqlite",
    async transact(statements) {
      // SQLite's own busy timeout would block the event loop, and is the owner's setting to choose.
      const deadline = Date.now() + busyLimitMs;
      for (;;) {
        try {
          return transact(statements);
        } catch (error) {
          if (!messageOf(error).includes("database is locked") || Date.now() > deadline) throw error;
        }
        await new Promise((resolve) => setTimeout(resolve, 1 + Math.random() * 20));
      }
    },
  };
}
