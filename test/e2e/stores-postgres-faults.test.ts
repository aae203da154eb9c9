import { once } from "node:events";
import net from "node:net";
import { agent, tool } from "isolane";
import { postgres, session, sqlStore } from "isolane/session";
import { scriptedModel } from "isolane/testing";
import pg from "pg";
import { afterAll, afterEach, describe, expect, test, vi } from "vitest";
import * as z from "zod";
import { startPostgres } from "../support/postgres.ts";

const server = await startPostgres();
const cleanups: (() => unknown)[] = [];
const patiently = { timeout: 15_000 };
const ran = async () => "ran";

function newPool(options: pg.PoolConfig = {}) {
  const pool = new pg.Pool({ connectionString: server!.url, ...options });
  cleanups.push(() => pool.ending || pool.end());
  return pool;
}
const storeOn = (pool = newPool()) => sqlStore(postgres(pool)) as Required<any>;
const isFree = async (store, id) => (await store.lock(id, ran, { ifAvailable: true })) === "ran";

/** A pool whose queries pass through `intercept`, and which hears no notification while `deaf` is set. */
function behindPooler(intercept = (_sql: string) => {}) {
  const pool = Object.assign(newPool(), { deaf: false, headReads: 0 });
  pool.on("connect", (client: any) => {
    const { emit, query } = client;
    client.emit = (name, ...rest) => (pool.deaf && name === "notification") || emit.call(client, name, ...rest);
    client.query = async (sql, params) => {
      if (sql.startsWith("SELECT entries, writer")) pool.headReads++;
      intercept(sql);
      return query.call(client, sql, params);
    };
  });
  return pool;
}

/** A pool behind a relay. `silence()` makes the connections that hold locks carry nothing, not even their closing. */
async function behindRelay() {
  const links: { hasLocks?: boolean; silent?: boolean }[] = [];
  const target = new URL(server!.url);
  const relay = net.createServer((client) => {
    const database = net.connect(Number(target.port), target.hostname);
    const link: (typeof links)[number] = {};
    links.push(link);
    client.on("data", (data) => {
      link.hasLocks ||= data.includes("pg_try_advisory_lock");
      if (!link.silent) database.write(data);
    });
    client.on("close", () => link.silent || database.destroy());
    database.pipe(client);
    for (const socket of [client, database]) socket.on("error", () => {});
  });
  await once(relay.listen(0, "127.0.0.1"), "listening");
  cleanups.push(() => relay.close());
  const { port } = relay.address() as net.AddressInfo;
  const silence = () => links.map((link) => (link.silent = link.hasLocks));
  return { pool: newPool({ connectionString: server!.url.replace(target.port, String(port)) }), silence };
}

/** Watches a session, and resolves once the store has stopped polling for it or, with `polls`, has begun. */
async function watching(pool: ReturnType<typeof behindPooler>, id: string, polls = false) {
  const heard = vi.fn();
  cleanups.unshift(storeOn(pool).watch(id, heard));
  await expect.poll(() => pool.headReads, patiently).toBeGreaterThan(polls ? 2 : 0);
  let before = -1;
  const isSteady = () => {
    const steady = before === pool.headReads;
    before = pool.headReads;
    return steady;
  };
  if (!polls) await expect.poll(isSteady, { ...patiently, interval: 600 }).toBe(true);
  return heard;
}

describe.skipIf(!server)("PostgreSQL", () => {
  afterEach(async () => {
    for (const cleanup of cleanups.splice(0)) await cleanup();
  });
  afterAll(() => server?.stop());

  test("a lock connection that falls silent is replaced, and its locks are neither lost nor left behind", async () => {
    const { pool, silence } = await behindRelay();
    const [store, other] = [storeOn(pool), storeOn()];
    const holders = async () => (await newPool().query("SELECT pid FROM pg_locks WHERE locktype = 'advisory'")).rows;
    await store.lock("held", async () => {
      const [{ pid }] = await holders();
      silence();
      expect(await store.lock("next", ran)).toBe("ran");
      const admin = newPool();
      const sql = "SELECT pid FROM pg_locks WHERE locktype = 'advisory' AND pid <> $1";
      await expect.poll(async () => (await admin.query(sql, [pid])).rowCount, patiently).toBe(1);
      expect(await isFree(other, "held")).toBe(false);
    });
    expect(await isFree(other, "held")).toBe(true);
  }, 30_000);

  test("locks are taken again when every connection is lost, and a run keeps its tool's result", async () => {
    const admin = newPool();
    const holder = async () => (await admin.query("SELECT pid FROM pg_locks WHERE locktype = 'advisory'")).rows[0]?.pid;
    async function execute() {
      const first = await holder();
      await admin.query("SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE application_name = 'doomed'");
      await expect.poll(async () => ((await holder()) ?? first) !== first, patiently).toBe(true);
      return { recovered: (await open(storeOn()).recover()) !== undefined };
    }
    const tools = { pay: tool({ input: z.object({}), execute }) };
    const assistant = agent({ model: scriptedModel([{ calls: [{ name: "pay" }] }, "done"]), tools });
    const open = (store) => session(assistant, { store, id: "paying" });
    const { messages } = await open(storeOn(newPool({ application_name: "doomed" }))).run("pay");
    expect(messages[2]).toMatchObject({ status: "ok", content: [{ text: '{"recovered":false}' }] });
    expect(await holder()).toBeUndefined();
  });

  test("work goes on, and ends, while its lock cannot be taken again", async () => {
    let down = false;
    const pool = behindPooler(() => expect(down).toBe(false));
    const other = storeOn();
    const result = await storeOn(pool).lock("down", async () => {
      down = true;
      await expect.poll(() => isFree(other, "down"), patiently).toBe(true);
      return "done";
    });
    expect(result).toBe("done");
  });

  test("a watcher is woken by another server's append and deletion, with no polling", async () => {
    const pool = behindPooler();
    const heard = await watching(pool, "woken");
    const [other, before] = [storeOn(), pool.headReads];
    await other.append("not watched", 0, [{}]);
    await other.append("woken", 5, [{}]);
    await other.append("woken", 0, [{}]);
    await other.delete("woken");
    await expect.poll(() => heard.mock.calls.length, patiently).toBe(2);
    expect(pool.headReads).toBe(before);
  });

  test.each(["never hears", "stops hearing", "is refused"])("a LISTEN that %s gives way to polling", async (fault) => {
    const pool = behindPooler((sql) => fault === "is refused" && expect(sql).not.toContain("LISTEN"));
    pool.deaf = fault === "never hears";
    const other = storeOn();
    await storeOn(pool).lock(fault, async () => {
      const heard = await watching(pool, fault, fault !== "stops hearing");
      pool.deaf = true;
      await other.append(fault, 0, [{}]);
      await expect.poll(() => heard.mock.calls.length, patiently).toBe(1);
      expect(await isFree(other, fault)).toBe(false);
    });
  });

  test("a run that would poll once in ten minutes is stopped from elsewhere, behind a deaf pooler too", async () => {
    for (const deaf of [false, true]) {
      const model = scriptedModel([{ stall: true }]);
      const open = (store) => session(agent({ model }), { store, id: `stopped ${deaf}`, pollMs: 60_000 });
      const running = open(storeOn(Object.assign(behindPooler(), { deaf }))).run("hi");
      await expect.poll(() => model.requests.length, patiently).toBe(1);
      await open(storeOn()).stop();
      expect((await running).status).toBe("aborted");
    }
  });

  test("the connection goes back to the pool without its LISTEN, and a watcher does not hold up the pool's end", async () => {
    const pool = behindPooler();
    await watching(pool, "ending");
    await cleanups.shift()!();
    await expect.poll(() => pool.idleCount === pool.totalCount, patiently).toBe(true);
    const channels = Array.from({ length: pool.totalCount }, async () => {
      const client = await pool.connect();
      return client.query("SELECT pg_listening_channels()").finally(() => client.release());
    });
    expect((await Promise.all(channels)).flatMap(({ rows }) => rows)).toEqual([]);
    await watching(pool, "ending");
    await pool.end();
  });
});
