import { noop } from "../../core/util/abort.ts";
import type { SqlRow, SqlStatement } from "./sql-driver.ts";

type Listener = (notification: { readonly payload?: string | undefined }) => void;

export interface PostgresConnection {
  query(sql: string, params?: (string | number)[]): Promise<{ readonly rows: readonly SqlRow[] }>;
  on(event: "error", listener: () => void): unknown;
  off(event: "error", listener: () => void): unknown;
  release(destroy?: boolean): void;
}

/** A connection of `pg` has these too. One that never emits the event leaves its watchers polling. */
export interface NotifyingConnection {
  on(event: "notification", listener: Listener): unknown;
  off(event: "notification", listener: Listener): unknown;
}

/** The part of a `Pool` from `pg` that the driver uses. */
export interface PostgresPoolLike {
  connect(): Promise<PostgresConnection>;
  on(event: "error", listener: () => void): unknown;
  readonly options?: { readonly max?: number | undefined };
  readonly ending?: boolean;
}

export async function transact(pool: PostgresPoolLike, statements: readonly SqlStatement[]) {
  const connection = await pool.connect();
  // Node ends the process on an `error` event that no one hears. The query that it concerns rejects by itself.
  connection.on("error", noop);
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
    if (reusable) connection.off("error", noop);
    connection.release(!reusable);
  }
}
