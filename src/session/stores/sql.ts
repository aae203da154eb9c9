import type { Entry, Store } from "../../core/types/store.ts";
import { afterOf, checkAppend, checkCount } from "./arguments.ts";
import { attempt } from "./attempt.ts";
import { idOf, keyOf, keyRange } from "./keys.ts";
import { toEntries, toRows } from "./rows.ts";
import type { SqlDriver, SqlStatement } from "./sql-driver.ts";
import { type HeadCondition, statementsFor } from "./sql-statements.ts";
import { checkSqlArguments, withTables } from "./sql-tables.ts";

export interface SqlStoreOptions {
  /** `isolane_log` by default. A second table has the same name with `_heads` added. */
  readonly table?: string;
}

/** Keeps sessions in a SQL database, in tables that it makes when it first needs them. */
export function sqlStore(
  driver: SqlDriver,
  { table = "isolane_log" }: SqlStoreOptions = {},
): Store & Required<Pick<Store, "list">> {
  checkSqlArguments("sqlStore", driver, table);
  const sql = statementsFor(table, driver.dialect);
  const transact = withTables(driver, sql.create);
  const run = (doing: string, id: string | undefined, statements: readonly SqlStatement[]) =>
    attempt(doing, id, () => transact(statements));
  const lock = driver.lock?.bind(driver);

  async function read(id: string, from = 0): Promise<Entry[]> {
    checkCount("from", from);
    const rows = (await run("Reading", id, sql.read(keyOf(id), from))).map((row) => ({
      seq: Number(row.seq),
      part: Number(row.part),
      parts: Number(row.parts),
      data: String(row.data),
    }));
    const head = rows[0]?.seq === -1 ? rows.shift() : undefined;
    return toEntries(id, from, head?.parts ?? 0, rows);
  }

  async function append(id: string, at: number, entries: readonly Entry[]): Promise<boolean> {
    const texts = checkAppend(id, at, entries);
    const key = keyOf(id);
    if (texts.length === 0) {
      const [head] = await run("Appending to", id, sql.count(key));
      return Number(head?.entries ?? 0) === at;
    }
    const added = { key, at, count: at + texts.length, rows: toRows(texts, at), lastId: entries.at(-1)?.id };
    const appendIf = async (condition?: HeadCondition) =>
      (await run("Appending to", id, sql.append(added, condition))).length > 0;
    const after = afterOf(entries);
    if (after === undefined) return appendIf();
    if (at === 0) return false;
    if (await appendIf({ after })) return true;

    // A head from an earlier release holds no id. Its mark changes with every append, so it vouches for this read.
    const [head] = await run("Appending to", id, sql.writerWithoutId(key, at));
    if (!head) return false;
    const [last] = await read(id, at - 1);
    return last?.id === after && appendIf({ writer: String(head.writer) });
  }

  return {
    checksAfter: true,
    ...(driver.maxPollMs !== undefined && { maxPollMs: driver.maxPollMs }),
    read,
    append,

    async delete(id) {
      await run("Deleting", id, sql.delete(keyOf(id)));
    },

    async list(page) {
      const { low, high, limit } = keyRange(page);
      const rows = await run("Listing", undefined, sql.list(low, high, limit));
      return rows.map((row) => idOf(String(row.session)));
    },

    ...(lock && { lock: async (id, work, options) => lock(`${table}/${keyOf(id)}`, work, options) }),
  };
}
