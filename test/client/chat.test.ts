import { AgentError } from "isolane";
import { chat } from "isolane/client";
import { scriptedModel } from "isolane/testing";
import { describe, expect, test, vi } from "vitest";
import { anyTool, gate, halting, lines, opened, serve, until } from "./support.ts";

const calls = (...names: string[]) => ({ calls: names.map((name) => ({ id: name, name })) });

describe.each(["over HTTP", "on a session in the page"])("a chat %s", (where) => {
  function setUp(options: any) {
    const server = serve(options);
    const open = (more = {}) =>
      where === "over HTTP" ? server.open(more) : opened({ session: server.session(), ...more });
    return { open, stored: () => server.session().messages() };
  }

  test("shows input at once, and the streaming reply in place under its final id", async () => {
    const { model, finish } = halting();
    const { open, stored } = setUp({ model });
    const page = open();
    expect(page.snapshot.status).toBe("loading");
    const sent = page.send("Hi");
    expect(lines(await until(page, ({ messages }) => messages.length > 0))[0]).toBe("Hi");
    const midway = await until(page, (now) => lines(now)[1] === "one two ");
    expect(midway.status).toBe("running");
    finish();
    const done = await sent;

    expect(done).toMatchObject({ status: "idle", error: undefined, end: { status: "completed" } });
    expect(done.messages).toEqual(await stored());
    expect(done.messages[0]).toBe(midway.messages[0]);
    expect(done.messages[1]!.id).toBe(midway.messages[1]!.id);
    expect(lines(midway)).toEqual(["Hi", "one two "]);
    expect(Object.isFrozen(midway.messages[1]!.content[0])).toBe(true);
    expect(page.getSnapshot()).toBe(done);
  });

  test("keeps each call beside its state, and results in the model's order", async () => {
    const [slow, fast, written] = [gate(), gate(), gate()];
    const scripted = scriptedModel([calls("slow", "fast", "last"), "Done"]);
    const model = {
      id: "held",
      generate: (request: any, emit: any) => scripted.generate(request, emit).finally(() => written.opened),
    };
    const tools = {
      slow: anyTool({ execute: (_: unknown, { emit }: any) => emit({ done: 0.5 }) ?? slow.opened }),
      fast: anyTool({ execute: () => fast.opened }),
      last: anyTool({ execute: () => Promise.reject(new Error("no")) }),
    };
    const page = setUp({ model, tools, concurrency: 2 }).open();
    const states = () => Object.values(page.snapshot.calls).map(({ state }) => state);
    const sent = page.send("Go");
    await expect.poll(states).toEqual(["streaming", "streaming", "streaming"]);
    expect(page.snapshot.calls.slow!.input).toBe("{}");
    written.open();
    await expect.poll(states).toEqual(["running", "running", "queued"]);
    expect(page.snapshot.calls.slow).toMatchObject({
      input: {},
      progress: { done: 0.5 },
      startedAt: expect.any(Number),
    });
    fast.open();
    await expect.poll(states).toEqual(["running", "ok", "error"]);
    slow.open();
    const done = await sent;
    expect(lines(done).slice(2)).toEqual(["slow: ok", "fast: ok", "last: error", "Done"]);
    expect(done.calls.fast!.result).toBe(done.messages[3]);
  });

  test("drops the pieces of a request that is retried", async () => {
    const again = gate();
    const first = { text: "wrong ", error: new AgentError("network", "cut", { retryAfterMs: 1 }) };
    const scripted = scriptedModel([first, "right"]);
    const generate = async (request: any, emit: any) => {
      const reply = await scripted.generate(request, emit);
      await again.opened;
      return reply;
    };
    const page = setUp({ model: { id: "flaky", generate } }).open();
    void page.send("Hi");
    expect(lines(await until(page, (now) => lines(now)[1]?.includes("right")))).toEqual(["Hi", "right"]);
    again.open();
  });

  test("a page that opens mid-answer has nothing lost or doubled", async () => {
    const { model, finish } = halting();
    const { open } = setUp({ model });
    const first = open();
    void first.send("Hi");
    await until(first, (now) => lines(now)[1]);
    first.close();
    const second = open();
    expect(lines(await until(second, (now) => lines(now)[1]))).toEqual(["Hi", "one two "]);
    finish();
    expect(lines(await until(second, ({ status }) => status === "idle"))).toEqual(["Hi", "one two three"]);
  });

  test("an idle page notices a run and an edit that another began", async () => {
    const { model, finish } = halting();
    const { open } = setUp({ model });
    const [first, second] = [open(), open({ pollMs: 5 })];
    second.subscribe(() => {});
    await until(second, ({ status }) => status === "idle");
    const sent = first.send("Hi");
    expect(await until(second, (now) => lines(now)[1] === "one two ")).toMatchObject({ status: "running" });
    finish();
    await first.edit((await sent).messages[0]!.id, "Hello");
    await expect.poll(() => lines(second.snapshot)).toEqual(["Hello", "one two three"]);
  });

  test("stops mid-tool, and then sends again", async () => {
    const tools = { hang: anyTool({ execute: () => new Promise(() => {}) }) };
    const page = setUp({ model: scriptedModel([calls("hang"), "Fine"]), tools, abortGraceMs: 1 }).open();
    void page.send("Go");
    await until(page, (now) => now.calls.hang?.state === "running");
    expect(await page.stop()).toMatchObject({ status: "idle", end: { status: "aborted" } });
    expect(lines(await page.send("Again")).slice(2)).toEqual(["hang: abandoned", "Again", "Fine"]);
  });

  test("a stop in the same tick as its send still stops it", async () => {
    const page = setUp({ model: scriptedModel([{ stall: true }]) }).open();
    const sent = page.send("Go");
    void page.stop();
    expect(await sent).toMatchObject({ status: "idle", end: { status: "aborted" } });
  });

  test("sends during a run wait their turn, in order and in view", async () => {
    const { model, finish } = halting();
    const page = setUp({ model }).open();
    const sent = ["A", "B", "C"].map((text) => page.send(text));
    await expect.poll(() => lines(page.snapshot)).toEqual(["A", "one two ", "B", "C"]);
    finish();
    await Promise.all(sent);
    expect(lines(page.snapshot)).toEqual(["A", "B", "C"].flatMap((text) => [text, "one two three"]));
  });

  test("steers a run", async () => {
    const { model, finish } = halting();
    const page = setUp({ model }).open();
    const sent = page.send("A");
    await until(page, (now) => lines(now)[1]);
    await page.steer("B");
    finish();
    expect(lines(await sent)).toEqual(["A", "one two three", "B", "one two three"]);
  });

  test("approves and denies from a page opened later", async () => {
    const execute = vi.fn(() => "paid");
    const tools = { pay: anyTool({ needsApproval: true, execute }), wipe: anyTool({ needsApproval: true, execute }) };
    const { open } = setUp({ model: scriptedModel([calls("pay", "wipe"), "Done"]), tools });
    expect((await open().send("Go")).status).toBe("paused");
    const later = open();
    expect((await until(later, ({ status }) => status === "paused")).pending).toHaveLength(2);
    expect((await later.approve("pay")).pending.map(({ call }) => call.id)).toEqual(["wipe"]);
    const done = await later.deny("wipe", "Keep it");
    expect(lines(done).slice(2)).toEqual(["pay: ok", "wipe: denied", "Done"]);
    expect(JSON.stringify(done.calls.wipe!.result)).toContain("Keep it");
    expect(execute).toHaveBeenCalledTimes(1);
  });

  test("the page that answers second shows the first one's run, and no error", async () => {
    const tools = { pay: anyTool({ needsApproval: true, execute: () => "paid" }) };
    const { open } = setUp({ model: scriptedModel([calls("pay"), "Done"]), tools });
    const first = open();
    await first.send("Go");
    const second = open();
    await until(second, ({ end }) => end);
    await first.approve("pay");
    const late = await second.deny("pay");
    expect(late).toMatchObject({ status: "idle", error: undefined, pending: [] });
    expect(lines(late).slice(2)).toEqual(["pay: ok", "Done"]);
  });

  test("edits and regenerates, keeping attachments", async () => {
    const { open, stored } = setUp({ model: scriptedModel(["1", "2", "3", { stall: true, text: "4" }, "5"]) });
    const page = open();
    await page.send(["Look", new File([new Uint8Array([0, 255])], "a.png", { type: "image/png" })]);
    const again = await page.regenerate();
    expect(lines(again)).toEqual(["Look<file>", "2"]);
    expect(again.messages[0]!.content[1]).toEqual({
      type: "file",
      mediaType: "image/png",
      name: "a.png",
      url: "data:image/png;base64,AP8=",
    });
    expect(lines(await page.edit(again.messages[0]!.id, "New"))).toEqual(["New", "3"]);
    void page.send("More");
    const { messages } = await until(page, (now) => lines(now)[3]);
    const edited = await page.edit(messages[2]!.id, "Mid-run");
    expect(lines(edited)).toEqual(["New", "3", "Mid-run", "5"]);
    expect(edited.messages).toEqual(await stored());
    expect((await page.edit("nothing", "x")).error).toMatchObject({ code: "config" });
  });

  test("a run that fails or is cut short says so, also after a reload", async () => {
    const { open } = setUp({
      model: scriptedModel([{ text: "Half", finish: "length" }, new AgentError("auth", "No")]),
    });
    const page = open();
    expect((await page.send("A")).end).toMatchObject({ status: "limit", limit: "length" });
    expect(await page.send("B")).toMatchObject({ status: "failed", error: { code: "auth" } });
    expect(await until(open(), ({ end }) => end)).toMatchObject({ status: "failed", error: { code: "auth" } });
  });

  test("an old failure does not cling to a later run", async () => {
    const { open } = setUp({ model: scriptedModel([new AgentError("auth", "No"), "Hello"]) });
    await open().send("A");
    expect(await open().send("B")).toMatchObject({ status: "idle", error: undefined });
  });

  test("input that a middleware turns down is kept", async () => {
    let refuse = true;
    const run = (messages: any, next: any) => (refuse ? Promise.reject(new Error("No")) : next(messages));
    const page = setUp({ model: scriptedModel(["Hello"]), middleware: [{ run }] }).open();
    expect(lines({ messages: (await page.send("Hi")).unsent })).toEqual(["Hi"]);
    refuse = false;
    expect(lines(await page.retry())).toEqual(["Hi", "Hello"]);
  });

  test("a page tool that throws is no success, and one that is stopped sends nothing", async () => {
    const model = scriptedModel([calls("bad"), calls("hang")]);
    const hang = vi.fn((_: unknown, __: { signal: AbortSignal }) => new Promise(() => {}));
    const tools = { bad: () => Promise.reject(new Error("No camera")), hang };
    const page = setUp({ model, tools: { bad: anyTool(), hang: anyTool() } }).open({ tools });
    void page.send("Go");
    await vi.waitUntil(() => hang.mock.calls.length);
    expect(page.snapshot).toMatchObject({ status: "running", calls: { bad: { state: "denied" } } });
    expect(JSON.stringify(page.snapshot.calls.bad!.result)).toContain("No camera");
    expect((await page.stop()).status).toBe("paused");
    expect(hang.mock.calls.map(([, { signal }]) => signal.aborted)).toEqual([true]);
  });
});

describe("tools that run in the page", () => {
  const twoCalls = () =>
    serve({ model: scriptedModel([calls("x", "y"), "Done"]), tools: { x: anyTool(), y: anyTool() } });
  const both = [
    { callId: "x", result: 1 },
    { callId: "y", result: null },
  ];

  test("are answered in one request", async () => {
    const server = twoCalls();
    const done = await server.open({ tools: { x: async () => 1, y() {} } }).send("Go");
    expect(server.posts().map(({ body }) => body.answers)).toEqual([undefined, both]);
    expect(lines(done).at(-1)).toBe("Done");
  });

  test("are answered in one request when one is answered by hand while the stream is open", async () => {
    const held = gate();
    const tools = { x: anyTool(), y: anyTool(), slow: anyTool({ execute: () => held.opened }) };
    const server = serve({ model: scriptedModel([calls("x", "y", "slow"), "Done"]), tools });
    const page = server.open();
    void page.send("Go");
    await until(page, (now) => now.calls.slow?.state === "running");
    const first = page.answer("x", 1);
    held.open();
    expect((await first).pending.map(({ call }) => call.id)).toEqual(["y"]);
    expect(lines(await page.answer("y", undefined)).at(-1)).toBe("Done");
    expect(server.posts().map(({ body }) => body.answers)).toEqual([undefined, both]);
  });

  test("run after a reload, and not in a tab that only follows", async () => {
    const server = twoCalls();
    const tools = { x: vi.fn(() => 1), y() {} };
    const follower = server.open({ tools, pollMs: 5 });
    follower.subscribe(() => {});
    await until(follower, ({ status }) => status === "idle");
    await server.open().send("Go");
    await until(follower, ({ end }) => end);
    expect(tools.x).not.toHaveBeenCalled();
    await until(server.open({ tools }), (now) => lines(now).at(-1) === "Done");
    expect(tools.x).toHaveBeenCalledTimes(1);
    expect(server.posts()).toHaveLength(2);
  });
});

test("a burst of 5,000 pieces in a long chat is batched, and earlier messages keep their identity", async () => {
  const pieces = Array.from({ length: 5000 }, (_, n) => `${n} `);
  const server = serve({ model: scriptedModel((_, n) => (n < 100 ? "Reply" : { text: pieces, stall: true })) });
  for (let n = 0; n < 100; n++) await server.session().run("Ask");
  const page = server.open();
  const before = await until(page, ({ end }) => end);
  const listener = vi.fn();
  page.subscribe(listener);
  void page.send("Go");
  await vi.waitUntil(() => listener.mock.lastCall && lines(listener.mock.lastCall[0]).at(-1) === pieces.join(""));
  expect(listener.mock.calls.length).toBeLessThan(50);
  const after = await page.stop();
  expect(before.messages).toHaveLength(200);
  expect(before.messages.filter((message, at) => after.messages[at] !== message)).toEqual([]);
});

test("options are read at each send", async () => {
  const server = serve({ model: scriptedModel(() => "Hi") });
  const options = { url: `${server.url}/`, id: "a/b ü", fetch: server.fetch, headers: { token: "1" } as any };
  const page = opened(options);
  await page.send("A");
  options.headers = async () => ({ token: "2" });
  await page.send("B");
  expect(server.posts().map(({ headers }) => headers.get("token"))).toEqual(["1", "2"]);
  expect(await server.session("a/b ü").messages()).toHaveLength(4);
});

test.each([undefined, {}, { url: "/chat" }, { id: "a" }, { session: {} }])("the options %j are refused", (options) => {
  expect(() => chat(options as any)).toThrow(AgentError);
  expect(() => chat(options as any)).toThrow("{ url, id } or { session }");
});
