import { configError } from "../../core/error.ts";
import type { SqlDriver, SqlRow } from "./sql-driver.ts";

/** The part of a Durable Object's `ctx.storage` that the driver uses. */
export interface DurableObjectStorageLike {
  readonly sql: { exec(sql: string, ...params: (string | number)[]): { toArray(): SqlRow[] } };
  transactionSync<T>(work: () => T): T;
}

/**
 * The driver for a Durable Object's own SQLite storage.
 *
 * @example
 * const store = sqlStore(durableObjectSql(ctx.storage));
 */
export function durableObjectSql(storage: DurableObjectStorageLike): SqlDriver {
  if (typeof storage?.transactionSync !== "function") {
    throw configError("durableObjectSql needs the `ctx.storage` of a Durable Object listed in `new_sqlite_classes`.");
  }
  return {
    dialect: "sqlite",
    transact: async (statements) =>
      storage.transactionSync(() => statements.map(({ sql, params }) => storage.sql.exec(sql, ...params).toArray())),
  };
}
