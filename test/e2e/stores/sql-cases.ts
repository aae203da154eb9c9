import { sqlFiles } from "../../../src/session/files/exports.ts";
import { type SqlDriver, sqlStore } from "../../../src/session/stores/exports.ts";
import { fileStoreSuite } from "../../../src/testing/file-store-suite.ts";
import { storeSuite } from "../../../src/testing/store-suite.ts";

function check(holds: boolean, seen: unknown) {
  if (!holds) throw new Error(`Unexpected: ${JSON.stringify(seen)}`);
}

/** The store suite, and the cases that reach under a SQL store. They run inside each runtime. */
export function sqlCases(driver: () => SqlDriver) {
  const exec = (sql: string) => driver().transact([{ sql, params: [] }]);
  const damages = [
    ["bad JSON", 1, "UPDATE damaged SET data = '{' WHERE seq = 1"],
    ["JSON that is no object", 1, "UPDATE damaged SET data = 'null' WHERE seq = 1"],
    ["a missing first entry", 0, "DELETE FROM damaged WHERE seq = 0"],
    ["a missing middle piece", 2, "DELETE FROM damaged WHERE seq = 2 AND part = 1"],
    ["a missing last piece", 2, "DELETE FROM damaged WHERE seq = 2 AND part = 2"],
    ["a missing last entry", 3, "DELETE FROM damaged WHERE seq = 3"],
    ["a missing head", 0, "DELETE FROM damaged_heads"],
  ] as const;

  return [
    ...storeSuite(() => sqlStore(driver())),
    ...fileStoreSuite(() => sqlFiles(driver())),
    {
      name: "a file that has lost a row is missing",
      async run() {
        const files = sqlFiles(driver(), { table: "torn" });
        await files.put("a", "key", { mediaType: "a/b", bytes: new Uint8Array(1_500_000) });
        await exec("DELETE FROM torn WHERE part = 1");
        check((await files.get("a", "key")) === undefined, "a file");
      },
    },
    {
      name: "a head that an earlier release wrote still guards the entry that an append follows",
      async run() {
        const store = sqlStore(driver(), { table: "earlier" });
        await store.append("a", 0, [{ id: "last" }]);
        await exec(`UPDATE earlier_heads SET writer = '${crypto.randomUUID()}'`);
        const outcomes = [
          await store.append("a", 1, [{ after: "x" }]),
          await store.append("a", 1, [{ after: "last" }]),
        ];
        check(outcomes.join() === "false,true", outcomes);
      },
    },
    ...damages.map(([what, position, sql]) => ({
      name: `${what} gives an error that names the session and the entry`,
      async run() {
        const store = sqlStore(driver(), { table: "damaged" });
        await store.delete("chat");
        await store.append("chat", 0, [{}, {}, { text: "x".repeat(1_100_000) }, {}]);
        await exec(sql);
        const error = await store.read("chat").catch((thrown) => thrown);
        check(error.code === "store" && error.message.startsWith(`Entry ${position} of session "chat"`), error.message);
        const overwrote = await store.append("chat", position, [{}, {}]).catch(() => false);
        check(!overwrote, overwrote);
      },
    })),
    {
      name: "an append that fails half way writes nothing",
      async run() {
        const store = sqlStore(driver(), { table: "halfway" });
        await store.append("a", 0, [{}]);
        await exec("INSERT INTO halfway VALUES ('a', 150, 0, 1, '{}')");
        const error = await store.append("a", 1, Array(200).fill({})).catch((thrown) => thrown);
        check(error.code === "store", error);
        await exec("DELETE FROM halfway WHERE seq = 150");
        const log = await store.read("a");
        check(log.length === 1, log);
      },
    },
    {
      name: "tables are made at the next call if making them failed",
      async run() {
        let failures = 1;
        const flaky: SqlDriver = {
          ...driver(),
          async transact(statements) {
            if (statements.some(({ sql }) => sql.startsWith("CREATE")) && failures-- > 0) throw new Error("offline");
            return driver().transact(statements);
          },
        };
        const store = sqlStore(flaky, { table: "order" });
        const outcomes = [
          await store.append("a", 0, [{}]).catch((error) => error.code),
          await store.append("a", 0, [{}]),
        ];
        check(outcomes.join() === "store,true", outcomes);
      },
    },
  ];
}

export const sqlCaseNames = sqlCases(() => {
  throw new Error("Only the names are wanted.");
}).map(({ name }) => name);
