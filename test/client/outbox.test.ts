import { AgentError, agent } from "isolane";
import { memoryStore, session } from "isolane/session";
import { scriptedModel } from "isolane/testing";
import { describe, expect, test, vi } from "vitest";
import { anyTool, fakeTime, flaky, gate, halting, lines, memoryStorage, opened, serve, until } from "./support.ts";

const calls = (...names: string[]) => ({ calls: names.map((name) => ({ id: name, name })) });
const echo = () => ({ model: scriptedModel(() => "Ok") });
const storedIn = async (server: ReturnType<typeof serve>) => lines({ messages: await server.session().messages() });

/** Settles an action that waits between tries. */
async function skipping<T>(work: Promise<T>, ms = 60_000) {
  await vi.advanceTimersByTimeAsync(ms);
  return work;
}

async function waitingToBook() {
  fakeTime();
  const execute = vi.fn(() => "booked");
  const tools = { book: anyTool({ needsApproval: true, execute }) };
  const server = serve({ model: scriptedModel([calls("book"), "Done"]), tools });
  const network = flaky(server);
  const page = server.open({ fetch: network.fetch });
  await skipping(page.send("Go"));
  network.down = true;
  return { execute, network, page };
}

describe("the last answer to a call replaces the earlier ones", () => {
  test("when they have failed", async () => {
    const { execute, network, page } = await waitingToBook();
    expect(await skipping(page.approve("book"))).toMatchObject({ status: "paused", error: { code: "network" } });
    await skipping(page.deny("book"));
    network.down = false;
    expect((await skipping(page.retry())).calls.book!.state).toBe("denied");
    expect(execute).not.toHaveBeenCalled();
  });

  test("when one is still being tried", async () => {
    const { execute, network, page } = await waitingToBook();
    void page.approve("book");
    await vi.advanceTimersByTimeAsync(10);
    const denied = page.deny("book");
    network.down = false;
    expect((await skipping(denied)).calls.book!.state).toBe("denied");
    expect(execute).not.toHaveBeenCalled();
  });
});

describe.each(["over HTTP", "on a session in the page"])("a chat %s", (where) => {
  function setUp(options: any) {
    const server = serve(options);
    const open = (more = {}) =>
      where === "over HTTP" ? server.open(more) : opened({ session: server.session(), ...more });
    return { open, server };
  }

  test("takes a double click for one, and the same words later for two", async () => {
    const { model } = echo();
    const page = setUp({ model }).open();
    await Promise.all([page.send("Yes"), page.send("Yes")]);
    await Promise.all([page.regenerate(new Event("click") as any), page.regenerate(new Event("click") as any)]);
    expect(model.requests).toHaveLength(2);
    expect(lines(await page.send("Yes"))).toEqual(["Yes", "Ok", "Yes", "Ok"]);
  });

  test("lists input that waits, which can be edited and withdrawn", async () => {
    const { model, finish } = halting();
    const { open, server } = setUp({ model });
    const page = open();
    const sent = ["A", "B", "C", "D"].map((text) => page.send(text));
    const { outbox, messages } = await until(page, (now) => lines(now)[1] === "one two ");
    expect(outbox).toEqual(["B", "C", "D"].map((input) => ({ id: expect.any(String), input, state: "waiting" })));
    expect(messages.slice(2).map(({ id }) => id)).toEqual(outbox.map(({ id }) => id));
    sent.push(page.edit(outbox[0]!.id, "B2"), page.withdraw(outbox[1]!.id));
    finish();
    await Promise.all(sent);
    expect((await storedIn(server)).filter((line) => line.length < 3)).toEqual(["A", "B2", "D"]);
    expect(page.snapshot.outbox).toEqual([]);
  });

  test("carries on after a failure without doing a tool again, also after a reload", async () => {
    const execute = vi.fn(() => "booked");
    const model = scriptedModel([calls("book"), new AgentError("provider", "500"), "Done"]);
    const { open } = setUp({ model, tools: { book: anyTool({ execute }) } });
    expect(await open().send("Go")).toMatchObject({ status: "failed", canCarryOn: true });
    const later = open();
    await until(later, ({ canCarryOn }) => canCarryOn);
    const [done] = await Promise.all([later.carryOn(), later.carryOn()]);
    expect(done).toMatchObject({ status: "idle", canCarryOn: false, error: undefined });
    expect(lines(done).slice(2)).toEqual(["book: ok", "Done"]);
    expect(execute).toHaveBeenCalledTimes(1);
  });

  test("offers to carry on a turn that was stopped", async () => {
    const page = setUp({ model: scriptedModel([{ stall: true }, "Hello"]) }).open();
    void page.send("Hi");
    await until(page, ({ waiting }) => waiting?.on === "model");
    expect(await page.stop()).toMatchObject({ canCarryOn: true, waiting: undefined });
    expect(lines(await page.carryOn()).at(-1)).toBe("Hello");
  });

  test("does not bring back a conversation that was deleted while a send waited", async () => {
    const { open, server } = setUp({ model: scriptedModel(() => ({ text: "Hm", stall: true })) });
    const page = open();
    const sent = [page.send("A"), page.send("B")];
    await until(page, (now) => lines(now)[1] === "Hm");
    await open().delete();
    await Promise.all(sent);
    expect(await page.retry()).toMatchObject({
      deleted: true,
      messages: [],
      outbox: [{ input: "B", state: "failed", error: { code: "deleted" } }],
    });
    expect(await storedIn(server)).toEqual([]);
  });

  test("deletes its own outbox with the conversation", async () => {
    const { open, server } = setUp({ model: scriptedModel(() => ({ text: "Hm", stall: true })) });
    const page = open();
    const sent = [page.send("A"), page.send("B")];
    await until(page, (now) => lines(now)[1] === "Hm");
    expect(await page.delete()).toMatchObject({ deleted: true, messages: [], outbox: [], status: "idle" });
    await Promise.all(sent);
    expect(await storedIn(server)).toEqual([]);
  });
});

test("input that failed stays through later sends, until it is delivered", async () => {
  fakeTime();
  const server = serve(echo());
  const network = flaky(server);
  const page = server.open({ fetch: network.fetch });
  await skipping(page.send("A"));
  network.down = true;
  const { error } = await skipping(page.send("B"));
  expect(error!.message).toBe("The server could not be reached. Check your connection.");
  await skipping(page.steer("S"));
  network.down = false;
  const { outbox } = await skipping(page.send("C"));
  expect(outbox.map(({ input, state }) => `${input} ${state}`)).toEqual(["B failed", "S failed"]);
  await page.withdraw(outbox[1]!.id);
  await skipping(Promise.all([page.retry(), page.retry()]));
  expect(await storedIn(server)).toEqual(["A", "Ok", "C", "Ok", "B", "Ok"]);
});

test("a steer that failed is not taken for an earlier one with the same words", async () => {
  fakeTime();
  const server = serve(echo());
  const network = flaky(server);
  const page = server.open({ fetch: network.fetch });
  await skipping(page.send("A"));
  await skipping(page.steer("Again"));
  network.down = true;
  await skipping(page.steer("Again"));
  network.down = false;
  expect(await skipping(page.retry())).toMatchObject({ outbox: [], steers: { length: 2 } });
});

test("a steer whose reply was lost does not come back after an edit has removed it", async () => {
  const server = serve(echo());
  let losing = true;
  async function fetch(url: string, init: RequestInit) {
    const response = await server.fetch(url, init);
    if (losing && url.endsWith("steer")) throw new TypeError("Failed to fetch");
    return response;
  }
  const page = server.open({ fetch });
  const { messages } = await page.send("A");
  await page.steer("S");
  expect(lines(await page.send("B"))).toContain("S");
  await page.edit(messages[0]!.id, "C");
  losing = false;
  expect(await page.retry()).toMatchObject({ outbox: [], steers: [] });
  expect(await storedIn(server)).toEqual(["C", "Ok"]);
});

test("an edit is one request, and one that fails leaves the conversation as it was", async () => {
  fakeTime();
  const server = serve(echo());
  const network = flaky(server);
  const page = server.open({ fetch: network.fetch });
  const { messages } = await skipping(page.send("Old"));
  network.down = true;
  const failed = await skipping(page.edit(messages[0]!.id, "New"));
  expect(failed).toMatchObject({ messages, outbox: [{ input: "New", replaces: messages[0]!.id }] });
  network.down = false;
  expect(lines(await skipping(page.retry()))).toEqual(["New", "Ok"]);
  expect(server.requests.filter(({ route }) => route === "rewind")).toEqual([]);
});

test("a send whose stream is cut while it is queued on the server is not taken for stored", async () => {
  const server = serve(echo());
  let lost = false;
  async function fetch(url: string, init: RequestInit) {
    if (!url.endsWith("runs") || lost) return server.fetch(url, init);
    lost = true;
    return new Response(":\n\n", { headers: { "content-type": "text/event-stream" } });
  }
  expect(await server.open({ fetch }).send("Hi")).toMatchObject({ outbox: [], status: "idle" });
  expect(await storedIn(server)).toEqual(["Hi", "Ok"]);
});

describe("with a storage", () => {
  async function leftWaiting() {
    const { model, finish } = halting();
    const server = serve({ model });
    const [storage, network] = [memoryStorage(), flaky(server)];
    const first = server.open({ storage, fetch: network.fetch });
    for (const text of ["A", "B"]) void first.send(text);
    await until(first, (now) => lines(now)[1] === "one two ");
    network.hung = true;
    first.close();
    return { server, storage, finish };
  }

  test("input outlives its page, and two tabs send it once", async () => {
    const { server, storage, finish } = await leftWaiting();
    const tabs = [server.open({ storage }), server.open({ storage })];
    expect(tabs[0]!.snapshot.outbox).toMatchObject([{ input: "B", state: "waiting" }]);
    finish();
    for (const tab of tabs) await until(tab, ({ status }) => status === "idle");
    expect(await storedIn(server)).toEqual(["A", "one two three", "B", "one two three"]);
    expect(storage.items.size).toBe(0);
  });

  test("what one tab withdraws, the other does not send", async () => {
    const { server, storage, finish } = await leftWaiting();
    const [one, other] = [server.open({ storage }), server.open({ storage })];
    await one.withdraw(one.snapshot.outbox[0]!.id);
    finish();
    expect(lines(await until(other, ({ status }) => status === "idle"))).toEqual(["A", "one two three"]);
  });

  test("input does not enter another conversation under the same id", async () => {
    const { server, storage, finish } = await leftWaiting();
    finish();
    await server.session().delete();
    await server.session().run("Anew");
    const { outbox } = await until(server.open({ storage }), (now) => now.outbox[0]?.state === "failed");
    expect(outbox[0]!.error!.code).toBe("deleted");
    expect(await storedIn(server)).toEqual(["Anew", "one two three"]);
  });

  const refuse = () => {
    throw new DOMException("No", "SecurityError");
  };
  test.each([
    ["is full", { setItem: refuse }],
    ["is forbidden", { getItem: refuse, setItem: refuse, removeItem: refuse }],
    ["holds no JSON", { getItem: () => "{" }],
    ["holds something else", { getItem: () => '{"items":[null,{"id":1}],"withdrawn":[]}' }],
  ])("a send goes through one that %s", async (_, broken) => {
    const page = serve(echo()).open({ storage: { ...memoryStorage(), ...broken } });
    expect(lines(await page.send("Hi"))).toEqual(["Hi", "Ok"]);
  });

  test("a refused message keeps its words when its photo does not fit, and is not sent unasked", async () => {
    const kept = memoryStorage();
    const setItem = (key: string, value: string) => (value.length > 2000 ? refuse() : kept.setItem(key, value));
    const storage = { ...kept, setItem };
    const photo = (size: number) => new File([new Uint8Array(size)], "kettle.png", { type: "image/png" });
    const server = serve(echo(), { authorize: (_: Request, { action }: any) => action === "read" });
    const page = server.open({ storage });
    await page.send(["Small", photo(10)]);
    const { outbox } = await page.send(["Large", photo(5000)]);
    const small = { state: "failed", input: [{ text: "Small" }, { type: "file" }], error: { code: "forbidden" } };
    expect(outbox).toMatchObject([small, { input: [{ text: "Large" }, { type: "file" }] }]);
    page.close();

    const reloaded = await until(server.open({ storage }), ({ status }) => status === "idle");
    const large = { state: "failed", input: [{ text: "Large" }], error: { code: "too-large" } };
    expect(reloaded.outbox).toMatchObject([small, large]);
    expect(server.posts()).toHaveLength(2);
  });
});

describe("a refusal", () => {
  test.each([
    [Response.json({ error: { code: "quota", message: "Spent." } }, { status: 402 }), "Spent."],
    [Response.json({ error: "New code, please." }, { status: 401 }), "New code, please."],
    [new Response("Upgrade first.", { status: 402 }), "Upgrade first."],
    [new Response("<h1>No</h1>", { status: 401, headers: { "content-type": "text/html" } }), "You need to sign in."],
    [new Response("Come back tomorrow.", { status: 429, headers: { "retry-after": "86400" } }), "Come back tomorrow."],
  ])("by authorize keeps the input, with the reason %#", async (response, message) => {
    const server = serve(echo(), { authorize: (_: Request, { action }: any) => action === "read" || response });
    const { outbox } = await server.open().send("Hi");
    expect(outbox).toMatchObject([{ input: "Hi", state: "failed", error: { message, httpStatus: response.status } }]);
    expect(server.posts()).toHaveLength(1);
  });

  test.each(["seconds", "a date"])("with Retry-After as %s is waited out, by retry() too", async (form) => {
    fakeTime(0);
    const headers = { "retry-after": form === "seconds" ? "60" : new Date(60_000).toUTCString() };
    const authorize = (_: Request, { action }: any) =>
      action === "read" || Date.now() >= 60_000 || new Response(null, { status: 429, headers });
    const server = serve(echo(), { authorize });
    const page = server.open();
    const sent = page.send("Hi");
    await vi.advanceTimersByTimeAsync(1000);
    void page.retry();
    await vi.advanceTimersByTimeAsync(58_000);
    expect(page.snapshot.waiting).toMatchObject({ on: "retry", until: 60_000 });
    expect(server.posts()).toHaveLength(1);
    expect(lines(await skipping(sent))).toEqual(["Hi", "Ok"]);
  });

  test("to read ends the polling, until retry()", async () => {
    fakeTime();
    let allowed = false;
    const server = serve(echo(), { authorize: () => allowed });
    const page = server.open();
    page.subscribe(() => {});
    await vi.advanceTimersByTimeAsync(60_000);
    expect(page.snapshot).toMatchObject({ status: "failed", error: { code: "forbidden", httpStatus: 403 } });
    expect(server.requests).toHaveLength(1);
    allowed = true;
    expect((await page.retry()).status).toBe("idle");
  });
});

test("retry() after a stop that failed stops the run", async () => {
  const started = gate();
  const tools = { hang: anyTool({ execute: () => new Promise(() => started.open()) }) };
  const server = serve({ model: scriptedModel([calls("hang")]), tools, abortGraceMs: 1 });
  const network = flaky(server);
  const page = server.open({ fetch: network.fetch });
  void page.send("Go");
  await until(page, (now) => now.calls.hang?.state === "running");
  network.down = true;
  expect((await page.stop()).error).toMatchObject({ code: "network" });
  network.down = false;
  expect(await page.retry()).toMatchObject({ status: "idle", end: { status: "aborted" } });
});

test("an edit that the store fails to take brings back the messages that it would have replaced", async () => {
  const inner = memoryStore();
  const append = (id, at, entries) =>
    entries.some(({ type }) => type === "rewind") ? Promise.reject(new Error("down")) : inner.append(id, at, entries);
  // With a run hook, the input is echoed before it is stored.
  const middleware = [{ run: (messages, next) => next(messages) }];
  const page = serve({ model: scriptedModel(() => "Reply"), middleware }, { store: { ...inner, append } }).open();
  const { messages } = await page.send("Old");
  await page.edit(messages[0].id, "New");
  expect(lines(page.snapshot)).toEqual(lines({ messages }));
  expect(page.snapshot.outbox).toMatchObject([{ input: "New", state: "failed" }]);
});

test("input whose failed write lands after all is not stored again by retry()", async () => {
  const inner = memoryStore();
  let late: Parameters<typeof inner.append> | undefined;
  let isDown = true;
  async function append(id, at, entries) {
    if (!isDown || at === 0) return inner.append(id, at, entries);
    late ??= [id, at, entries];
    throw new Error("timed out");
  }
  const middleware = [{ run: (messages, next) => next(messages) }];
  const page = opened({ session: session(agent({ ...echo(), middleware }), { store: { ...inner, append }, id: "a" }) });
  expect((await page.send("Once")).outbox).toMatchObject([{ state: "failed" }]);
  isDown = false;
  await inner.append(...late!);
  await page.retry();
  expect([lines(page.snapshot), page.snapshot.outbox]).toEqual([["Once", "Ok"], []]);
});
