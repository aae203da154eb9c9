import { pgBossScheduler } from "isolane/session";
import pg from "pg";
import PgBoss from "pg-boss";
import { afterAll, describe, expect, test, vi } from "vitest";
import { startPostgres } from "../support/postgres.ts";

const postgres = await startPostgres();
const pool = new pg.Pool({ connectionString: postgres?.url });
// `pool.end()` resolves before its connections have closed, so they may yet hear PostgreSQL stop.
pool.on("error", () => {});
const bosses: PgBoss[] = [];
const PATIENCE = { timeout: 60_000, interval: 100 };
const DAY = 24 * 60 * 60 * 1000;

afterAll(async () => {
  await Promise.all(bosses.map((boss) => boss.stop({ graceful: false })));
  await pool.end();
  await postgres?.stop();
});

/** A server's scheduler. While `database.down`, each of its queries fails. */
async function server(queue: string) {
  const database = { down: false };
  const executeSql = (text: string, values: unknown[]) =>
    database.down ? Promise.reject(new Error("The database is down.")) : pool.query(text, values);
  const boss = new PgBoss({ db: { executeSql }, schedule: false, maintenanceIntervalSeconds: 1 });
  boss.on("error", () => {});
  bosses.push(boss);
  await boss.start();
  const errors: Error[] = [];
  const woken: string[] = [];
  const scheduler = pgBossScheduler(boss, { queue, onError: (error) => errors.push(error as Error) });
  const listen = (host: string) => scheduler.listen(host, async (id) => void woken.push(id));
  return { boss, database, errors, woken, scheduler, listen };
}

async function jobsIn(queue: string): Promise<number> {
  return (await pool.query("SELECT 1 FROM pgboss.job WHERE name = $1", [queue])).rows.length;
}

const drained = (queue: string) => vi.waitFor(async () => expect(await jobsIn(queue)).toBe(0), PATIENCE);

describe.skipIf(!postgres).concurrent("pgBossScheduler", () => {
  test("a wake-up whose database went down during it comes again, and nothing is left unhandled", async () => {
    const [first, second] = [await server("outage"), await server("outage")];
    first.scheduler.listen("h", async () => {
      first.database.down = true;
    });
    await first.scheduler.wake("h", "a", 0);
    await vi.waitFor(() => expect(first.errors[0]?.message).toBe("The database is down."), PATIENCE);
    second.listen("h");
    await drained("outage");
    expect(second.woken).toEqual(["a"]);
  });

  test("a listener that hangs is given up on, and its wake-up comes again", async () => {
    const { scheduler, errors } = await server("hang");
    const listener = vi.fn(async () => {}).mockReturnValueOnce(new Promise(() => {}));
    scheduler.listen("h", listener);
    await scheduler.wake("h", "a", 0);
    await vi.waitFor(() => expect(listener).toHaveBeenCalledTimes(2), PATIENCE);
    expect(errors).toMatchObject([{ code: "timeout" }]);
  });

  test("requests for one time share a job, a later one hides no earlier one, and no finished job stays", async () => {
    const [one, two] = [await server("shared"), await server("shared")];
    const at = Date.now() + 1500;
    await one.scheduler.wake("h", "a", at + DAY);
    await Promise.all([one, two, one, two].map(({ scheduler }) => scheduler.wake("h", "a", at)));
    expect(await jobsIn("shared")).toBe(2);

    const times: number[] = [];
    for (const { scheduler } of [one, two]) scheduler.listen("h", async () => void times.push(Date.now()));
    await vi.waitFor(async () => expect(await jobsIn("shared")).toBe(1), PATIENCE);
    expect(times).toHaveLength(1);
    expect(times[0]).toBeGreaterThanOrEqual(at);
  });

  test("a rejected wake-up comes again, more often than pg-boss would retry it", async () => {
    const { scheduler } = await server("rejected");
    let tries = 0;
    scheduler.listen("h", async () => {
      if (++tries < 5) throw new Error("Not yet.");
    });
    await scheduler.wake("h", "a", 0);
    await vi.waitFor(() => expect(tries).toBe(5), PATIENCE);
    await drained("rejected");
  });

  test("the failed wake-ups of one id share one retry", async () => {
    const { scheduler, boss } = await server("retries");
    for (let at = 0; at < 10; at++) await scheduler.wake("h", "a", at);
    const listener = vi.fn(() => Promise.reject(new Error("Down.")));
    scheduler.listen("h", listener);
    await vi.waitFor(() => expect(listener.mock.calls.length).toBeGreaterThanOrEqual(10), PATIENCE);
    await vi.waitFor(async () => expect(await jobsIn("retries")).toBe(1), PATIENCE);
    await boss.stop({ graceful: false });
  });

  test("a wake-up that reaches a server without its host is reported, and kept for one that has it", async () => {
    const [web, worker] = [await server("hosts"), await server("hosts")];
    web.listen("chat");
    await web.scheduler.wake("review", "doc-1", 0);
    await vi.waitFor(() => expect(web.errors[0]?.message).toMatch(/"doc-1" for the host "review" found no/), PATIENCE);
    worker.listen("review");
    // Each server is as likely as the other to fetch a job, so one of many soon gets through.
    for (let n = 2; n <= 20; n++) await web.scheduler.wake("review", `doc-${n}`, Date.now() + n * 200);
    await vi.waitFor(() => expect(worker.woken).not.toEqual([]), PATIENCE);
    await web.boss.stop({ graceful: false });
    await vi.waitFor(() => expect(new Set(worker.woken).size).toBe(20), PATIENCE);
    expect(web.woken).toEqual([]);
  });

  test("any id arrives as it was, and any time is accepted", async () => {
    const { scheduler, listen, woken } = await server("ids");
    const long = String.fromCharCode(...Array.from({ length: 512 }, (_, index) => 0x4e00 + ((index * 7919) % 20_000)));
    const ids = ["nul\0", "lone\ud800", `'";--`, long];
    for (const id of ids) await scheduler.wake(long, id, Date.now() + 0.5);
    for (const at of [8.64e15, Infinity]) await scheduler.wake(long, "never", at);
    listen(long);
    await vi.waitFor(async () => expect(await jobsIn("ids")).toBe(1), PATIENCE);
    expect(woken.sort()).toEqual(ids.sort());
  });

  test("a backlog of several batches is delivered once, shared between two servers", async () => {
    const [one, two] = [await server("backlog"), await server("backlog")];
    const ids = Array.from({ length: 300 }, (_, index) => `id-${index}`);
    for (const id of ids) await one.scheduler.wake("h", id, 0);
    one.listen("h");
    two.listen("h");
    await drained("backlog");
    expect([...one.woken, ...two.woken].sort()).toEqual(ids.sort());
  });

  test("it starts once the database is back, and stops with its boss", async () => {
    const [{ scheduler, database, boss, listen, woken }, other] = [await server("life"), await server("life")];
    database.down = true;
    await expect(scheduler.wake("h", "lost", 0)).rejects.toThrow("The database is down.");
    listen("h");
    database.down = false;
    await scheduler.wake("h", "a", 0);
    await drained("life");

    await boss.stop({ graceful: false });
    await other.scheduler.wake("h", "b", 0);
    await new Promise((resolve) => setTimeout(resolve, 2500));
    expect(woken).toEqual(["a"]);
  });
});
