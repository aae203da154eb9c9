import { Client, StreamableHTTPClientTransport } from "@modelcontextprotocol/client";
import { agent, type ToolContext, textOf, tool, toolResult } from "isolane";
import { mcp } from "isolane/mcp";
import { mcpServer } from "isolane/mcp-server";
import { scriptedModel } from "isolane/testing";
import { describe, expect, onTestFinished, test, vi } from "vitest";
import * as z from "zod";
import { fetchInto, gate, PNG } from "./official.ts";
import { calling, callThrough } from "./support.ts";

const url = "https://ours.test/mcp";
const open = { name: "ours", authorize: () => ({ caller: null }) };
const simple = (execute: (input: any, ctx: ToolContext<any>) => unknown, more = {}) =>
  tool({ description: "A tool", input: z.object({ n: z.number().default(1) }), execute, ...more });
const fetchOf = (handle: any) => fetchInto((request) => handle(request, "the env"));

describe.each(["legacy", "auto"] as const)("the official client (%s)", (mode) => {
  async function connect(handle: any, headers = {}) {
    const client = new Client({ name: "official", version: "1" }, { versionNegotiation: { mode } });
    await client.connect(
      new StreamableHTTPClientTransport(new URL(url), { fetch: fetchOf(handle), requestInit: { headers } }),
    );
    onTestFinished(() => client.close());
    expect(client.getProtocolEra()).toBe(mode === "auto" ? "modern" : "legacy");
    return client;
  }

  test("lists and calls, with rising progress and a structured result", async () => {
    const double = simple(({ n }, { emit }) => {
      for (const data of ["starting", { progress: 5, total: 9 }, { progress: 2 }, { inner: "x" }]) emit(data);
      return { twice: n * 2 };
    });
    const client = await connect(mcpServer({ ...open, tools: { double } }));
    expect((await client.listTools()).tools).toMatchObject([
      { name: "double", description: "A tool", inputSchema: { properties: { n: { type: "number" } } } },
    ]);
    const progress: unknown[] = [];
    const result = await client.callTool(
      { name: "double", arguments: { n: 4 } },
      { onprogress: (p) => progress.push(p) },
    );
    expect(result).toMatchObject({ content: [{ text: '{"twice":8}' }], structuredContent: { twice: 8 } });
    expect(progress).toEqual([
      { progress: 1, message: "starting" },
      { progress: 5, total: 9 },
      { progress: 6 },
      { progress: 7 },
    ]);
  });

  test("gets images, and never the page's data", async () => {
    const image = { type: "file" as const, url: `data:image/png;base64,${PNG}` };
    const draw = simple(() => toolResult({ content: [image], data: { hidden: 1 } }));
    const result = await (await connect(mcpServer({ ...open, tools: { draw } }))).callTool({ name: "draw" });
    expect(result.content).toEqual([{ type: "image", data: PNG, mimeType: "image/png" }]);
    expect(JSON.stringify(result)).not.toContain("hidden");
  });

  test("cannot get past validation, approval or a timeout", async () => {
    const ran = vi.fn();
    const tools = {
      plain: simple(ran),
      gated: simple(ran, { needsApproval: true }),
      slow: simple(() => new Promise(() => {})),
    };
    const needsApproval = ({ input }: any) => input.n > 100;
    const client = await connect(mcpServer({ ...open, tools, needsApproval, toolTimeoutMs: 10 }));
    for (const [name, n, words] of [
      ["plain", "1", "invalid"],
      ["plain", 101, "approval"],
      ["gated", 1, "approval"],
      ["slow", 1, "timeout"],
    ] as const) {
      const result = await client.callTool({ name, arguments: { n } });
      expect(result).toMatchObject({ isError: true, content: [{ text: expect.stringContaining(words) }] });
    }
    await expect(client.callTool({ name: "constructor" })).rejects.toThrow("The tools are: plain, gated, slow");
    expect(ran).not.toHaveBeenCalled();
  });

  test("cancels its own call, and not another client's of the same number", async () => {
    const started = [gate<AbortSignal>(), gate<AbortSignal>()];
    const finish = gate<string>();
    const wait = simple(({ n }, { signal }) => {
      started[n].open(signal);
      return finish.opened;
    });
    const handle = mcpServer({ ...open, tools: { wait } });
    const [one, two] = [await connect(handle), await connect(handle)];
    const controller = new AbortController();
    const cancelled = one.callTool({ name: "wait", arguments: { n: 0 } }, { signal: controller.signal });
    const first = await started[0].opened;
    const kept = two.callTool({ name: "wait", arguments: { n: 1 } });
    const second = await started[1].opened;
    controller.abort();
    await expect(cancelled).rejects.toThrow();
    await expect.poll(() => first.aborted).toBe(true);
    expect(second.aborted).toBe(false);
    finish.open("kept");
    expect((await kept).content).toEqual([{ type: "text", text: "kept" }]);
  });

  test("asks an agent, which gets its caller's app", async () => {
    const handle = mcpServer({
      name: "ours",
      agent: agent({ model: scriptedModel(({ messages, context }) => `${textOf(messages[0])} ${context.app}`) }),
      authorize: (request) => ({ caller: request.headers.get("x-user") }),
      app: ({ caller, env }) => `${caller} in ${env}`,
    });
    const ask = async (user: string) =>
      (await connect(handle, { "x-user": user })).callTool({ name: "ask", arguments: { task: "Hi" } });
    expect(await Promise.all([ask("ann"), ask("bob")])).toMatchObject([
      { content: [{ text: "Hi ann in the env" }] },
      { content: [{ text: "Hi bob in the env" }] },
    ]);
  });

  test("gets an error from an agent that pauses for approval", async () => {
    const ran = vi.fn();
    const gated = agent({ model: calling("pay"), tools: { pay: simple(ran, { needsApproval: true }) } });
    const client = await connect(mcpServer({ ...open, agent: gated }));
    expect((await client.callTool({ name: "ask", arguments: { task: "Pay" } })).isError).toBe(true);
    expect(ran).not.toHaveBeenCalled();
  });
});

describe("access", () => {
  const tools = { hello: simple(() => "hello") };
  const list = (headers = {}) =>
    new Request(url, {
      method: "POST",
      headers: { "content-type": "application/json", accept: "application/json, text/event-stream", ...headers },
      body: JSON.stringify({ jsonrpc: "2.0", id: 1, method: "tools/list" }),
    });

  test("only { caller } lets a request in, and what authorize throws stays on the server", async () => {
    const onError = vi.fn();
    const verdicts = [
      () => false,
      () => {},
      () => ({}),
      () => new Response("", { status: 403 }),
      () => Promise.reject("hidden"),
    ];
    const responses = await Promise.all(
      verdicts.map((authorize: any) => mcpServer({ ...open, tools, authorize, onError })(list())),
    );
    expect(responses.map(({ status }) => status)).toEqual([401, 401, 500, 403, 500]);
    expect(await responses[4].text()).not.toContain("hidden");
    expect(onError).toHaveBeenCalledWith("hidden");
  });

  test("only pages of a listed origin get in", async () => {
    const handle = mcpServer({ ...open, tools, origins: ["https://app.test"] });
    expect((await handle(list({ origin: "https://ours.test" }))).status).toBe(403);
    const allowed = await handle(list({ origin: "https://app.test" }));
    expect(allowed.headers.get("access-control-allow-origin")).toBe("https://app.test");
    expect(await allowed.text()).toContain("hello");
  });

  test("our client refreshes its token at our 401", async () => {
    const authorize = (request: Request) => request.headers.get("authorization") === "Bearer new" && { caller: null };
    const fetch = fetchOf(mcpServer({ ...open, tools, authorize }));
    const [result] = await callThrough(
      mcp({ url, fetch, token: (_, { refresh }) => (refresh ? "new" : "old") }),
      "hello",
    );
    expect(textOf(result)).toBe("hello");
  });

  test.each([
    [{ name: "ours", tools }, '"authorize"'],
    [open, "nothing to serve"],
    [{ ...open, tools: { ask: tools.hello }, agent: agent({ model: calling() }) }, "Rename"],
    [{ ...open, tools: { pick: { description: "", input: z.object({}) } } }, "no execute"],
    [{ ...open, tools, origins: ["https://app.test/"] }, "no path"],
  ])("wrong options are refused at once (%#)", (options, words) => {
    expect(() => mcpServer(options as any)).toThrow(words);
  });
});
