import { once } from "node:events";
import { setTimeout as sleep } from "node:timers/promises";
import { fetch as fetchWithSockets } from "miniflare";
import { beforeAll, describe, expect, test } from "vitest";
import { eventsOf, messagesIn, outline, refusal } from "../server/kit.ts";
import { openRig, patiently, type Server } from "./server/rig.ts";

const rig = await openRig();
const { desk } = rig;
const start = (state: string) => rig.workerd("product-worker", state);

async function serverCode(server: Server, id: string, action: string, ...args: unknown[]): Promise<any> {
  return (await fetch(`${server.url}/test/${id}/${action}`, { method: "POST", body: JSON.stringify(args) })).json();
}

const image = (bytes: number, fill = "A") => ({
  type: "file",
  url: `data:image/png;base64,${fill.repeat((bytes / 3) * 4)}`,
});

describe("on Durable Objects", () => {
  let server: Server;
  beforeAll(async () => {
    server = await start("product");
    return server.kill;
  });

  async function connect(id: string, headers: Record<string, string>) {
    const url = `${server.url}/api/${id}/socket`;
    const { webSocket: socket, status } = await fetchWithSockets(url, {
      headers: { ...headers, upgrade: "websocket" },
    });
    if (!socket) throw new Error(`HTTP ${status}`);
    const heard: unknown[] = [];
    socket.addEventListener("message", ({ data }) => heard.push(data));
    socket.accept();
    return { socket, heard };
  }

  test("a socket needs read, and a page of the server's own origin or a listed one", async () => {
    await expect(connect("guarded", {})).rejects.toThrow("403");
    await expect(connect("guarded", { "x-user": "ann", origin: "https://other.test" })).rejects.toThrow("403");
    for (const origin of [server.url, "https://app.test"]) {
      const { socket } = await connect("guarded", { "x-user": "ann", origin });
      socket.send("ping");
      expect((await once(socket, "message"))[0].data).toBe("pong");
      socket.close(1000);
    }
    expect((await server.at("guarded").read()).features).toEqual(expect.arrayContaining(["socket", "files"]));
  });

  test("an idle socket lets its object sleep, and then hears only that something changed", async () => {
    const { socket, heard } = await connect("idle", { "x-user": "ann" });
    const plain = await connect("plain-idle", { "x-user": "ann" });
    const before = await serverCode(server, "idle", "activity");
    for (let second = 0; second < 12; second++) {
      socket.send("ping");
      await sleep(1000);
    }
    expect([new Set(heard), await serverCode(server, "idle", "activity")]).toEqual([new Set(["pong"]), before]);
    for (const [id, page] of [
      ["idle", { socket, heard }],
      ["plain-idle", plain],
    ] as const) {
      page.socket.send("anything");
      for (const change of [() => eventsOf(server.at(id).send("a secret")), () => server.at(id).call("DELETE", "")]) {
        await sleep(200);
        page.heard.length = 0;
        await change();
        await expect.poll(() => new Set(page.heard)).toEqual(new Set(["changed"]));
      }
      page.socket.close();
    }
    expect((await serverCode(server, "idle", "activity")).made).toBe(2);
  });

  test("a poll reads the same few rows at any age", async () => {
    async function rowsPerPoll(turns: number) {
      const id = `aged-${turns}`;
      for (let turn = 0; turn < turns; turn++) await serverCode(server, id, "send", "hi");
      await sleep(400);
      const { cursor } = await server.at(id).read({ limit: 1 });
      const before = await serverCode(server, id, "activity");
      await server.at(id).read({ after: cursor });
      return (await serverCode(server, id, "activity")).rowsRead - before.rowsRead;
    }
    const young = await rowsPerPoll(2);
    expect([young < 10, await rowsPerPoll(20)]).toEqual([true, young]);
  });

  test("the server's own code acts on a conversation, and gets the real errors", async () => {
    const { status, pending } = await serverCode(server, "staff", "send", "pay", { caller: "customer" });
    expect([status, await serverCode(server, "staff", "pending")]).toEqual(["paused", pending]);
    const answer = { callId: pending[0].call.id, approved: true };
    const answering = serverCode(server, "staff", "answer", answer, { caller: "staff" });
    await desk.release("staff");
    expect([(await answering).text, desk.of("staff")[0]!.caller]).toEqual(["Heard done", "customer"]);
    expect((await serverCode(server, "staff", "answer", answer)).error.code).toBe("conflict");
    expect((await serverCode(server, "staff", "answer", { ...answer, callId: "?" })).error.code).toBe("config");
    await serverCode(server, "staff", "delete");
    expect(await serverCode(server, "staff", "messages")).toEqual([]);
  });

  test("a subclass's alarm fires once at its own time, and its tables outlive a deletion", async () => {
    const chat = server.at("own");
    const at = Date.now() + 6500;
    await serverCode(server, "own", "remind", at);
    await eventsOf(chat.send("hi"));
    await chat.call("DELETE", "");
    expect(await serverCode(server, "own", "inspect")).toMatchObject({ alarm: at, reminders: [] });
    await expect.poll(async () => (await serverCode(server, "own", "inspect")).alarm, patiently).toBeNull();
    await eventsOf(chat.send("hi"));
    await chat.call("DELETE", "");
    await expect
      .poll(async () => (await serverCode(server, "own", "inspect")).tables)
      .toEqual(["isolane_alarm", "reminders"]);
    const { reminders } = await serverCode(server, "own", "inspect");
    expect(reminders.map((reminder: any) => reminder.at >= at)).toEqual([true]);
  });

  test("an alarm whose reads fail comes again", async () => {
    await serverCode(server, "flaky", "schedule", { input: "redo", at: Date.now() + 500 });
    await serverCode(server, "flaky", "breakStorage", Date.now() + 1500);
    await desk.release("flaky");
    expect(server.log()).toContain("The disk is busy");
  });

  test("an object whose approval waits has no alarm before the deadline, and none after it", async () => {
    await eventsOf(server.at("deadline").send("refund"));
    await expect.poll(() => serverCode(server, "deadline", "pending")).toHaveLength(1);
    const [{ expiresAt }] = await serverCode(server, "deadline", "pending");
    await expect.poll(() => serverCode(server, "deadline", "realAlarm"), { timeout: 2000 }).toBe(expiresAt);
    await expect.poll(() => serverCode(server, "deadline", "realAlarm"), patiently).toBeNull();
    expect(await serverCode(server, "deadline", "index")).toContainEqual({ id: "deadline", running: 0, waiting: 0 });
    expect((await serverCode(server, "deadline", "messages")).at(-2).notice.status).toBe("denied");
    expect(desk.of("deadline")).toEqual([]);
  });

  test("a scheduled notice takes the place of input with its name, and denies nothing", async () => {
    await eventsOf(server.at("notice").send("pay"));
    await serverCode(server, "notice", "schedule", { input: "hi", at: Date.now() + 300, name: "n" });
    await serverCode(server, "notice", "schedule", { input: "Day two", at: 0, name: "n", notice: true });
    await sleep(600);
    const [{ call }] = await serverCode(server, "notice", "pending");
    await serverCode(server, "notice", "answer", { callId: call.id, approved: false });
    const userMessages = async () =>
      (await serverCode(server, "notice", "messages")).filter(({ role }: any) => role === "user");
    await expect.poll(userMessages).toMatchObject([{}, { notice: { type: "scheduled", name: "n" } }]);
  });

  test("files go to R2, and come back through the route", async () => {
    const chat = server.at("photos");
    const [{ content }] = messagesIn(await eventsOf(chat.send([image(3_000_000)])));
    const response = await chat.call("GET", `/files/${encodeURIComponent(content[0].url)}`);
    expect([content[0].url.length < 100, (await response.arrayBuffer()).byteLength]).toEqual([true, 3_000_000]);
  });

  test("without files, an object refuses the file that it could not hold, and goes on with text", async () => {
    const chat = server.at("plain-photos");
    for (const fill of "ABC") await (await chat.send([image(5_700_000, fill)])).arrayBuffer();
    const refused = await chat.send([image(5_700_000)]);
    expect([refused.status, (await refused.json()).error.message]).toEqual([413, expect.stringContaining('"files"')]);
    expect(await refusal(chat.call("POST", "/steer", { input: [image(5_700_000)] }))).toEqual([413, "too-large"]);
    const later = await serverCode(server, "plain-photos", "schedule", { input: [image(5_700_000)], at: 0 });
    expect(later.error.code).toBe("too-large");
    expect((await eventsOf(chat.send("hi"))).at(-1).status).toBe("completed");
    expect((await chat.call("DELETE", "")).status).toBe(200);
  });

  test("a run can be scheduled with a file that is larger than a row", async () => {
    const file = image(3_000_000);
    await serverCode(server, "plain-later", "schedule", { input: [file], at: Date.now() + 100 });
    await expect
      .poll(async () => (await server.at("plain-later").read({ limit: 1 })).lastRun?.status, patiently)
      .toBe("completed");
    expect((await server.at("plain-later").standing()).messages[0].content[0].url === file.url).toBe(true);
  });
});

test("a subclass's far alarm does not put off the recovery of a run", async () => {
  const before = await start("shared-alarm");
  await (await before.at("both").send("redo")).body!.cancel();
  await desk.arrival("both");
  const at = Date.now() + 3_600_000;
  await serverCode(before, "both", "remind", at);
  await before.kill();

  const after = await start("shared-alarm");
  await desk.release("both", 2);
  await expect
    .poll(async () => outline((await after.at("both").standing()).messages).at(-1))
    .toBe("assistant: Heard done");
  expect(await serverCode(after, "both", "inspect")).toMatchObject({ alarm: at, reminders: [] });
  await after.kill();
});

test("after kill -9, background work finishes with no request", async () => {
  const before = await start("background");
  await eventsOf(before.at("study").send("research"));
  await desk.arrival("study");
  await before.kill();

  const after = await start("background");
  await desk.release("study", 2);
  await expect.poll(() => serverCode(after, "study", "realAlarm"), patiently).toBeNull();
  const { messages, running } = await after.at("study").standing();
  expect([messages.flatMap(({ notice }: any) => notice?.status ?? []), messages.length, running]).toEqual([
    ["ok"],
    6,
    false,
  ]);
  expect(desk.of("study").map(({ caller }) => caller)).toEqual(["ann", "ann"]);
  await after.kill();
});

test("after kill -9 at random points, an index kept by onChange agrees with the logs", async () => {
  let seed = 7;
  const random = (below: number) => {
    seed = (seed * 48_271) % 2_147_483_647;
    return seed % below;
  };
  const ids: string[] = [];
  for (let round = 0; round < 3; round++) {
    const server = await start("index");
    const fresh = Array.from({ length: 8 }, (_, n) => `${n % 2 ? "plain" : "chat"}-${round}-${n}`);
    ids.push(...fresh);
    await Promise.all(fresh.map((id) => eventsOf(server.at(id).send("hi"))));
    // Each is left alone after its last request, so that only its alarm can bring the index up to date.
    const requests = fresh.map(async (id, n) => {
      await sleep(random(300));
      await (await (n % 4 < 2 ? server.at(id).call("DELETE", "") : server.at(id).send("pay"))).text();
    });
    const settled = Promise.allSettled(requests);
    await sleep(150 + random(200));
    await server.kill();
    await settled;
  }

  const server = await start("index");
  // Every alarm that the last server left is due by then. No request may wake an object before the index is read.
  await sleep(8000);
  const index = await serverCode(server, "any", "index");
  const logs = await Promise.all(ids.sort().map(async (id) => ({ id, ...(await server.at(id).read()) })));
  const stored = logs.filter(({ log }) => log !== null);
  expect(index).toEqual(stored.map(({ id, running, pending }) => ({ id, running: +running, waiting: pending.length })));
  expect([stored.length < ids.length, index.some(({ waiting }: any) => waiting > 0)]).toEqual([true, true]);
}, 120_000);
