import { configError, messageOf } from "../../core/error.ts";
import type { Store } from "../../core/types/store.ts";
import { checkAppend, checkCount } from "./arguments.ts";
import { attempt } from "./attempt.ts";
import { idOf, keyOf, keyRange } from "./keys.ts";
import { toEntries, toRows } from "./rows.ts";
import type { SqlDriver, SqlStatement } from "./sql-driver.ts";
import { statementsFor } from "./sql-statements.ts";

export interface SqlStoreOptions {
  /** `isolane_log` by default. A second table has the same name with `_heads` added. */
  readonly table?: string;
}

/** Keeps sessions in a SQL database, in tables that it makes when it first needs them. */
export function sqlStore(
  driver: SqlDriver,
  { table = "isolane_log" }: SqlStoreOptions = {},
): Store & Required<Pick<Store, "list">> {
  if (typeof driver?.transact !== "function" || !["sqlite", "postgres"].includes(driver.dialect)) {
    throw configError("sqlStore needs a driver. Wrap the database in durableObjectSql, d1, nodeSqlite or postgres.");
  }
  if (typeof table !== "string" || !/^[a-z_]\w{0,49}$/i.test(table)) {
    throw configError("`table` must be 1 to 50 letters, digits or underscores, and not begin with a digit.");
  }
  const sql = statementsFor(table, driver.dialect);

  // Nothing remembers that the tables exist. So requests share no promise, a new store costs no extra round trip,
  // a role that may not create tables can use existing ones, and a Durable Object's deleteAll() does no harm.
  const run = (doing: string, id: string | undefined, statements: readonly SqlStatement[]) =>
    attempt(doing, id, async () => {
      const [rows = []] = await driver.transact(statements).catch(async (error) => {
        if (!isMissingTable(error) && !isMissingTable(error?.cause)) throw error;
        await driver.transact(sql.create());
        return driver.transact(statements);
      });
      return rows;
    });

  const lock = driver.lock?.bind(driver);

  return {
    async read(id, from = 0) {
      checkCount("from", from);
      const rows = (await run("Reading", id, sql.read(keyOf(id), from))).map((row) => ({
        seq: Number(row.seq),
        part: Number(row.part),
        parts: Number(row.parts),
        data: String(row.data),
      }));
      const head = rows[0]?.seq === -1 ? rows.shift() : undefined;
      return toEntries(id, from, head?.parts ?? 0, rows);
    },

    async append(id, at, entries) {
      const texts = checkAppend(id, at, entries);
      if (texts.length === 0) {
        const [head] = await run("Appending to", id, sql.count(keyOf(id)));
        return Number(head?.entries ?? 0) === at;
      }
      const moved = await run("Appending to", id, sql.append(keyOf(id), at, at + texts.length, toRows(texts, at)));
      return moved.length > 0;
    },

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

function isMissingTable(error: unknown): boolean {
  return (error as { code?: unknown } | undefined)?.code === "42P01" || messageOf(error).includes("no such table");
}
