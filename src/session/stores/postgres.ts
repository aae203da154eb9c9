import { configError } from "../../core/error.ts";
import type { Lock } from "./local-lock.ts";
import { postgresLock } from "./postgres-lock.ts";
import { ignore, type PostgresPoolLike } from "./postgres-pool.ts";
import type { SqlDriver, SqlRow, SqlStatement } from "./sql-driver.ts";

export interface PostgresOptions {
  /** Pass `false` behind a pooler in transaction mode, where a lock would stay on a connection that others get. */
  readonly lock?: boolean;
}

/** An app may make a store for each request. If each kept a connection for its locks, they would drain the pool. */
const locks = /* @__PURE__ */ new WeakMap<PostgresPoolLike, Lock>();

export function postgres(pool: PostgresPoolLike, { lock = true }: PostgresOptions = {}): SqlDriver {
  // A lone `Client` has `connect` too, and is told by its `connectionParameters`.
  if (typeof pool?.connect !== "function" || "connectionParameters" in pool) {
    throw configError("postgres needs a pool, such as `new pg.Pool({ connectionString })`.");
  }
  if (!locks.has(pool)) {
    pool.on("error", ignore);
    locks.set(pool, postgresLock(pool));
  }
  return {
    dialect: "postgres",
    transact: (statements) => transact(pool, statements),
    lock: lock ? locks.get(pool) : undefined,
  };
}

async function transact(pool: PostgresPoolLike, statements: readonly SqlStatement[]) {
  const connection = await pool.connect();
  connection.on("error", ignore);
  let reusable = true;
  try {
    // At a stricter default level, the loser of a race would get an error in place of `false`.
    if (statements.length > 1) await connection.query("BEGIN ISOLATION LEVEL READ COMMITTED");
    const results: (readonly SqlRow[])[] = [];
    for (const { sql, params } of statements) {
      let number = 0;
      const numbered = sql.replaceAll("?", () => `$${++number}`);
      results.push((await connection.query(numbered, [...params])).rows);
    }
    if (statements.length > 1) await connection.query("COMMIT");
    return results;
  } catch (error) {
    // Closing the connection rolls back, and cannot hang as a ROLLBACK to a silent server would.
    reusable = false;
    throw error;
  } finally {
    if (reusable) connection.off("error", ignore);
    connection.release(!reusable);
  }
}
