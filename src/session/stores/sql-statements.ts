import type { Row } from "./rows.ts";
import type { SqlDriver, SqlStatement } from "./sql-driver.ts";
import { createTables, sessionColumn, statement, uncached } from "./sql-tables.ts";

/** Durable Objects and D1 allow a statement 100 parameters. */
const rowsPerInsert = 96;

/** The length of a UUID. */
const markLength = 36;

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

function headTest(condition: HeadCondition | undefined): SqlStatement {
  if (!condition) return statement("");
  if ("writer" in condition) return statement(" AND writer = ?", condition.writer);
  return statement(` AND substr(writer, ${markLength + 1}) = ?`, idSuffix(condition.after) || "no match");
}

/**
 * The log holds the entries. Beside it, each session has a head: one row with its count of entries. Writers contend
 * for that row alone, a listing reads no entries, and a log that lost its last entries is seen to be short.
 * The head's `writer` is a random mark of the last append, followed by the id of that append's last entry.
 */
export function statementsFor(table: string, dialect: SqlDriver["dialect"], channel?: string) {
  const log = `"${table}"`;
  const heads = `"${table}_heads"`;
  const session = sessionColumn(dialect);
  const fresh = uncached(dialect);
  /** For a RETURNING, so that it costs no round trip, and happens only if the head changed. */
  const notify = (key: string) =>
    channel === undefined ? statement("") : statement(", pg_notify(?, ?)", channel, nameOf(table, key));

  return {
    create: () =>
      createTables(table, dialect, [
        `${heads} (${session} PRIMARY KEY, entries BIGINT NOT NULL, writer TEXT NOT NULL)`,
        `${log} (${session}, seq BIGINT NOT NULL, part INTEGER NOT NULL, parts INTEGER NOT NULL, ` +
          "data TEXT NOT NULL, PRIMARY KEY (session, seq, part))",
      ]),

    head: (key: string) => [statement(`SELECT entries, writer FROM ${heads} WHERE session = ?${fresh}`, key)],

    /** Gives the head's `writer` if the log has `at` entries and the head does not say which is the last. */
    writerWithoutId: (key: string, at: number) => [
      statement(
        `SELECT writer FROM ${heads} WHERE session = ? AND entries = ? AND length(writer) <= ${markLength}${fresh}`,
        key,
        at,
      ),
    ],

    /** One statement sees one moment. The head comes first, as position -1 with the count in `parts`. */
    read: (key: string, from: number) => [
      statement(
        `SELECT -1 AS seq, 0 AS part, entries AS parts, '' AS data FROM ${heads} WHERE session = ?${fresh} UNION ALL ` +
          `SELECT seq, part, parts, data FROM ${log} WHERE session = ? AND seq >= ? ORDER BY seq, part`,
        key,
        key,
        from,
      ),
    ],

    /**
     * The first statement gives a row if it moved the head. D1 cannot branch within a transaction, so the inserts
     * always run, and add rows only if the head bears this append's mark.
     */
    append({ key, at, count, rows, lastId }: SqlAppend, condition?: HeadCondition) {
      const writer = crypto.randomUUID() + idSuffix(lastId);
      const test = headTest(condition);
      const move =
        at === 0
          ? statement(`INSERT INTO ${heads} (entries, writer, session) VALUES (?, ?, ?) ON CONFLICT DO NOTHING`)
          : statement(
              `UPDATE ${heads} SET entries = ?, writer = ? WHERE session = ? AND entries = ?${test.sql}`,
              at,
              ...test.params,
            );
      const { sql, params } = notify(key);
      const statements = [
        statement(`${move.sql} RETURNING entries${sql}`, count, writer, key, ...move.params, ...params),
      ];
      for (let start = 0; start < rows.length; start += rowsPerInsert) {
        const batch = rows.slice(start, start + rowsPerInsert);
        // Positions count back from the head, so that the text of a usual append repeats and can be cached.
        const values = batch.map(({ seq, part, parts }) => `(${count - seq}, ${part}, ${parts}, ?)`);
        statements.push(
          statement(
            `INSERT INTO ${log} (session, seq, part, parts, data) ` +
              "SELECT session, entries - column1, column2, column3, column4 " +
              `FROM ${heads}, (VALUES ${values.join(", ")}) AS added WHERE session = ? AND writer = ?`,
            ...batch.map((row) => row.data),
            key,
            writer,
          ),
        );
      }
      return statements;
    },

    /** Where there was no head to lock, a first append may land between the two, and must stay whole. */
    delete: (key: string) => [
      statement(
        `DELETE FROM ${heads} WHERE session = ? RETURNING entries${notify(key).sql}`,
        key,
        ...notify(key).params,
      ),
      statement(
        `DELETE FROM ${log} WHERE session = ? AND NOT EXISTS (SELECT 1 FROM ${heads} WHERE session = ?)`,
        key,
        key,
      ),
    ],

    list: (low: string, high: string, limit = Number.MAX_SAFE_INTEGER) => [
      statement(
        `SELECT session FROM ${heads} WHERE session >= ? AND session < ?${fresh} ORDER BY session LIMIT ?`,
        low,
        high,
        limit,
      ),
    ],
  };
}
