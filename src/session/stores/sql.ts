import type { Entry, Store } from "../../core/types/store.ts";
import { type Cancel, noop } from "../../core/util/abort.ts";
import { afterOf, checkAppend, checkCount, type Page } from "./arguments.ts";
import { attempt } from "./attempt.ts";
import { idOf, keyOf, keyRange } from "./keys.ts";
import { toEntries, toRows } from "./rows.ts";
import type { SqlDriver, SqlNotifications } from "./sql-driver.ts";
import { type HeadCondition, LogStatements, nameOf } from "./sql-statements.ts";
import { checkSqlArguments, type RunStatements, withTables } from "./sql-tables.ts";

export interface SqlStoreOptions {
  /** `isolane_log` by default. A second table has the same name with `_heads` added. */
  readonly table?: string;
}

/** A store's tables: the statements for them, and how to run those. */
interface Tables {
  readonly sql: LogStatements;
  readonly run: RunStatements;
}

/**
 * Keeps sessions in a SQL database, in tables that it makes when it first needs them.
 *
 * @example
 * const conversation = session(assistant, { store: sqlStore(d1(env.DB)), id: "ada" });
 */
export function sqlStore(
  driver: SqlDriver,
  { table = "isolane_log" }: SqlStoreOptions = {},
): Store & Required<Pick<Store, "list">> {
  checkSqlArguments("sqlStore", driver, table);
  const { notifications, maxPollMs } = driver;
  const sql = new LogStatements(table, driver);
  const tables: Tables = { sql, run: withTables(driver, () => sql.create()) };
  const lock = driver.lock?.bind(driver);

  return {
    checksAfter: true,
    ...(maxPollMs !== undefined && { maxPollMs }),
    read: (id, from = 0) => attempt("Reading", id, () => read(tables, id, from)),
    append: (id, at, entries) => attempt("Appending to", id, () => append(tables, id, at, entries)),
    delete: (id) => attempt("Deleting", id, () => tables.run(sql.delete(keyOf(id))).then(noop)),
    list: (page) => attempt("Listing", undefined, () => list(tables, page)),
    ...(lock && { lock: async (id, work, options) => lock(nameOf(table, keyOf(id)), work, options) }),
    ...(notifications && { watch: (id, onAppend) => watch(tables, notifications, id, onAppend) }),
  };
}

async function read({ sql, run }: Tables, id: string, from: number): Promise<Entry[]> {
  checkCount("from", from);
  const rows = (await run(sql.read(keyOf(id), from))).map((row) => ({
    seq: Number(row.seq),
    part: Number(row.part),
    parts: Number(row.parts),
    data: String(row.data),
  }));
  const head = rows[0]?.seq === -1 ? rows.shift() : undefined;
  return toEntries(id, from, head?.parts ?? 0, rows);
}

async function append(tables: Tables, id: string, at: number, entries: readonly Entry[]): Promise<boolean> {
  const { sql, run } = tables;
  const texts = checkAppend(id, at, entries);
  const key = keyOf(id);
  if (texts.length === 0) {
    const [head] = await run(sql.head(key));
    return Number(head?.entries ?? 0) === at;
  }
  const added = { key, at, count: at + texts.length, rows: toRows(texts, at), lastId: entries.at(-1)?.id };
  const appendIf = async (condition?: HeadCondition) => (await run(sql.append(added, condition))).length > 0;
  const after = afterOf(entries);
  if (after === undefined) return appendIf();
  if (at === 0) return false;
  if (await appendIf({ after })) return true;

  // A head that an earlier release wrote does not name the last entry, so that is read. Every append gives the head a
  // new `writer`, and so an unchanged one shows that the entry is still the last.
  const [head] = await run(sql.writerWithoutId(key, at));
  if (!head) return false;
  const [last] = await read(tables, id, at - 1);
  return last?.id === after && appendIf({ writer: String(head.writer) });
}

async function list({ sql, run }: Tables, page: Page | undefined): Promise<string[]> {
  const { low, high, limit } = keyRange(page);
  return (await run(sql.list(low, high, limit))).map((row) => idOf(String(row.session)));
}

/** Where a notification may have been missed, the session's head tells whether anything has changed. */
function watch({ sql, run }: Tables, notifications: SqlNotifications, id: string, onChange: () => void): Cancel {
  const key = keyOf(id);
  let stopped = false;
  let polling = false;
  let lastWriter: unknown;

  async function look(notified: boolean): Promise<void> {
    if (!notified) {
      if (polling) return;
      polling = true;
      const [head] = await run(sql.head(key)).finally(() => (polling = false));
      if (head?.writer === lastWriter) return;
      lastWriter = head?.writer;
    }
    if (!stopped) await onChange();
  }

  // A watcher's failure must not reach the connection that every lock shares.
  const stop = notifications.listen(nameOf(sql.table, key), (notified) => void look(notified).catch(noop));
  return () => {
    stopped = true;
    stop();
  };
}
