import { type ChildProcess, fork } from "node:child_process";
import { once } from "node:events";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import pg from "pg";
import { afterAll, afterEach, beforeAll, describe, expect, test } from "vitest";
import { sqlFiles } from "../../src/session/files/exports.ts";
import { postgres, sqlStore } from "../../src/session/stores/exports.ts";
import { bundle, tempFolder } from "../support/e2e.ts";
import { startPostgres } from "../support/postgres.ts";
import { counted, countUp } from "./stores/count-up.ts";
import { sqlCases } from "./stores/sql-cases.ts";

const server = await startPostgres();

describe.skipIf(!server)("PostgreSQL", () => {
  let folder: ReturnType<typeof tempFolder>;
  const pools: pg.Pool[] = [];
  const children: ChildProcess[] = [];

  function newPool(options: pg.PoolConfig = {}) {
    pools.push(new pg.Pool({ connectionString: server!.url, ...options }));
    return pools.at(-1)!;
  }
  const storeOn = (pool = newPool(), table?: string) => sqlStore(postgres(pool), { table }) as Required<any>;
  function child(action: string, table = "isolane_log") {
    const process = fork(join(folder.path, "child.mjs"), [action, server!.url, table], { execArgv: [] });
    children.push(process);
    return { process, ready: once(process, "message"), exit: once(process, "exit").then(([code]) => code) };
  }
  function gate() {
    let open!: () => void;
    return { opened: new Promise<void>((resolve) => (open = resolve)), open };
  }
  const ran = async () => "ran";
  const range = (length: number) => Array.from({ length }, (_, n) => n);

  beforeAll(async () => {
    folder = tempFolder();
    const script = await bundle("test/e2e/stores/postgres-child.ts", { platform: "node" });
    writeFileSync(join(folder.path, "child.mjs"), script);
  });
  afterEach(async () => {
    for (const each of children.splice(0)) each.kill("SIGKILL");
    await Promise.all(pools.splice(0).map((pool) => pool.end()));
  });
  afterAll(async () => {
    await server?.stop();
    folder.remove();
  });

  for (const { name, run } of sqlCases(() => postgres(pools[0] ?? newPool()))) test(name, run);

  test("eight processes that start at once on a new table race for appends and take turns at a lock", async () => {
    const started = range(8).map(() => child("count", "eight"));
    await Promise.all(started.map(({ ready }) => ready));
    for (const { process } of started) process.send("go");
    expect(await Promise.all(started.map(({ exit }) => exit))).toEqual(Array(8).fill(0));
    const store = storeOn(newPool(), "eight");
    expect(await store.read("count")).toEqual(counted(80));
    expect(await store.read("locked")).toHaveLength(40);
  });

  test("a lock is freed when its holder is killed", async () => {
    const holder = child("hold");
    await holder.ready;
    const store = storeOn();
    expect(await store.lock("held", ran, { ifAvailable: true })).toBeUndefined();
    expect(await storeOn(newPool(), "other").lock("held", ran, { ifAvailable: true })).toBe("ran");
    const waiting = store.lock("held", ran);
    holder.process.kill("SIGKILL");
    expect(await waiting).toBe("ran");
  });

  test("an aborted wait for another process's lock leaves nothing held", async () => {
    const [mine, theirs] = [storeOn(), storeOn()];
    await theirs.lock("a", () =>
      expect(mine.lock("a", ran, { signal: AbortSignal.timeout(50) })).rejects.toThrow(/timeout/),
    );
    const controller = new AbortController();
    const asked = mine.lock("a", ran, { signal: controller.signal });
    controller.abort(new Error("stop"));
    await expect(asked).rejects.toThrow("stop");
    // The pool's requests go in order, so the abandoned one has been granted by the time that this one is.
    await mine.lock("b", ran);
    await pools.shift()!.end();
    expect(await theirs.lock("a", ran, { ifAvailable: true })).toBe("ran");
  });

  test.each([10, 2, 1])(
    "a pool of %i serves 100 holders and 100 waiters, each with a store of its own",
    async (max) => {
      const [holders, waiters] = [newPool({ max }), newPool({ max })];
      const [allHold, release] = [gate(), gate()];
      const turn = async (pool: pg.Pool, id: string) => {
        await pool.query("SELECT 1");
        return storeOn(pool).append(id, (await storeOn(pool).read(id)).length, [{}]);
      };
      const ids = range(100).map((n) => `${max}/${n}`);
      let holding = 0;
      const held = ids.map((id) =>
        storeOn(holders).lock(id, async () => {
          if (++holding === 100) allHold.open();
          await release.opened;
          return turn(holders, id);
        }),
      );
      await allHold.opened;
      const waiting = ids.map((id) => storeOn(waiters).lock(id, () => turn(waiters, id)));
      expect(await Promise.all(ids.map((id) => turn(waiters, id)))).toEqual(Array(100).fill(true));
      release.open();
      expect(await Promise.all([...held, ...waiting])).toEqual(Array(200).fill(true));
    },
  );

  test("a process with a pool of one exits once it has ended the pool", async () => {
    expect(await child("alone").exit).toBe(0);
  });

  test("a connection lost during an append gives a store error", async () => {
    const store = storeOn(newPool({ application_name: "cut" }));
    await store.append("cut", 0, [{}]);
    const blocker = await newPool().connect();
    await blocker.query("BEGIN; LOCK isolane_log");
    const appending = store.append("cut", 1, [{}]).catch((error) => error.code);
    const cut =
      "SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE application_name = 'cut' AND wait_event_type = 'Lock'";
    const admin = newPool();
    await expect.poll(async () => (await admin.query(cut)).rowCount, { timeout: 10_000 }).toBe(1);
    blocker.release(true);
    expect(await appending).toBe("store");
    expect(await store.read("cut")).toHaveLength(1);
  });

  test("a server that refuses the connection gives a store error from lock", async () => {
    const store = storeOn(newPool({ connectionString: `${server!.url}_missing` }));
    await expect(store.lock("a", ran)).rejects.toMatchObject({ code: "store" });
  });

  test("races give false, not errors, where the default isolation is serializable", async () => {
    const store = storeOn(newPool({ options: "-c default_transaction_isolation=serializable" }));
    await Promise.all(range(6).map(() => countUp(store, "strict", 5)));
    expect(await store.read("strict")).toEqual(counted(30));
  });

  test("deletes that race with first appends leave whole logs", async () => {
    const store = storeOn();
    const churn = async () => {
      for (const _ of range(60)) {
        await Promise.all([store.append("churn", 0, [{}, {}]), store.delete("churn")]);
        expect([0, 2]).toContain((await store.read("churn")).length);
      }
    };
    await Promise.all(range(4).map(churn));
  });

  test("a role that may not create tables uses existing ones", async () => {
    await storeOn().read("a");
    await newPool().query("CREATE ROLE app LOGIN; GRANT ALL ON isolane_log, isolane_log_heads TO app");
    const store = storeOn(newPool({ connectionString: server!.url.replace("postgres@", "app@") }));
    expect(await store.append("role", 0, [{}])).toBe(true);
  });

  test("a turn at the end of a long log reads few rows", async () => {
    const pool = newPool({ max: 1 });
    await storeOn(pool, "long").append("a", 0, Array(10_000).fill({ id: "e" }));
    await pool.query("ANALYZE long");
    let most = 0;
    const explain = async ({ sql, params }) => {
      let n = 0;
      const { rows } = await pool.query(
        `EXPLAIN (ANALYZE, FORMAT JSON) ${sql.replaceAll("?", () => `$${++n}`)}`,
        params,
      );
      const counts = JSON.stringify(rows).matchAll(/"(?:Actual Rows|Rows Removed by [^"]+)":(\d+)/g);
      most = Math.max(most, ...Array.from(counts, ([, count]) => Number(count)));
    };
    const transact = async (statements) => {
      for (const each of statements) await explain(each);
      return [];
    };
    const store = sqlStore({ dialect: "postgres", transact }, { table: "long" });
    await store.append("a", 10_000, [{ after: "e" }]);
    await store.read("a", 10_000);
    expect(most).toBe(2);
  });

  test("no read can be answered from a cache such as Hyperdrive's", async () => {
    const driver = postgres(newPool());
    const cache = new Map();
    const transact = async (statements) => {
      const text = JSON.stringify(statements);
      if (statements.some(({ sql }) => !sql.startsWith("SELECT") || /NOW\(\)/.test(sql)))
        return driver.transact(statements);
      if (!cache.has(text)) cache.set(text, await driver.transact(statements));
      return cache.get(text);
    };
    const [store, files] = [sqlStore, sqlFiles].map((make) => make({ ...driver, transact })) as any[];
    const look = async () => [
      await store.read("cached"),
      await store.list({ prefix: "cached" }),
      await store.append("cached", 1, []),
      await store.append("cached", 1, [{ after: "other" }]),
      (await files.get("cached", "key"))?.mediaType,
    ];
    await look();
    await store.append("cached", 0, [{}]);
    await files.put("cached", "key", { mediaType: "a/b", bytes: new Uint8Array(1) });
    expect(await look()).toEqual([[{}], ["cached"], true, false, "a/b"]);
    expect(cache.size).toBe(0);
  });

  test("locks can be turned off, and LISTEN goes with them", () => {
    const { lock, watch } = sqlStore(postgres(newPool(), { lock: false }));
    expect([lock, watch]).toEqual([undefined, undefined]);
  });
});
