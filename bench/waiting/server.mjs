import { createRequire } from "node:module";
import { setTimeout as sleep } from "node:timers/promises";
import { fileURLToPath } from "node:url";
import { queryObjects } from "node:v8";
import { build } from "esbuild";
import pg from "pg";
import PgBoss from "pg-boss";
import { handler } from "../../dist/server.js";
import { pgBossScheduler, postgres, sqlStore } from "../../dist/session.js";
import { support } from "./agent.mjs";

/** Longer than a server keeps the events of a run that has ended, which would otherwise blur the heap. */
const QUIET_SECONDS = 61;
const Timeout = setTimeout(() => {}).constructor;

/** The tests' throwaway cluster. Node 20 cannot import TypeScript by itself. */
async function startPostgres() {
  const source = new URL("../../test/support/postgres.ts", import.meta.url);
  const { outputFiles } = await build({
    entryPoints: [fileURLToPath(source)],
    define: { "import.meta.url": JSON.stringify(source) },
    bundle: true,
    write: false,
    format: "cjs",
    platform: "node",
    packages: "external",
  });
  const module = { exports: {} };
  new Function("module", "require", outputFiles[0].text)(module, createRequire(source));
  const cluster = await module.exports.startPostgres();
  if (!cluster) throw new Error("This benchmark needs PostgreSQL's initdb and postgres.");
  return cluster;
}

async function count(pool, from) {
  return Number((await pool.query(`SELECT count(*) FROM ${from}`)).rows[0].count);
}

function heapMB() {
  gc();
  gc();
  return Number((process.memoryUsage().heapUsed / 1e6).toFixed(2));
}

async function requestRefunds(chats, from, to) {
  let next = from;
  async function customer() {
    while (next < to) await chats.conversation(`chat-${next++}`).send("Refund order 17.");
  }
  await Promise.all(Array.from({ length: 16 }, customer));
}

async function measure(pool, chats, waiting) {
  // Each run has asked for a check that it is still alive.
  while (await count(pool, "pgboss.job WHERE name = 'isolane' AND start_after < now() + '1 hour'")) await sleep(1000);
  const seconds = waiting > 0 ? QUIET_SECONDS : 10;
  let queries = 0;
  const onQuery = () => queries++;
  pool.on("acquire", onQuery);
  await sleep(seconds * 1000);
  pool.off("acquire", onQuery);
  const held = {
    waiting,
    connectionsInUse: pool.totalCount - pool.idleCount,
    timers: queryObjects(Timeout),
    queriesPerSecond: Number((queries / seconds).toFixed(1)),
    locks: await count(pool, "pg_locks WHERE locktype = 'advisory'"),
    jobs: await count(pool, "pgboss.job WHERE name = 'isolane'"),
  };

  // Old events are dropped by the next run, and not by a timer.
  await chats.conversation("other").send("Hello.");
  await chats.conversation("other").delete();
  return { ...held, heapMB: heapMB() };
}

/** A row of figures with no conversation waiting, and one for each of `sizes`. */
export async function measureServer(sizes, cacheBytes) {
  const cluster = await startPostgres();
  // An idle connection would otherwise have a timer of the pool's.
  const pool = new pg.Pool({ connectionString: cluster.url, idleTimeoutMillis: 0 });
  const boss = new PgBoss({ db: { executeSql: (text, values) => pool.query(text, values) }, schedule: false });
  try {
    await boss.start();
    const store = sqlStore(postgres(pool));
    const chats = handler({
      agent: support,
      store,
      cacheBytes,
      scheduler: pgBossScheduler(boss),
      authorize: () => false,
    });
    const rows = [await measure(pool, chats, 0)];
    for (const size of sizes) {
      await requestRefunds(chats, rows.at(-1).waiting, size);
      rows.push(await measure(pool, chats, size));
    }
    if ((await chats.conversation("chat-0").pending()).length !== 1) throw new Error("The first refund does not wait.");
    return rows;
  } finally {
    await boss.stop();
    await pool.end();
    await cluster.stop();
  }
}
