import type { Store } from "../core/types/store.ts";
import type { Send } from "../server/command.ts";
import { oneContext } from "../session/coordinator/mailbox.ts";
import { type DurableObjectStorageLike, durableObjectSql } from "../session/stores/durable-object-sql.ts";
import { localLock } from "../session/stores/local-lock.ts";
import { sqlStore } from "../session/stores/sql.ts";

/** The part of a Durable Object's `ctx.storage` that isolane uses. */
export interface Storage extends DurableObjectStorageLike {
  setAlarm(at: number): Promise<void>;
  deleteAlarm(): Promise<void>;
  deleteAll(): Promise<void>;
}

export interface ScheduledRun {
  readonly name: string;
  /** The conversation's id, which an object that is woken by its alarm learns from nowhere else. */
  readonly id: string;
  readonly send: Send;
}

/** The runs that wait for their time. */
export interface Schedule {
  add(scheduled: ScheduledRun, at: number): void;
  /** With `key`, only if it has not been replaced since. */
  remove(name: string, key?: string): boolean;
  due(now: number): ScheduledRun[];
  /** When the earliest is due. */
  next(): number | undefined;
}

function hasTable({ sql }: Storage, table: string): boolean {
  return sql.exec("SELECT 1 FROM sqlite_master WHERE name = ?", table).toArray().length > 0;
}

/**
 * Only one instance of an object lives at a time, so a lock in its memory is freed exactly when its holder dies.
 * Reading makes no tables: an object with nothing stored costs nothing, and a deleted one stays empty.
 */
export function objectStore(storage: Storage): Store & Required<Pick<Store, "list">> {
  const table = "isolane_log";
  const store = sqlStore(durableObjectSql(storage), { table });
  return {
    append: store.append,
    read: async (id, from) => (hasTable(storage, table) ? store.read(id, from) : []),
    list: async (page) => (hasTable(storage, table) ? store.list(page) : []),
    delete: () => storage.deleteAll(),
    lock: localLock(),
    ...{ [oneContext]: true },
  };
}

export function openSchedule(storage: Storage): Schedule {
  const query = (sql: string, ...params: (string | number)[]) =>
    hasTable(storage, "isolane_agenda") ? storage.sql.exec(sql, ...params).toArray() : [];
  return {
    add(scheduled, at) {
      storage.sql.exec(
        "CREATE TABLE IF NOT EXISTS isolane_agenda (name TEXT PRIMARY KEY, key TEXT, at REAL, data TEXT)",
      );
      const { name, send } = scheduled;
      query(
        "INSERT OR REPLACE INTO isolane_agenda VALUES (?, ?, ?, ?)",
        name,
        `${send.key}`,
        at,
        JSON.stringify(scheduled),
      );
    },
    remove: (name, key = "") =>
      query("DELETE FROM isolane_agenda WHERE name = ? AND ? IN ('', key) RETURNING name", name, key).length > 0,
    due: (now) =>
      query("SELECT data FROM isolane_agenda WHERE at <= ? ORDER BY at, rowid", now).map(({ data }) =>
        JSON.parse(String(data)),
      ),
    next: () => query("SELECT at FROM isolane_agenda ORDER BY at LIMIT 1").map(({ at }) => Number(at))[0],
  };
}
