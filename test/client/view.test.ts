import { resolveObjectURL } from "node:buffer";
import { AgentError, agent } from "isolane";
import { memoryFiles, memoryStore, session } from "isolane/session";
import { scriptedModel } from "isolane/testing";
import { describe, expect, test, vi } from "vitest";
import * as z from "zod";
import { anyTool, fakeTime, gate, halting, lines, opened, serve, until } from "./support.ts";

const calls = (...names: string[]) => ({ calls: names.map((name) => ({ id: name, name })) });

/** A model whose pieces the test writes. */
function dictated() {
  const asked = gate<(piece: object) => void>();
  const generate = (_: unknown, emit: any) => new Promise(() => asked.open(emit));
  return { model: { id: "dictated", generate }, asked: asked.opened };
}

describe.each(["over HTTP", "on a session in the page"])("a chat %s", (where) => {
  function setUp(options: any) {
    const server = serve({ abortGraceMs: 1, ...options });
    function open(more = {}) {
      const page = where === "over HTTP" ? server.open(more) : opened({ session: server.session(), ...more });
      page.subscribe(() => {});
      return page;
    }
    return { open, stored: server.session() };
  }

  test("opens on the latest messages, and loads older ones on demand", async () => {
    const { open, stored } = setUp({ model: scriptedModel((_, n) => `A${n}`) });
    for (let n = 0; n < 5; n++) await stored.run(`Q${n}`);
    const page = open({ limit: 4 });
    const first = await until(page, ({ end }) => end);
    expect([lines(first), first.hasOlder]).toEqual([["Q3", "A3", "Q4", "A4"], true]);
    await Promise.all([page.loadOlder(), page.loadOlder()]);
    expect(lines(await page.send("Q5"))).toHaveLength(10);
    const all = await page.loadOlder();
    expect(all).toMatchObject({ hasOlder: false, messages: await stored.messages() });
  });

  test("opens in the middle of a run that is longer than its limit", async () => {
    const replies = [calls("a"), calls("b"), calls("c"), { text: "So", stall: true }];
    const tool = anyTool({ execute() {} });
    const { open } = setUp({ model: scriptedModel(replies), tools: { a: tool, b: tool, c: tool } });
    const first = open();
    void first.send("Go");
    await until(first, (now) => lines(now).at(-1) === "So");
    expect(lines(await until(open({ limit: 2 }), (now) => lines(now).at(-1) === "So"))).toEqual([
      "<tool-call>",
      "c: ok",
      "So",
    ]);
    await first.stop();
  });

  test("learns of a rewind and a deletion made elsewhere", async () => {
    const { open, stored } = setUp({ model: scriptedModel(() => "Ok") });
    const page = open({ pollMs: 5 });
    await page.send("A");
    await stored.rewind((await page.send("B")).messages[2]!.id);
    await expect.poll(() => lines(page.snapshot)).toEqual(["A", "Ok"]);
    expect(page.snapshot.end).toBeUndefined();
    await stored.delete();
    expect(await until(page, ({ deleted }) => deleted)).toMatchObject({ messages: [], status: "idle" });
    expect(await page.send("Anew")).toMatchObject({ deleted: false, messages: { length: 2 } });
  });

  test("shows steered input until it joins the run", async () => {
    const { model, finish } = halting();
    const page = setUp({ model }).open();
    const sent = page.send("A");
    await until(page, (now) => lines(now)[1]);
    const steered = await page.steer("B");
    expect([lines({ messages: steered.steers }), steered.outbox]).toEqual([["B"], []]);
    finish();
    expect((await sent).steers).toEqual([]);
  });

  test.each([0, 300])("parses a call's input while it streams, after %i turns", async (turns) => {
    const { model, asked } = dictated();
    const { open, stored } = setUp({ model });
    const earlier = Array.from({ length: turns }, (_, n) => [
      { role: "assistant", content: [{ type: "tool-call", id: `c${n}`, name: "book", input: {} }] },
      { role: "tool", callId: `c${n}`, content: "ok" },
    ]);
    await stored.run([{ role: "user", content: "Hi" }, ...earlier.flat()] as any, { model: scriptedModel(["Ok"]) });
    const page = open();
    void page.send("Go");
    const emit = await asked;
    emit({ type: "tool-input", callId: "x", name: "book", text: '{"id":1844674407370955161,"city":"Par' });
    const before = await until(page, (now) => now.calls.x);
    emit({ type: "tool-input", callId: "x", name: "book", text: 'is"' });
    await expect.poll(() => page.snapshot.calls.x!.partial).toEqual({ id: "1844674407370955161", city: "Paris" });
    expect(before.calls.x!.partial).toMatchObject({ city: "Par" });
    expect(Object.values(before.calls).map(({ id }) => id)).toEqual([...earlier.map((_, n) => `c${n}`), "x"]);
    expect(() => Object.assign(before.calls, { y: 1 })).toThrow(TypeError);
    expect(Object.keys((await page.stop()).calls)).toHaveLength(turns);
  });

  test("gives a run's output, also after a reload", async () => {
    const { open } = setUp({ model: scriptedModel(['{"total":3}']), output: z.object({ total: z.number() }) });
    expect((await open().send("Sum")).output).toEqual({ total: 3 });
    expect((await until(open(), ({ end }) => end)).output).toEqual({ total: 3 });
  });

  test("says that it waits for a further try, and for a model that has gone quiet", async () => {
    fakeTime(0);
    const busy = new AgentError("rate-limit", "Busy", { retryAfterMs: 5000 });
    const page = setUp({ model: scriptedModel([busy, { text: "So", stall: true }]) }).open();
    void page.send("Hi");
    await vi.advanceTimersByTimeAsync(1000);
    const { until: due } = page.snapshot.waiting!;
    expect([page.snapshot.waiting!.on, due! >= 5000]).toEqual(["retry", true]);
    await vi.advanceTimersByTimeAsync(due! - 500);
    expect([lines(page.snapshot)[1], page.snapshot.waiting]).toEqual(["So", undefined]);
    await vi.advanceTimersByTimeAsync(3000);
    expect(page.snapshot.waiting).toMatchObject({ on: "model" });
    vi.useRealTimers();
    await page.stop();
  });

  test("shows a background call's progress, and its outcome with no reload", async () => {
    const done = gate<string>();
    const execute = (_: unknown, { emit }: any) => emit("half") ?? done.opened;
    const model = scriptedModel([calls("dig"), "Started", "Found it", "Again"]);
    const page = setUp({ model, tools: { dig: anyTool({ background: true, execute }) } }).open({ pollMs: 5 });
    await page.send("Go");
    expect(await until(page, ({ background }) => background[0]?.progress)).toMatchObject({
      background: [{ callId: "dig", state: "running", progress: "half" }],
    });
    done.open("gold");
    const after = await until(page, (now) => lines(now).at(-1) === "Found it" && now.status === "idle");
    expect(after.messages.at(-2)).toMatchObject({ notice: { callId: "dig", status: "ok" } });
    expect([lines(after).at(-2), after.background]).toEqual(["gold", []]);
    expect(lines(await page.regenerate())).toEqual(["Go", "Again"]);
  });

  test("keeps a background approval through new input, and answers it during a run", async () => {
    const execute = vi.fn(() => new Promise(() => {}));
    const model = scriptedModel([calls("refund"), "Asked", { text: "Not yet", stall: true }, "Noted"]);
    const tools = { refund: anyTool({ background: true, needsApproval: true, execute }) };
    const page = setUp({ model, tools }).open({ pollMs: 5 });
    expect(await page.send("Go")).toMatchObject({ status: "idle", pending: [{ background: true }] });
    void page.send("Any news?");
    expect((await until(page, (now) => lines(now).at(-1) === "Not yet")).pending).toHaveLength(1);
    expect(await page.approve("refund")).toMatchObject({ status: "running", pending: [], error: undefined });
    await vi.waitUntil(() => execute.mock.calls.length);
    await page.cancel("refund");
    await until(page, ({ background }) => background[0]?.cancelled);
    await page.stop();
  });
});

test("what a page reads for a turn, and for an idle poll, does not grow with the conversation", async () => {
  async function bytesAt(turns: number) {
    const server = serve({ model: scriptedModel(() => "Ok") });
    for (let n = 0; n < turns; n++) await server.session().run("Ask");
    const sizes: number[] = [];
    async function fetch(url: string, init: RequestInit) {
      const response = await server.fetch(url, init);
      if (url.includes("messages")) sizes.push((await response.clone().text()).length);
      return response;
    }
    const page = server.open({ fetch, pollMs: 5 });
    await page.send("Hi");
    page.subscribe(() => {});
    await vi.waitUntil(() => sizes[2]);
    return sizes[1]! + sizes[2]!;
  }
  expect(await bytesAt(100)).toBeLessThan(1.1 * (await bytesAt(2)));
});

test("a long input that streams is parsed at a cost in proportion to its size", async () => {
  const { model, asked } = dictated();
  const page = opened({ session: serve({ model, abortGraceMs: 1 }).session() });
  void page.send("Go");
  const emit = await asked;
  const parse = vi.spyOn(JSON, "parse");
  for (let n = 1; n <= 500; n++) {
    emit({ type: "tool-input", callId: "x", name: "write", text: (n === 1 ? '{"text":"' : "").padEnd(500, "x") });
    while ((page.snapshot.calls.x?.input as string)?.length !== n * 500) await new Promise(setImmediate);
  }
  const parsed = parse.mock.calls.reduce((sum, [text]) => sum + text.length, 0);
  parse.mockRestore();
  expect(parsed).toBeLessThan(30 * 250_000);
  expect((page.snapshot.calls.x!.partial as any).text.length).toBeGreaterThan(235_000);
  await page.stop();
});

test("a piece of a call's input copies no more in a long conversation than in a shorter one", async () => {
  async function fieldsCopied(turns: number) {
    const { model, asked } = dictated();
    const server = serve({ model, abortGraceMs: 1 });
    const earlier = Array.from({ length: turns }, (_, n) => [
      { role: "assistant", content: [{ type: "tool-call", id: `c${n}`, name: "book", input: {} }] },
      { role: "tool", callId: `c${n}`, content: "ok" },
    ]);
    const history = [{ role: "user", content: "Hi" }, ...earlier.flat()];
    await server.session().run(history as any, { model: scriptedModel(["Ok"]) });
    const page = server.open();
    void page.send("Go");
    const emit = await asked;
    async function write(text: string) {
      emit({ type: "tool-input", callId: "x", name: "book", text });
      await until(page, (now) => String(now.calls.x?.input).endsWith(text));
    }
    await write('{"city":"');
    // Whatever a snapshot is made of is frozen. The list of messages is copied for a piece of text too.
    const freeze = vi.spyOn(Object, "freeze");
    await write("Paris");
    const records = freeze.mock.calls.map(([value]) => value).filter((value) => !Array.isArray(value));
    freeze.mockRestore();
    await page.stop();
    return Math.max(...records.map((value) => Object.keys(value).length));
  }
  expect(await fieldsCopied(600)).toBe(await fieldsCopied(300));
});

test("a file that never reached the model is named, and one that it saw earlier is not", async () => {
  const omit = (message: any) => ({ messageId: message.id, name: "a.zip", reason: "unsupported" });
  const replies = [() => undefined, (users: any[]) => users.map(omit), () => ["mine"]];
  const generate = async ({ messages }: any) => {
    const users = messages.filter(({ role }: any) => role === "user");
    return { content: "Ok", omitted: replies[users.length - 1]!(users) };
  };
  const page = serve({ model: { id: "picky", generate } }).open();
  await page.send("Seen");
  const { omitted, messages } = await page.send("Never seen");
  expect(omitted).toEqual({ [messages[2]!.id]: [omit(messages[2])] });
  expect((await page.send("Other")).omitted).toEqual({});
});

test.each(["over HTTP", "in the page"])("a stored file has a URL %s, which cannot run as a page", async (where) => {
  const [model, files] = [scriptedModel(() => "Ok"), memoryFiles()];
  const page =
    where === "over HTTP"
      ? serve({ model }, { files }).open()
      : opened({ session: session(agent({ model }), { store: memoryStore(), id: "a", files }) });
  await page.send(["image/png", "text/html"].map((type) => new File([`<b>${type}`], "a", { type })));
  const parts = (await page.regenerate()).messages[0]!.content as any[];
  const blobs = await Promise.all(parts.map(async (part) => resolveObjectURL((await page.fileUrl(part))!)!));
  expect(blobs.map(({ type }) => type)).toEqual(["image/png", "application/octet-stream"]);
  expect(await blobs[0]!.text()).toBe("<b>image/png");
  expect(await page.fileUrl({ ...parts[0], url: `isolane:${"0".repeat(32)}-1` })).toBeUndefined();
  expect(await page.fileUrl({ ...parts[0], url: "data:,x" })).toBe("data:,x");
});

test("a tab takes over the run of one that was closed", async () => {
  const [inner, started] = [memoryStore(), gate()];
  const model = scriptedModel(({ messages }) => (messages.length > 1 ? "Done" : calls("work")));
  const execute = (_: unknown, { app }: any) => app ?? new Promise(() => started.open());
  const assistant = agent({ model, tools: { work: anyTool({ execute, idempotent: true }) }, abortGraceMs: 1 });
  const other = memoryStore();
  const dying = session(assistant, { store: other, id: "a" });
  void dying.run("Go");
  await started.opened;
  await inner.append("a", 0, await other.read("a"));
  await dying.stop();
  const tabClosed = gate();
  void inner.lock!("a", () => tabClosed.opened, {});

  const page = opened({ session: session(assistant, { store: inner, id: "a" }), app: "here", pollMs: 5 });
  page.subscribe(() => {});
  await until(page, ({ status }) => status === "running");
  tabClosed.open();
  expect(lines(await until(page, ({ status }) => status === "idle")).slice(2)).toEqual(["work: ok", "Done"]);
});

describe("with a socket", () => {
  async function setUp(offered = true) {
    fakeTime();
    const server = serve({ model: scriptedModel(() => "Ok") });
    const sockets: any[] = [];
    async function fetch(url: string, init: RequestInit) {
      const response = await server.fetch(url, init);
      if (!offered || !url.includes("messages")) return response;
      const body = await response.json();
      return Response.json({ ...body, features: [...body.features, "socket"] });
    }
    function socket(url: string) {
      const made: any = {
        url,
        readyState: 1,
        close: vi.fn(),
        send: () => made.deaf || made.onmessage({ data: "pong" }),
      };
      sockets.push(made);
      return made;
    }
    const page = server.open({ fetch, socket });
    page.subscribe(() => {});
    await vi.advanceTimersByTimeAsync(5000);
    server.requests.length = 0;
    return { server, page, sockets };
  }

  test("an idle chat makes no request until something changes", async () => {
    const { server, page, sockets } = await setUp();
    await vi.advanceTimersByTimeAsync(300_000);
    expect([server.requests, sockets.map(({ url }) => url)]).toEqual([[], ["ws://localhost:3000/chat/a/socket"]]);
    await server.session().run("Hi");
    sockets[0].onmessage({ data: "changed" });
    await vi.advanceTimersByTimeAsync(100);
    expect(lines(page.snapshot)).toEqual(["Hi", "Ok"]);
    page.close();
    expect(sockets[0].close).toHaveBeenCalled();
  });

  test("one that has died in silence is replaced, and nothing is missed", async () => {
    const { server, page, sockets } = await setUp();
    sockets[0].deaf = true;
    await server.session().run("Hi");
    await vi.advanceTimersByTimeAsync(70_000);
    expect([lines(page.snapshot), sockets.length]).toEqual([["Hi", "Ok"], 2]);
  });

  test("a server that offers none is polled", async () => {
    const { server, sockets } = await setUp(false);
    await vi.advanceTimersByTimeAsync(30_000);
    expect([server.requests.length, sockets]).toEqual([10, []]);
  });
});
