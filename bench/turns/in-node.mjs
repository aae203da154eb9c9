// What the benchmark needs of isolane in its own process: the page's client, and a server on PostgreSQL.
import { handler } from "isolane/server";
import { postgres, sqlStore } from "isolane/session";
import pg from "pg";
import { assistant, seed } from "./conversation.mjs";

export { chat } from "isolane/client";
export { startPostgres } from "../../test/support/postgres.ts";

/** PostgreSQL does not report the rows that it touched, so these are the rows that it returned. */
export function postgresHost(connectionString) {
  const pool = new pg.Pool({ connectionString });
  const counts = { read: 0, written: 0, requests: 0 };
  const driver = postgres(pool);
  async function transact(statements) {
    const results = await driver.transact(statements);
    counts.read += results.flat().length;
    return results;
  }
  const store = sqlStore({ ...driver, transact });
  const handle = handler({ agent: assistant, store, authorize: () => true });
  return {
    url: "http://localhost",
    fetch: (url, init) => handle(new Request(url, init)),
    seed: (id, turns) => seed(store, id, turns),
    counts: async () => ({ ...counts }),
    stop: () => pool.end(),
  };
}
