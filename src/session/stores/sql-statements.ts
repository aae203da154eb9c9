import type { Row } from "./rows.ts";
import type { SqlDriver, SqlStatement } from "./sql-driver.ts";
import { createTables, sessionColumn, statement, uncached } from "./sql-tables.ts";

/** Durable Objects and D1 allow a statement 100 parameters. */
const rowsPerInsert = 96;

const uuidLength = 36;

export interface SqlAppend {
  readonly key: string;
  readonly at: number;
  /** The count of entries after the append. */
  readonly count: number;
  readonly rows: readonly Row[];
  /** The `id` of the append's last entry. */
  readonly lastId: unknown;
}

/** What the head's `writer` must be for an append to go ahead: one that ends in this entry's id, or exactly this. */
export type HeadCondition = { readonly after: string } | { readonly writer: string };

/** What a session is called in locks and notifications. */
export const nameOf = (table: string, key: string): string => `${table}/${key}`;

/** An entry's id as the head holds it. One that is absent or very long is left out, and is read from the log. */
function idSuffix(id: unknown): string {
  return typeof id === "string" && id.length <= 200 ? JSON.stringify(id) : "";
}

/** Joins pieces of a statement, and their parameters. */
function join(...pieces: readonly (SqlStatement | undefined)[]): SqlStatement {
  const given = pieces.filter((piece) => piece !== undefined);
  return { sql: given.map(({ sql }) => sql).join(" "), params: given.flatMap(({ params }) => params) };
}

function headTest(condition: HeadCondition): SqlStatement {
  if ("writer" in condition) return statement("AND writer = ?", condition.writer);
  return statement(`AND substr(writer, ${uuidLength + 1}) = ?`, idSuffix(condition.after) || "no match");
}

/**
 * The statements for a store's two tables. One holds the entries. The other holds each session's head: one row with
 * its count of entries. Writers contend for that row alone, a listing reads no entries, and a log that lost its last
 * entries is seen to be short. The head's `writer` is a new UUID for each append, followed by the last entry's id.
 */
export class LogStatements {
  readonly table: string;
  readonly #dialect: SqlDriver["dialect"];
  readonly #channel: string | undefined;
  readonly #log: string;
  readonly #heads: string;
  readonly #uncached: string;

  constructor(table: string, { dialect, notifications }: SqlDriver) {
    this.table = table;
    this.#dialect = dialect;
    this.#channel = notifications?.channel;
    this.#log = `"${table}"`;
    this.#heads = `"${table}_heads"`;
    this.#uncached = uncached(dialect);
  }

  create(): SqlStatement[] {
    const session = sessionColumn(this.#dialect);
    return createTables(this.table, this.#dialect, [
      `${this.#heads} (${session} PRIMARY KEY, entries BIGINT NOT NULL, writer TEXT NOT NULL)`,
      `${this.#log} (${session}, seq BIGINT NOT NULL, part INTEGER NOT NULL, parts INTEGER NOT NULL, ` +
        "data TEXT NOT NULL, PRIMARY KEY (session, seq, part))",
    ]);
  }

  head(key: string): SqlStatement[] {
    return [statement(`SELECT entries, writer FROM ${this.#heads} WHERE session = ?${this.#uncached}`, key)];
  }

  /** Gives the head's `writer` if the log has `at` entries and the head does not say which is the last. */
  writerWithoutId(key: string, at: number): SqlStatement[] {
    const where = `session = ? AND entries = ? AND length(writer) <= ${uuidLength}${this.#uncached}`;
    return [statement(`SELECT writer FROM ${this.#heads} WHERE ${where}`, key, at)];
  }

  /** One statement, so that no append comes between head and entries. The head is position -1, with the count in `parts`. */
  read(key: string, from: number): SqlStatement[] {
    const head = `SELECT -1 AS seq, 0 AS part, entries AS parts, '' AS data FROM ${this.#heads} WHERE session = ?`;
    const entries = `SELECT seq, part, parts, data FROM ${this.#log} WHERE session = ? AND seq >= ?`;
    return [statement(`${head}${this.#uncached} UNION ALL ${entries} ORDER BY seq, part`, key, key, from)];
  }

  /**
   * The first statement gives a row if it moved the head. D1 cannot branch within a transaction, so the inserts always
   * run, and add rows only if the head has this append's `writer`.
   */
  append(append: SqlAppend, condition?: HeadCondition): SqlStatement[] {
    const writer = crypto.randomUUID() + idSuffix(append.lastId);
    const statements = [join(this.#moveHead(append, writer, condition), this.#returning(append.key))];
    for (let start = 0; start < append.rows.length; start += rowsPerInsert) {
      statements.push(this.#insertRows(append, writer, append.rows.slice(start, start + rowsPerInsert)));
    }
    return statements;
  }

  #moveHead({ key, at, count }: SqlAppend, writer: string, condition: HeadCondition | undefined): SqlStatement {
    if (at === 0) {
      const insert = `INSERT INTO ${this.#heads} (entries, writer, session) VALUES (?, ?, ?) ON CONFLICT DO NOTHING`;
      return statement(insert, count, writer, key);
    }
    const update = `UPDATE ${this.#heads} SET entries = ?, writer = ? WHERE session = ? AND entries = ?`;
    return join(statement(update, count, writer, key, at), condition && headTest(condition));
  }

  #insertRows({ key, count }: SqlAppend, writer: string, rows: readonly Row[]): SqlStatement {
    // Positions count back from the head, so that the text of a usual append repeats and can be cached.
    const values = rows.map(({ seq, part, parts }) => `(${count - seq}, ${part}, ${parts}, ?)`);
    const sql =
      `INSERT INTO ${this.#log} (session, seq, part, parts, data) ` +
      "SELECT session, entries - column1, column2, column3, column4 " +
      `FROM ${this.#heads}, (VALUES ${values.join(", ")}) AS added WHERE session = ? AND writer = ?`;
    return statement(sql, ...rows.map((row) => row.data), key, writer);
  }

  /** A notification that is sent from here costs no round trip, and goes out only if the head has changed. */
  #returning(key: string): SqlStatement {
    if (this.#channel === undefined) return statement("RETURNING entries");
    return statement("RETURNING entries, pg_notify(?, ?)", this.#channel, nameOf(this.table, key));
  }

  /** If a session has no head, nothing keeps its first append from landing between the two. Its rows must then stay. */
  delete(key: string): SqlStatement[] {
    const hasNoHead = `NOT EXISTS (SELECT 1 FROM ${this.#heads} WHERE session = ?)`;
    return [
      join(statement(`DELETE FROM ${this.#heads} WHERE session = ?`, key), this.#returning(key)),
      statement(`DELETE FROM ${this.#log} WHERE session = ? AND ${hasNoHead}`, key, key),
    ];
  }

  list(low: string, high: string, limit = Number.MAX_SAFE_INTEGER): SqlStatement[] {
    const where = `session >= ? AND session < ?${this.#uncached}`;
    return [statement(`SELECT session FROM ${this.#heads} WHERE ${where} ORDER BY session LIMIT ?`, low, high, limit)];
  }
}
