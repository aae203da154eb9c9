import { agent, type Context, handoff, runTools, subagent, textOf } from "isolane";
import { mcp, mcpTools } from "isolane/mcp";
import { scriptedModel } from "isolane/testing";
import { afterEach, describe, expect, test, vi } from "vitest";
import { gate, kinds, officialServer, PNG, text } from "./official.ts";
import { calling, callThrough, resultsOf } from "./support.ts";

afterEach(() => {
  vi.unstubAllGlobals();
  vi.useRealTimers();
});

describe.each(kinds)("against the official server (%s)", (kind) => {
  test("a call gives progress, data for the page and JSON for the model", async () => {
    const server = officialServer(kind);
    const progress: unknown[] = [];
    const model = calling(["add", { a: 2, b: 3 }]);
    const result = await agent({ model, middleware: [mcp(server.options)] }).run("go", {
      onEvent: (event) => event.type === "tool-progress" && progress.push(event.data),
    });
    expect(resultsOf(result)).toMatchObject([{ status: "ok", data: { sum: 5 }, content: [{ text: '{"sum":5}' }] }]);
    expect(progress).toEqual([{ progress: 1, total: 2, message: "adding" }]);
    expect(model.requests[1].tools.map(({ name }) => name)).toEqual(["add", "hang", "whoami"]);
    expect(server.seen("tools/list")).toHaveLength(1);
    expect(server.seen("initialize")).toHaveLength(kind === "modern" ? 0 : 1);
    expect(server.seen("GET")).toEqual([]);
    expect(server.sessions.size).toBe(0);
  });

  test("a stop two sub-agents up ends every level, and cancels on the server", async () => {
    const server = officialServer(kind);
    const models = [calling("hang"), calling(["ask", { task: "b" }]), calling(["ask", { task: "a" }])];
    const above = (child: any, model: any) => agent({ model, tools: { ask: subagent(child, { description: "" }) } });
    const inner = agent({ model: models[0], middleware: [mcp(server.options)] });
    const stream = above(above(inner, models[1]), models[2]).stream("go");
    await server.hang.started.opened;
    stream.abort();
    const result = await stream.result;
    expect([result.status, resultsOf(result)[0].status]).toEqual(["aborted", "abandoned"]);
    await server.hang.cancelled.opened;
    expect(server.seen("notifications/cancelled")).toHaveLength(kind === "modern" ? 0 : 1);
    expect(models.map(({ requests }) => requests.length)).toEqual([1, 1, 1]);
  });

  test("a call past its time is cancelled on the server while the run goes on", async () => {
    const server = officialServer(kind);
    const model = scriptedModel((_, n) =>
      n ? server.hang.cancelled.opened.then(() => "") : { calls: [{ name: "hang" }] },
    );
    const result = await agent({ model, middleware: [mcp(server.options)], toolTimeoutMs: 300 }).run("go");
    expect([result.status, resultsOf(result)[0].status]).toEqual(["completed", "timeout"]);
    expect(server.seen("tools/call")).toHaveLength(1);
  });

  test("two users at once share no token, session or listing", async () => {
    const both = gate();
    let arrived = 0;
    const server = officialServer(kind, (own, user) =>
      own.registerTool(`only_${user}`, {}, async () => {
        if (++arrived === 2) both.open();
        await both.opened;
        return text(user);
      }),
    );
    const model = scriptedModel(({ messages, tools }) =>
      messages.length > 1 ? "done" : { calls: tools.filter(({ name }) => /^only_|whoami/.test(name)) },
    );
    const shared = agent({ model, middleware: [mcp({ ...server.options, token: (ctx: Context<string>) => ctx.app })] });
    const results = await Promise.all(["ann", "bob"].map((app) => shared.run("go", { app })));
    expect(results.map((result) => resultsOf(result).map((each) => `${each.name}=${textOf(each)}`))).toEqual([
      ["only_ann=ann", "whoami=ann"],
      ["only_bob=bob", "whoami=bob"],
    ]);
    const pairs = new Set(server.log.filter(({ session }) => session).map(({ session, user }) => session + user));
    expect(pairs.size).toBe(kind === "sessions" ? 2 : 0);
  });

  test("a run leaves no timer behind", async () => {
    vi.useFakeTimers({ toFake: ["setTimeout", "clearTimeout"] });
    await callThrough(mcp(officialServer(kind).options), "whoami");
    expect(vi.getTimerCount()).toBe(0);
  });
});

test("images and resources become parts, and isError an error", async () => {
  const server = officialServer("modern", (own) => {
    own.registerTool("draw", {}, () => ({
      content: [
        { type: "image", data: PNG, mimeType: "image/png" },
        { type: "resource", resource: { uri: "file:///a.txt", text: "A" } },
        { type: "resource_link", uri: "https://mcp.test/b.png", name: "b" },
      ],
    }));
    own.registerTool("both", {}, () => ({ ...text('{ "a": 1 }'), structuredContent: { a: 1 } }));
    own.registerTool("fail", {}, () => ({ ...text("No such city"), isError: true }));
  });
  const [drawn, both, failed] = await callThrough(mcp(server.options), "draw", "both", "fail");
  expect(drawn.content[0]).toEqual({ type: "file", mediaType: "image/png", url: `data:image/png;base64,${PNG}` });
  expect(textOf(drawn)).toBe('[resource file:///a.txt]\nA\n[resource "b": https://mcp.test/b.png]');
  expect([textOf(both), both.data]).toEqual(['{ "a": 1 }', { a: 1 }]);
  expect([failed.status, textOf(failed)]).toEqual(["error", "No such city"]);
});

test("input that fails the server's schema is not sent, and no code is generated", async () => {
  const server = officialServer("modern");
  const { tools, close } = await mcpTools(mcp(server.options));
  const generated = vi.fn();
  vi.stubGlobal("Function", new Proxy(Function, { construct: generated as any }));
  const [bad] = await runTools([{ id: "1", name: "add", input: { a: "2" } }], tools);
  vi.unstubAllGlobals();
  await close();
  expect(textOf(bad)).toContain("the input is invalid");
  expect([server.seen("tools/call"), generated.mock.calls]).toEqual([[], []]);
});

test("a rule pauses for approval, and the call runs once after a trip through JSON", async () => {
  const server = officialServer("sessions");
  const asked: unknown[] = [];
  const build = () => {
    const needsApproval = ({ name, input, annotations }: any, { app }: any) => {
      asked.push([name, input, app]);
      return !annotations.readOnlyHint;
    };
    const model = calling(["x__add", { a: 1, b: 1 }], "x__whoami");
    return agent({ model, middleware: [mcp({ ...server.options, name: "x", needsApproval })] });
  };
  const paused = await build().run("go", { app: "ann" });
  expect(asked).toEqual([
    ["add", { a: 1, b: 1 }, "ann"],
    ["whoami", {}, "ann"],
  ]);
  expect(server.seen("tools/call")).toHaveLength(1);
  const history = JSON.parse(JSON.stringify(paused.messages));
  const result = await build().resume([{ callId: paused.pending[0].call.id, approved: true }], { history });
  expect(resultsOf(result).map(({ status }) => status)).toEqual(["ok", "ok"]);
  expect(server.seen("tools/call").map(({ params }) => params.name)).toEqual(["add", "whoami"]);
});

test("a tool that the filter leaves out cannot be called", async () => {
  const { options } = officialServer("modern");
  for (const tools of [["add"], ({ annotations }: any) => annotations.readOnlyHint]) {
    const [result] = await callThrough(mcp({ ...options, tools }), "whoami");
    expect(textOf(result)).toBe('[error: there is no tool "whoami". The tools are: add]');
  }
  await expect(callThrough(mcp({ ...options, tools: ["ad"] }))).rejects.toThrow(/no tool "ad".*add, hang, whoami/);
});

test("an agent that takes over brings its server, whose session then ends", async () => {
  const server = officialServer("sessions");
  const next = agent({
    model: scriptedModel([{ calls: [{ name: "whoami" }] }, "done"]),
    middleware: [mcp({ ...server.options, token: "ann" })],
  });
  const result = await agent({ model: calling("pass"), tools: { pass: handoff(next, { description: "" }) } }).run("go");
  expect(textOf(resultsOf(result)[1])).toBe("ann");
  await expect.poll(() => server.sessions.size).toBe(0);
});

test("the global and a supplied fetch are never called as methods", async () => {
  const server = officialServer("sessions");
  function strict(this: unknown, url: string, init: RequestInit) {
    if (this !== undefined && this !== globalThis) throw new TypeError("Illegal invocation");
    return server.fetch(url, init);
  }
  const { url } = server.options;
  const early = mcp({ url });
  vi.stubGlobal("fetch", strict);
  for (const each of [early, mcp({ url, fetch: strict })])
    expect((await callThrough(each, "whoami"))[0].status).toBe("ok");
});

test("mcpTools gives a loop of one's own the tools and their specs, until it is closed", async () => {
  const server = officialServer("sessions");
  const remote = mcp({ ...server.options, legacy: true, token: (ctx: Context<string>) => ctx.app });
  const { tools, specs, close } = await mcpTools(remote, { app: "ann" });
  const ask = async () => textOf((await runTools([{ id: "1", name: "whoami", input: "" }], tools, { app: "" }))[0]);
  expect(specs[2]).toMatchObject({ name: "whoami", description: "The caller", inputSchema: { type: "object" } });
  expect(await ask()).toBe("ann");
  await close();
  expect([server.sessions.size, server.seen("server/discover")]).toEqual([0, []]);
  expect(await ask()).toMatch(/did not run: the connection has been closed/);
});

describe("when the server restarts", () => {
  test("calls that are out share one handshake, and one that had begun is not repeated", async () => {
    const [began, restarted, finish] = [gate(), gate(), gate()];
    let payments = 0;
    const server = officialServer("sessions", (own) =>
      own.registerTool("pay", {}, async () => {
        payments++;
        began.open();
        await finish.opened;
        return text("paid");
      }),
    );
    let out = 0;
    async function fetch(url: string, init: RequestInit) {
      if (String(init.body).includes('"whoami"')) {
        if (++out === 3) restarted.open();
        await Promise.all([began.opened, restarted.opened]);
        if (server.seen("initialize").length === 1) {
          for (const transport of server.sessions.values()) void transport.close();
          server.sessions.clear();
        }
      }
      return server.fetch(url, init);
    }
    const [paid, ...others] = await callThrough(mcp({ ...server.options, fetch }), "pay", "whoami", "whoami", "whoami");
    expect(others.map(({ status }) => status)).toEqual(["ok", "ok", "ok"]);
    expect([server.seen("initialize").length, out, payments]).toEqual([2, 6, 1]);
    expect([paid.status, textOf(paid)]).toEqual(["error", expect.stringContaining("may have taken effect")]);
  });

  test("a call that is refused twice is not sent a third time", async () => {
    const server = officialServer("sessions");
    const fetch = (url: string, init: RequestInit) => {
      if (String(init.body).includes("tools/call")) server.sessions.clear();
      return server.fetch(url, init);
    };
    const [result] = await callThrough(mcp({ ...server.options, fetch }), "whoami");
    expect(textOf(result)).toMatch(/did not run.*404/);
    expect(server.seen("tools/call")).toHaveLength(2);
  });
});
