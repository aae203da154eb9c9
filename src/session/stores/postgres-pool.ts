import type { SqlRow } from "./sql-driver.ts";

export interface PostgresConnection {
  query(sql: string, params?: (string | number)[]): Promise<{ readonly rows: readonly SqlRow[] }>;
  on(event: "error", listener: () => void): unknown;
  off(event: "error", listener: () => void): unknown;
  release(destroy?: boolean): void;
}

/** The part of a `Pool` from `pg` that the driver uses. */
export interface PostgresPoolLike {
  connect(): Promise<PostgresConnection>;
  on(event: "error", listener: () => void): unknown;
  readonly options?: { readonly max?: number | undefined };
}

/** Node ends the process on an `error` event that no one hears. The query that it concerns rejects by itself. */
export function ignore(): void {}
