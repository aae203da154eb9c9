import type { Store } from "../../core/types/store.ts";

/** One statement that a `SqlDriver` is to run, with the values for its placeholders. */
export interface SqlStatement {
  /** Every `?` in it is a placeholder. */
  readonly sql: string;
  /** At most 100, each under 2 MB. */
  readonly params: readonly (string | number)[];
}

/** Values by column name. An integer may be a number, a bigint or a string. */
export type SqlRow = { readonly [column: string]: unknown };

/** PostgreSQL's LISTEN, from which `sqlStore` makes a `watch`. */
export interface SqlNotifications {
  /** An append or a deletion notifies this channel, with a name for its session as the payload. */
  readonly channel: string;
  /** Calls `watcher` with true for each notification of `name`, and with false whenever one may have been missed. */
  listen(name: string, watcher: (notified: boolean) => void): () => void;
}

/** What `sqlStore` needs of a database. */
export interface SqlDriver {
  readonly dialect: "sqlite" | "postgres";
  /**
   * Runs the statements in order, all or none, and gives the rows of each. It rejects with the engine's own error (or
   * one that has it as its `cause`), by which the store learns that its tables are yet to be made.
   */
  transact(statements: readonly SqlStatement[]): Promise<readonly (readonly SqlRow[])[]>;
  /** As a store's `lock`, on a name in printable ASCII. */
  readonly lock?: Store["lock"];
  readonly notifications?: SqlNotifications;
  /** As a store's `maxPollMs`. */
  readonly maxPollMs?: number;
}
