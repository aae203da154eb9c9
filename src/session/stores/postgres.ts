import { configError } from "../../core/error.ts";
import { noop } from "../../core/util/abort.ts";
import { memo } from "../../core/util/memo.ts";
import { sharedConnection } from "./postgres-connection.ts";
import { postgresLock } from "./postgres-lock.ts";
import { PostgresNotifications } from "./postgres-notifications.ts";
import { type PostgresPoolLike, transact } from "./postgres-pool.ts";
import type { SqlDriver } from "./sql-driver.ts";

export interface PostgresOptions {
  /** Pass `false` behind a pooler in transaction mode, where a lock would stay on a connection that others get. */
  readonly lock?: boolean;
  /** Whether appends wake watchers on other servers, by NOTIFY and LISTEN. Default: the same as `lock`. */
  readonly listen?: boolean;
}

/** An app may make a store for each request. If each kept a connection of its own, they would drain the pool. */
const sharedBy = /* @__PURE__ */ memo((pool: PostgresPoolLike) => {
  // Node ends the process on an `error` event that no one hears.
  pool.on("error", noop);
  const connect = sharedConnection(pool);
  return { lock: postgresLock(connect), notifications: new PostgresNotifications(pool, connect) };
});

/**
 * The driver for a `Pool` of `pg`.
 *
 * @example
 * const store = sqlStore(postgres(new pg.Pool({ connectionString })));
 */
export function postgres(pool: PostgresPoolLike, { lock = true, listen = lock }: PostgresOptions = {}): SqlDriver {
  // A lone `Client` has `connect` too, and is told by its `connectionParameters`.
  if (typeof pool?.connect !== "function" || "connectionParameters" in pool) {
    throw configError("postgres needs a pool, such as `new pg.Pool({ connectionString })`.");
  }
  const shared = sharedBy(pool);
  return {
    dialect: "postgres",
    transact: (statements) => transact(pool, statements),
    lock: lock ? shared.lock : undefined,
    notifications: listen ? shared.notifications : undefined,
  };
}
