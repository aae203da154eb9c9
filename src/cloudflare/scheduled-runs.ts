import type { Send } from "../server/command.ts";
import { toRows } from "../session/stores/rows.ts";
import { query, type Storage } from "./storage.ts";

export interface ScheduledRun {
  readonly name: string;
  /** The conversation's id, which an object that is woken by its alarm learns from nowhere else. */
  readonly id: string;
  readonly send: Send;
}

/** The runs that wait for their time. What does not fit a run's row goes on in a second table. */
export class ScheduledRuns {
  readonly #storage: Storage;

  constructor(storage: Storage) {
    this.#storage = storage;
  }

  add(scheduled: ScheduledRun, at: number): void {
    const { sql } = this.#storage;
    const { name, send } = scheduled;
    const [first, ...rest] = toRows([JSON.stringify(scheduled)], 0);
    this.#storage.transactionSync(() => {
      this.remove(name);
      sql.exec("CREATE TABLE IF NOT EXISTS isolane_agenda (name TEXT PRIMARY KEY, key TEXT, at REAL, data TEXT)");
      sql.exec("INSERT INTO isolane_agenda VALUES (?, ?, ?, ?)", name, `${send.key}`, at, first?.data ?? "");
      for (const { part, data } of rest) {
        sql.exec(
          "CREATE TABLE IF NOT EXISTS isolane_agenda_parts (name TEXT, part INTEGER, data TEXT, PRIMARY KEY (name, part))",
        );
        sql.exec("INSERT INTO isolane_agenda_parts VALUES (?, ?, ?)", name, part, data);
      }
    });
  }

  /** With `key`, only if it has not been replaced since. */
  remove(name: string, key = ""): boolean {
    const removed = this.#rows(
      "DELETE FROM isolane_agenda WHERE name = ? AND ? IN ('', key) RETURNING name",
      name,
      key,
    );
    if (removed.length > 0) this.#rows("DELETE FROM isolane_agenda_parts WHERE name = ?", name);
    return removed.length > 0;
  }

  /** The names and keys of those whose time has come, in order. */
  due(now: number): { readonly name: string; readonly key: string }[] {
    const rows = this.#rows("SELECT name, key FROM isolane_agenda WHERE at <= ? ORDER BY at, rowid", now);
    return rows.map(({ name, key }) => ({ name: String(name), key: String(key) }));
  }

  read(name: string): ScheduledRun {
    const rows = [
      ...this.#rows("SELECT data FROM isolane_agenda WHERE name = ?", name),
      ...this.#rows("SELECT data FROM isolane_agenda_parts WHERE name = ? ORDER BY part", name),
    ];
    return JSON.parse(rows.map(({ data }) => data).join(""));
  }

  /** When the earliest is due. */
  next(): number | undefined {
    return this.#rows("SELECT at FROM isolane_agenda ORDER BY at LIMIT 1").map(({ at }) => Number(at))[0];
  }

  #rows(statement: string, ...params: (string | number)[]) {
    return query(this.#storage, statement, ...params) ?? [];
  }
}
