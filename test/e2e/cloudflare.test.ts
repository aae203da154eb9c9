import { describe, expect, test } from "vitest";
import { eventsOf, outline } from "../server/kit.ts";
import { servesConversations } from "./server/cases.ts";
import { openRig, patiently, type Server } from "./server/rig.ts";

const rig = await openRig();
const { desk } = rig;
const start = (state: string) => rig.workerd("durable-worker", state);

const ask = (server: Server, id: string, action: string, body?: unknown) =>
  fetch(`${server.url}/test/${id}/${action}`, { method: "POST", body: JSON.stringify(body) });
const serverCode = async (...request: Parameters<typeof ask>): Promise<any> => (await ask(...request)).json();
const history = async (server: Server, id: string) => outline((await server.at(id).standing()).messages);

describe("on Durable Objects", () => servesConversations(rig, () => start("cases")));

test("after kill -9 mid-tool, the alarm finishes each run with no client there", async () => {
  const before = await start("crash");
  for (const id of ["work", "redo"]) {
    await (await before.at(id).send(id)).body!.cancel();
    await desk.arrival(id);
  }
  // The only sign of a recovery that needs no request: this steer makes the run call a tool again.
  await before.at("work").call("POST", "/steer", { input: "redo" });
  await before.kill();

  const after = await start("crash");
  await Promise.all([desk.release("redo", 2), desk.release("work", 2)]);
  for (const id of ["work", "redo"]) {
    await expect.poll(async () => (await serverCode(after, id, "inspect")).alarm, patiently).toBeNull();
    expect(desk.of(id).map(({ caller }) => caller)).toEqual(["ann", "ann"]);
  }
  const redone = ["user: redo", "assistant: ", "tool: ok", "assistant: Heard done"];
  expect(await history(after, "redo")).toEqual(redone);
  expect(await history(after, "work")).toEqual(["user: work", "assistant: ", "tool: abandoned", ...redone]);
});

test("a scheduled run survives a restart, and fires once though it is cut off", async () => {
  const first = await start("later");
  const at = Date.now() + 3000;
  await serverCode(first, "later", "schedule", { input: "work", at, caller: "cron" });
  await first.kill();
  expect(desk.of("later")).toEqual([]);

  const second = await start("later");
  expect((await desk.arrival("later")).caller).toBe("cron");
  expect(Date.now()).toBeGreaterThanOrEqual(at);
  await second.kill();

  const third = await start("later");
  await expect.poll(async () => (await history(third, "later")).length, patiently).toBe(4);
  await expect.poll(async () => (await serverCode(third, "later", "inspect")).alarm, patiently).toBeNull();
  expect([desk.of("later").length, (await history(third, "later")).length]).toEqual([1, 4]);
});

test("scheduled runs wait their turn in order, and can be replaced or taken back", async () => {
  const server = await start("agenda");
  const plan = (input: string, at: number, name?: string) =>
    serverCode(server, "agenda", "schedule", { input, at, name });
  const running = eventsOf(await server.at("agenda").send("work"));
  const far = Date.now() + 3_600_000;
  const name = await plan("never", far);
  await plan("replaced", far, "second");
  await plan("one", 0);
  await plan("two", 1, "second");
  expect(await serverCode(server, "agenda", "unschedule", name)).toBe(true);
  expect(await serverCode(server, "agenda", "unschedule", name)).toBe(false);
  await desk.release("agenda");
  await running;
  await expect.poll(async () => (await serverCode(server, "agenda", "inspect")).alarm, patiently).toBeNull();
  expect((await history(server, "agenda")).slice(4)).toEqual([
    "user: one",
    "assistant: Heard one",
    "user: two",
    "assistant: Heard two",
  ]);
});

test("deleting leaves no storage and no alarm, and reading makes none", async () => {
  const server = await start("delete");
  const chat = server.at("gone");
  await eventsOf(chat.send("hi"));
  await serverCode(server, "gone", "schedule", { input: "later", at: Date.now() + 3_600_000 });
  expect(await serverCode(server, "gone", "inspect")).toEqual({ tables: 3, alarm: expect.any(Number) });
  await chat.call("DELETE", "");
  await Promise.all([chat.standing(), eventsOf(chat.follow()), chat.stop()]);
  expect(await serverCode(server, "gone", "inspect")).toEqual({ tables: 0, alarm: null });
});

test("a page can neither name its caller nor give an object orders", async () => {
  const server = await start("forge");
  const chat = server.at("forge");
  const order = { type: "send", caller: "admin", input: { role: "user", content: [{ type: "text", text: "work" }] } };
  expect((await ask(server, "forge", "order", { id: "forge", order })).status).toBe(404);
  expect((await chat.call("POST", "/schedule", { input: "work", at: 0 })).status).toBe(404);
  const events = eventsOf(chat.call("POST", "/runs", { input: "work", caller: "admin", type: "schedule" }));
  await desk.release("forge");
  await events;
  expect(desk.of("forge").map(({ caller }) => caller)).toEqual(["ann"]);
});
