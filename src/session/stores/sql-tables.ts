import { configError, messageOf } from "../../core/error.ts";
import type { SqlDriver, SqlRow, SqlStatement } from "./sql-driver.ts";

type Dialect = SqlDriver["dialect"];

/** Runs statements in one transaction, and gives the rows of the first. */
export type RunStatements = (statements: readonly SqlStatement[]) => Promise<readonly SqlRow[]>;

export const statement = (sql: string, ...params: (string | number)[]): SqlStatement => ({ sql, params });

export function checkSqlArguments(store: string, driver: SqlDriver, table: string): void {
  if (typeof driver?.transact !== "function" || !["sqlite", "postgres"].includes(driver.dialect)) {
    throw configError(`${store} needs a driver. Wrap the database in durableObjectSql, d1, nodeSqlite or postgres.`);
  }
  if (typeof table !== "string" || !/^[a-z_]\w{0,49}$/i.test(table)) {
    throw configError("`table` must be 1 to 50 letters, digits or underscores, and not begin with a digit.");
  }
}

/** The column of a session's key, which sorts by its bytes in every engine. */
export function sessionColumn(dialect: Dialect): string {
  return `session TEXT ${dialect === "postgres" ? 'COLLATE "C" ' : ""}NOT NULL`;
}

/**
 * A condition that is always true, for the WHERE of every SELECT. Hyperdrive answers a SELECT from a cache for a
 * minute, unless it calls a function that PostgreSQL counts as stable or volatile.
 */
export function uncached(dialect: Dialect): string {
  return dialect === "postgres" ? " AND NOW() IS NOT NULL" : "";
}

/** Each definition is a table's quoted name and its columns. */
export function createTables(table: string, dialect: Dialect, definitions: readonly string[]): SqlStatement[] {
  // On PostgreSQL, IF NOT EXISTS fails when two run it at once.
  const lock = dialect === "postgres" ? [statement("SELECT pg_advisory_xact_lock(hashtextextended(?, 0))", table)] : [];
  return [...lock, ...definitions.map((definition) => statement(`CREATE TABLE IF NOT EXISTS ${definition}`))];
}

/**
 * Makes the tables when a statement finds them missing. Nothing remembers that they exist. So requests share no
 * promise, a new store costs no extra round trip, a role that may not create tables can use existing ones, and a
 * Durable Object's deleteAll() does no harm.
 */
export function withTables(driver: SqlDriver, create: () => readonly SqlStatement[]): RunStatements {
  return async (statements) => {
    const [rows = []] = await driver.transact(statements).catch(async (error) => {
      if (!isMissingTable(error) && !isMissingTable(error?.cause)) throw error;
      await driver.transact(create());
      return driver.transact(statements);
    });
    return rows;
  };
}

function isMissingTable(error: unknown): boolean {
  return (error as { code?: unknown } | undefined)?.code === "42P01" || messageOf(error).includes("no such table");
}
