import { messageOf } from "../core/error.ts";
import type { Store } from "../core/types/store.ts";
import { oneContext } from "../session/coordinator/mailbox.ts";
import { type DurableObjectStorageLike, durableObjectSql } from "../session/stores/durable-object-sql.ts";
import { localLock } from "../session/stores/local-lock.ts";
import { sqlStore } from "../session/stores/sql.ts";
import type { SqlRow } from "../session/stores/sql-driver.ts";

/** The part of a Durable Object's `ctx.storage` that isolane uses. */
export interface Storage extends DurableObjectStorageLike {
  getAlarm?(): Promise<number | null>;
  setAlarm(at: number): Promise<void>;
  deleteAlarm(): Promise<void>;
  deleteAll(): Promise<void>;
}

/** Every writer shares the object's one store, and tells the others, so polling is only a safety net. */
export const POLL_MS = 5000;

const LOG = "isolane_log";
/** All that belongs to the conversation. */
const TABLES = [LOG, `${LOG}_heads`, "isolane_agenda", "isolane_agenda_parts", "isolane_files"];

/** Gives `undefined` if the table is missing. Looking it up in `sqlite_master` first would be billed a row a table. */
export function query({ sql }: Storage, statement: string, ...params: (string | number)[]): SqlRow[] | undefined {
  try {
    return sql.exec(statement, ...params).toArray();
  } catch (error) {
    if (messageOf(error).includes("no such table")) return undefined;
    throw error;
  }
}

export function hasLog(storage: Storage): boolean {
  return query(storage, `SELECT 1 FROM ${LOG} LIMIT 0`) !== undefined;
}

export function dropConversationTables({ sql }: Storage): void {
  for (const table of TABLES) sql.exec(`DROP TABLE IF EXISTS ${table}`);
}

/** A deleted conversation's id is kept until `onChange` has heard of it, since an alarm comes with no id. */
export function rememberDeleted({ sql }: Storage, id: string): void {
  sql.exec("CREATE TABLE IF NOT EXISTS isolane_deleted (id TEXT PRIMARY KEY)");
  sql.exec("INSERT OR IGNORE INTO isolane_deleted VALUES (?)", JSON.stringify(id));
}

export function deletedId(storage: Storage): string | undefined {
  const [row] = query(storage, "SELECT id FROM isolane_deleted") ?? [];
  return row && JSON.parse(String(row.id));
}

export function forgetDeleted({ sql }: Storage): void {
  sql.exec("DROP TABLE IF EXISTS isolane_deleted");
}

export interface StoreHooks {
  aroundAppend(append: () => Promise<boolean>): Promise<boolean>;
  delete(id: string): Promise<void>;
}

/**
 * Only one instance of an object lives at a time, so a lock in its memory is freed exactly when its holder dies.
 * Reading makes no tables: an object with nothing stored costs nothing, and a deleted one stays empty.
 */
export function objectStore(storage: Storage, hooks: StoreHooks): Store & Required<Pick<Store, "list">> {
  const store = sqlStore(durableObjectSql(storage), { table: LOG });
  return {
    ...store,
    append: (...args) => hooks.aroundAppend(() => store.append(...args)),
    read: async (id, from) => (hasLog(storage) ? store.read(id, from) : []),
    list: async (page) => (hasLog(storage) ? store.list(page) : []),
    delete: hooks.delete,
    lock: localLock(),
    ...{ [oneContext]: true },
  };
}
