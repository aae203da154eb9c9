import { jobClient } from "isolane/client";
import { expect, onTestFinished } from "vitest";
import { patiently, type Rig, type Server } from "../server/rig.ts";

export const jobAt = (server: Server, id: string, user = "ann") =>
  jobClient({ url: `${server.url}/api`, id, headers: { "x-user": user }, pollMs: 200 });

export const statusAt = async (server: Server, id: string): Promise<any> =>
  (await server.at(id).call("GET", "")).json();

export const visitsOf = ({ desk }: Rig, id: string) =>
  Object.fromEntries(["file", "pay", "stock", "ship"].map((name) => [name, desk.of(`${id}.${name}`).length]));

/** A page starts a job on one server and follows it. Another user signs it off, maybe on another server. */
export async function followAndSignOff(rig: Rig, server: Server, other = server) {
  const page = jobAt(server, "whole");
  onTestFinished(page.subscribe(() => {}));
  const shows = (fields: object) => expect.poll(() => page.snapshot, patiently).toMatchObject(fields);
  await shows({ status: "none" });
  await page.start({ sleepMs: 200 });
  await shows({ status: "running", steps: [{ name: "clerk", status: "running" }] });
  await rig.desk.release("whole.file");
  await rig.desk.release("whole.pay");
  await shows({ steps: [{ text: "Filed" }, { name: "pay", status: "completed" }, { status: "running" }] });
  await rig.desk.release("whole.stock");
  await shows({ status: "paused", waits: [{ name: "sign-off" }] });
  await jobAt(other, "whole", "boss").send("sign-off", "signed");
  expect((await rig.desk.arrival("whole.ship")).caller).toBe("ann");
  await rig.desk.release("whole.ship");
  await shows({ status: "completed", output: { filed: "Filed", paid: "done", stock: "done", signed: "signed" } });
  expect(visitsOf(rig, "whole")).toEqual({ file: 1, pay: 1, stock: 1, ship: 1 });
}

/** Kills a server with one job in its steps and one asleep. The next server gets no request until both have shipped. */
export async function killAndFinish(rig: Rig, doomed: Server, next: () => Promise<Server>) {
  const { desk } = rig;
  await jobAt(doomed, "working").start({ sleepMs: 100, timeoutMs: 100 });
  await desk.release("working.file");
  await Promise.all([desk.arrival("working.pay"), desk.arrival("working.stock")]);
  await jobAt(doomed, "asleep").start({ sleepMs: 8000, timeoutMs: 100 });
  for (const name of ["file", "pay", "stock"]) await desk.release(`asleep.${name}`);
  await expect.poll(() => statusAt(doomed, "asleep"), patiently).toMatchObject({ status: "paused" });
  await doomed.kill();
  expect([visitsOf(rig, "working").ship, visitsOf(rig, "asleep").ship]).toEqual([0, 0]);

  const server = await next();
  // A wake-up that the dead server held comes back only when the queue's lease on it is over.
  await expect.poll(() => visitsOf(rig, "working").stock, { ...patiently, timeout: 60_000 }).toBe(2);
  await desk.release("working.stock", 2);
  await Promise.all([desk.release("working.ship"), desk.release("asleep.ship")]);

  const outputOf = (id: string) => expect.poll(async () => (await statusAt(server, id)).output, patiently);
  await outputOf("working").toEqual({ filed: "Filed", paid: "abandoned", stock: "done", signed: "timeout" });
  await outputOf("asleep").toEqual({ filed: "Filed", paid: "done", stock: "done", signed: "timeout" });
  expect(visitsOf(rig, "working")).toEqual({ file: 1, pay: 1, stock: 2, ship: 1 });
  expect(visitsOf(rig, "asleep")).toEqual({ file: 1, pay: 1, stock: 1, ship: 1 });
  expect(desk.of("working.ship")[0]?.caller).toBe("ann");
  return server;
}
