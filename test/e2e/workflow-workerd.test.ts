import { beforeAll, describe, expect, test } from "vitest";
import { openRig, patiently, type Server } from "./server/rig.ts";
import { followAndSignOff, jobAt, killAndFinish } from "./workflow/cases.ts";

const rig = await openRig();
const start = (state: string) => rig.workerd("../workflow/worker", state);

const serverCode = async (server: Server, id: string, method: string, ...args: unknown[]): Promise<any> =>
  (await fetch(`${server.url}/test/${id}/${method}`, { method: "POST", body: JSON.stringify(args) })).json();

test("after kill -9, the alarms finish the jobs with no request, and no step runs twice", async () => {
  const server = await killAndFinish(rig, await start("crash"), () => start("crash"));
  await expect.poll(() => serverCode(server, "working", "index"), patiently).toBe("completed");
  await server.kill();
});

describe("a job's Durable Object", () => {
  let server: Server;
  beforeAll(async () => {
    server = await start("plain");
    return server.kill;
  });
  const call = (id: string, method: string, ...args: unknown[]) => serverCode(server, id, method, ...args);

  test("is followed by a page and signed off, and then has no alarm", async () => {
    await followAndSignOff(rig, server);
    await expect.poll(() => call("whole", "storage"), patiently).toMatchObject({ alarm: null });
    expect((await call("whole", "log")).length).toBeGreaterThan(10);
  });

  test("sleeps until its day is over, and leaves nothing once it is deleted", async () => {
    await call("day", "start", { sleepMs: 86_400_000 }, { caller: "cron" });
    for (const name of ["file", "pay", "stock"]) await rig.desk.release(`day.${name}`);
    const [{ until }] = (await call("day", "idle")).waits;
    await expect.poll(() => call("day", "storage"), patiently).toMatchObject({ alarm: until });
    expect(await call("day", "index")).toBe("paused");
    expect(await call("day", "start", { sleepMs: 1 })).toEqual({ thrown: "conflict" });
    await call("day", "delete");
    await expect.poll(() => call("day", "storage"), patiently).toEqual({ alarm: null, tables: 0 });
    expect([await call("day", "index"), await call("day", "status")]).toEqual(["deleted", null]);

    await call("day", "start", { sleepMs: 1 });
    await rig.desk.arrival("day.file", 2);
    await jobAt(server, "day").cancel();
    expect((await call("day", "idle")).status).toBe("cancelled");
  });

  test("stores nothing for a job that is only asked about", async () => {
    expect((await server.at("nobody").call("GET", "/events")).status).toBe(404);
    await jobAt(server, "nobody").delete();
    expect(await call("nobody", "storage")).toEqual({ alarm: null, tables: 0 });
  });
});
