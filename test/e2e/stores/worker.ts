import { DurableObject } from "cloudflare:workers";
import { r2Files } from "../../../src/session/files/exports.ts";
import { d1, durableObjectSql, memoryStore, sqlStore } from "../../../src/session/stores/exports.ts";
import { fileStoreSuite } from "../../../src/testing/file-store-suite.ts";
import { sqlCases } from "./sql-cases.ts";

const runCase = (driver, name) =>
  sqlCases(driver)
    .find((each) => each.name === name)!
    .run();

/** The rows that the engine touches for each operation at the end of a log, with another session's log behind it. */
async function cost(store, length, rowsTouched) {
  const id = `cost ${length}`;
  for (const each of [id, `${id} next`]) await store.append(each, 0, Array(length).fill({ id: "a" }));
  const operations = {
    append: () => store.append(id, length, [{ after: "a" }]),
    refused: () => store.append(id, length, [{ after: "a" }]),
    last: () => store.read(id, length),
    lastTen: () => store.read(id, length - 9),
    list: () => store.list({ prefix: "cost", limit: 1 }),
  };
  const costs = {};
  for (const [name, operation] of Object.entries(operations)) {
    const before = rowsTouched();
    await operation();
    costs[name] = rowsTouched() - before;
  }
  return costs;
}

function d1Cost(database, length) {
  let rows = 0;
  async function batch(statements) {
    const replies = await database.batch(statements);
    for (const { meta } of replies) rows += meta.rows_read + meta.rows_written;
    return replies;
  }
  return cost(sqlStore(d1({ prepare: (sql) => database.prepare(sql), batch })), length, () => rows);
}

export class Sessions extends DurableObject {
  run(name) {
    return runCase(() => durableObjectSql(this.ctx.storage), name);
  }
  cost(length) {
    const { storage } = this.ctx;
    const cursors: any[] = [];
    const exec = (...args) => cursors[cursors.push(storage.sql.exec(...args)) - 1];
    const store = sqlStore(
      durableObjectSql({ sql: { exec }, transactionSync: (work) => storage.transactionSync(work) }),
    );
    return cost(store, length, () => cursors.reduce((sum, cursor) => sum + cursor.rowsRead + cursor.rowsWritten, 0));
  }
  async wipe() {
    const store = sqlStore(durableObjectSql(this.ctx.storage));
    await store.append("a", 0, [{}]);
    await this.ctx.storage.deleteAll();
    return store.append("a", 0, [{}]);
  }
}

let database;
const shared = sqlStore({ dialect: "sqlite", transact: (all) => d1(database).transact(all) }, { table: "shared" });
const memory = memoryStore();

const actions = {
  object: (env, name) => env.SESSIONS.getByName("suite").run(name),
  objectCost: (env, length) => env.SESSIONS.getByName("cost").cost(length),
  wipe: (env) => env.SESSIONS.getByName("wipe").wipe(),
  d1: (env, name) => runCase(() => d1(env.DB), name),
  d1Cost: (env, length) => d1Cost(env.DB, length),
  r2: (env, n) => fileStoreSuite(() => r2Files(env.BUCKET))[n].run(),
  race: (_env, n) => shared.append("race", 0, [{ n }, { n }]),
  raced: () => shared.read("race"),
  turn: () =>
    memory.lock("turns", async () => {
      const { length } = await memory.read("turns");
      await scheduler.wait(20);
      return memory.append("turns", length, [{}]);
    }),
  async watch() {
    // An AbortController throws if any request but its own uses it.
    const controller = new AbortController();
    const stop = memory.watch("watched", () => controller.abort());
    await new Promise((resolve) => controller.signal.addEventListener("abort", resolve));
    stop();
    return "heard";
  },
  poke: async () => memory.append("watched", (await memory.read("watched")).length, [{}]),
};

export default {
  async fetch(request, env) {
    database = env.DB;
    const [action, argument] = await request.json();
    try {
      return Response.json({ value: await actions[action](env, argument) });
    } catch (error) {
      return Response.json({ error: String(error) });
    }
  },
};
