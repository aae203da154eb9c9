import type { FileStore } from "../../core/types/files.ts";
import { keyOf } from "../stores/keys.ts";
import type { SqlDriver } from "../stores/sql-driver.ts";
import {
  checkSqlArguments,
  createTables,
  sessionColumn,
  statement,
  uncached,
  withTables,
} from "../stores/sql-tables.ts";
import { checkFileKey } from "./arguments.ts";
import { fromBase64, toBase64 } from "./references.ts";

export interface SqlFilesOptions {
  /** `isolane_files` by default. */
  readonly table?: string;
}

/** As base64, which is what every driver can carry, this stays under the 2 MB that Durable Objects and D1 allow a row. */
const bytesPerRow = 1_200_000;

/** Durable Objects and D1 allow a statement 100 parameters. */
const rowsPerInsert = 20;

/**
 * Keeps sessions' files in a SQL database, in a table that it makes when it first needs it.
 *
 * @example
 * const driver = postgres(pool);
 * const chat = session(assistant, { store: sqlStore(driver), files: sqlFiles(driver), id });
 */
export function sqlFiles(driver: SqlDriver, { table = "isolane_files" }: SqlFilesOptions = {}): FileStore {
  checkSqlArguments("sqlFiles", driver, table);
  const sql = statementsFor(table, driver.dialect);
  const run = withTables(driver, sql.create);

  return {
    async put(id, key, { mediaType, bytes }) {
      checkFileKey(id, key);
      const pieces = Array.from({ length: Math.ceil(bytes.length / bytesPerRow) || 1 }, (_, part) =>
        toBase64(bytes.subarray(part * bytesPerRow, (part + 1) * bytesPerRow)),
      );
      await run(sql.put(keyOf(id), key, mediaType, pieces));
    },

    async get(id, key) {
      checkFileKey(id, key);
      const rows = await run(sql.get(keyOf(id), key));
      const [first] = rows;
      if (!first || Number(first.parts) !== rows.length) return undefined;
      const pieces = rows.map((row) => fromBase64(String(row.data)));
      const bytes = new Uint8Array(pieces.reduce((sum, piece) => sum + piece.length, 0));
      let at = 0;
      for (const piece of pieces) {
        bytes.set(piece, at);
        at += piece.length;
      }
      return { mediaType: String(first.media_type), bytes };
    },

    async delete(id) {
      await run(sql.delete(keyOf(id)));
    },
  };
}

function statementsFor(table: string, dialect: SqlDriver["dialect"]) {
  const files = `"${table}"`;
  return {
    create: () =>
      createTables(table, dialect, [
        `${files} (${sessionColumn(dialect)}, file TEXT NOT NULL, part INTEGER NOT NULL, parts INTEGER NOT NULL, ` +
          "media_type TEXT NOT NULL, data TEXT NOT NULL, PRIMARY KEY (session, file, part))",
      ]),

    put: (session: string, key: string, mediaType: string, pieces: readonly string[]) =>
      Array.from({ length: Math.ceil(pieces.length / rowsPerInsert) }, (_, batch) => {
        const first = batch * rowsPerInsert;
        const rows = pieces.slice(first, first + rowsPerInsert);
        const values = rows.map((_, index) => `(?, ?, ${first + index}, ${pieces.length}, ?, ?)`);
        return statement(
          `INSERT INTO ${files} (session, file, part, parts, media_type, data) VALUES ${values.join(", ")} ` +
            "ON CONFLICT DO NOTHING",
          ...rows.flatMap((data) => [session, key, mediaType, data]),
        );
      }),

    get: (session: string, key: string) => [
      statement(
        `SELECT parts, media_type, data FROM ${files} WHERE session = ? AND file = ?${uncached(dialect)} ORDER BY part`,
        session,
        key,
      ),
    ],

    delete: (session: string) => [statement(`DELETE FROM ${files} WHERE session = ?`, session)],
  };
}
