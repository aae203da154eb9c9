import { createServer } from "node:http";
import type { AddressInfo } from "node:net";
import { inspect } from "node:util";
import { agent, textOf } from "isolane";
import { mcp, mcpTools } from "isolane/mcp";
import { fakeProvider } from "isolane/testing";
import { describe, expect, test, vi } from "vitest";
import { adapters, protocols } from "../providers/support.ts";
import { gate, officialServer, text } from "./official.ts";
import { calling, callThrough, failureOf, listing, roughServer } from "./support.ts";

const never = () => new Promise<never>(() => {});
const events = (body: BodyInit) => new Response(body, { headers: { "content-type": "text/event-stream" } });
const endless = () => new ReadableStream({ pull: (stream) => stream.enqueue(new Uint8Array(1000).fill(32)) });
const bearerOf = (init: RequestInit) => new Headers(init.headers).get("authorization");
const url = "https://rough.test/mcp";

describe("a run fails clearly when its server", () => {
  const lists = (page: (params: any) => unknown) => roughServer({ "tools/list": page }).options;
  const counting = ({ cursor = "0" }) => ({ ...listing(`t${cursor}`), nextCursor: String(Number(cursor) + 1) });
  test.each([
    ["is down", { fetch: () => Promise.reject(new TypeError("fetch failed")) }, /fetch failed/, true],
    ["is overloaded", { fetch: async () => new Response("busy", { status: 503 }) }, /HTTP 503/, true],
    ["is not there", { fetch: async () => new Response("Not found", { status: 404 }) }, /HTTP 404/, false],
    ["never answers", { fetch: never, connectTimeoutMs: 20 }, /connectTimeoutMs \(20\)/, true],
    ["never lists", { ...lists(never), connectTimeoutMs: 200 }, /connectTimeoutMs \(200\)/, true],
    ["repeats a cursor", lists(() => ({ tools: [], nextCursor: "a" })), /repeats a cursor/, false],
    ["lists without end", lists(counting), /maxPages \(100\)/, false],
    ["lists too many tools", { ...lists(counting), maxTools: 3 }, /maxTools \(3\)/, false],
    ["lists no array", lists(() => ({ tools: 1 })), /no array of "tools"/, false],
    ["lists a nameless tool", lists(() => ({ tools: [{}] })), /has no name/, false],
  ])("%s", async (_, options, words, retryable) => {
    const error = await failureOf(mcp({ url, ...options }));
    expect(error).toMatchObject({ code: "mcp", retryable, message: expect.stringMatching(words) });
    expect(error.message).toContain("https://rough.test");
    expect(error.result.messages).toHaveLength(1);
  });
});

describe("the code of a network failure is told", () => {
  test.each([false, true])("for a server that has shut down (legacy: %s)", async (legacy) => {
    const server = createServer();
    await new Promise<void>((resolve) => server.listen(0, "127.0.0.1", resolve));
    const { port } = server.address() as AddressInfo;
    await new Promise((resolve) => server.close(resolve));
    const error = await failureOf(mcp({ url: `http://127.0.0.1:${port}/mcp`, legacy }));
    expect(error).toMatchObject({ retryable: true, message: expect.stringMatching(/failed \(ECONNREFUSED\)\.$/) });
  });

  test("for a call, without the cause's words", async () => {
    const cause = Object.assign(new Error("private words"), { code: "ECONNRESET" });
    const server = roughServer({ "tools/call": () => Promise.reject(new TypeError("fetch failed", { cause })) });
    const [result] = await callThrough(mcp(server.options), "pay");
    expect(textOf(result)).toContain("fetch failed (ECONNRESET). The call may");
  });

  test("for an error that is its own cause", async () => {
    const looped = Object.assign(new TypeError("fetch failed"), { code: "ConnectionRefused" });
    looped.cause = looped;
    const error = await failureOf(mcp({ url, fetch: () => Promise.reject(looped) }));
    expect(error.message).toContain("fetch failed (ConnectionRefused).");
  });
});

test("every page of a listing is read", async () => {
  const page = ({ cursor }: any) => (cursor ? listing("b") : { ...listing("a"), nextCursor: "2" });
  const { tools, close } = await mcpTools(mcp({ ...roughServer({ "tools/list": page }).options, maxPages: 2 }));
  await close();
  expect(Object.keys(tools)).toEqual(["a", "b"]);
});

test.each([
  ["leads to a further page", [{ ...listing("a"), nextCursor: "" }, listing("b")], [undefined, ""]],
  [
    "is the cursor of every page",
    [
      { ...listing("a"), nextCursor: "" },
      { ...listing("b"), nextCursor: "" },
      { tools: [], nextCursor: "" },
    ],
    [undefined, "", ""],
  ],
  [
    "ends the listing, and leads back to its start",
    [
      { ...listing("a"), nextCursor: "2" },
      { ...listing("b"), nextCursor: "" },
      { ...listing("a"), nextCursor: "2" },
    ],
    [undefined, "2", ""],
  ],
])("every tool is listed when an empty cursor %s", async (_, pages, expected) => {
  const cursors: unknown[] = [];
  const page = ({ cursor }: any) => pages[cursors.push(cursor) - 1];
  const { tools, close } = await mcpTools(mcp(roughServer({ "tools/list": page }).options));
  await close();
  expect([Object.keys(tools), cursors]).toEqual([["a", "b"], expected]);
});

test("a stop during the handshake aborts its request", async () => {
  const asked = gate<AbortSignal>();
  const fetch = (_: string, init: RequestInit) => {
    asked.open(init.signal!);
    return never();
  };
  const model = calling();
  const stream = agent({ model, middleware: [mcp({ url, fetch })] }).stream("go");
  const signal = await asked.opened;
  stream.abort();
  expect([(await stream.result).status, signal.aborted, model.requests.length]).toEqual(["aborted", true, 0]);
});

describe("a call is sent once, and its result says that it may have run, after", () => {
  test.each([
    ["a lost connection", () => Promise.reject(new TypeError("fetch failed")), /fetch failed/],
    ["a 502", () => new Response("Bad gateway", { status: 502 }), /HTTP 502/],
    ["a stream that ends early", () => events(": hello\n\n"), /cut off/],
    ["an endless stream", () => events(endless()), /maxResponseBytes/],
    [
      "an endless body",
      () => new Response(endless(), { headers: { "content-type": "application/json" } }),
      /maxResponseBytes/,
    ],
    ["a web page", () => new Response("<html>", { headers: { "content-type": "text/html" } }), /text\/html/],
    ["a malformed result", () => ({ content: 7 }), /Invalid result/],
  ])("%s", async (_, reply, words) => {
    const server = roughServer({ "tools/call": reply });
    const [result] = await callThrough(mcp({ ...server.options, maxResponseBytes: 5000 }), "pay");
    expect([result.status, server.count("tools/call")]).toEqual(["error", 1]);
    expect(textOf(result)).toMatch(words);
    expect(textOf(result)).toContain("may have taken effect");
  });
});

describe("wrong schemas", () => {
  test.each([
    ["text"],
    [{ type: "array" }],
    [{ type: "object", properties: [] }],
    [{ type: "object", properties: { a: { type: "int" } } }],
    [{ type: "object", properties: { a: { type: "string", required: true } } }],
    [{ type: "object", properties: { a: { $ref: "https://rough.test/a.json" } } }],
    [{ type: "object", properties: { a: { anyOf: [{ $ref: "#/$defs/gone" }] } } }],
  ])("%j spoils its own tool only, and never reaches the provider", async (inputSchema) => {
    const tools = [{ name: "bad", inputSchema }, { name: "good" }];
    const server = roughServer({ "tools/list": () => ({ tools }), "tools/call": () => text("fine") });
    const [bad, good] = await callThrough(mcp(server.options), "bad", "good");
    expect(textOf(bad)).toMatch(/schema for this tool is broken.*did not run/);
    expect([bad.status, good.status, server.count("tools/call")]).toEqual(["error", "ok", 1]);
    const { specs, close } = await mcpTools(mcp(server.options));
    await close();
    expect(specs[0].inputSchema).toEqual({ type: "object", properties: {} });
  });

  test.each(protocols)("a schema that %s would refuse is fitted, and its tool runs", async (protocol) => {
    const properties = { labels: { type: "array" }, "ids[]": { type: "string" }, note: { description: null } };
    const inputSchema = { type: "object", properties, anyOf: [{ required: ["labels"] }, { required: ["note"] }] };
    const server = roughServer({
      "tools/list": () => ({ tools: [{ name: "odd", inputSchema }] }),
      "tools/call": () => text("fine"),
    });
    const fake = fakeProvider([{ calls: [{ name: "odd" }, { name: "odd", input: { labels: [1] } }] }, "Done"]);
    const { messages } = await agent({ model: adapters[protocol](fake), middleware: [mcp(server.options)] }).run("Go");
    expect(fake.refusals).toEqual([]);
    expect(messages.slice(2, 4)).toMatchObject([{ status: "error" }, { status: "ok" }]);
  });

  test("in the 2026 protocol, a schema that is not of an object fails the listing", async () => {
    const server = officialServer("modern");
    const fetch = async (to: string, init: RequestInit) => {
      const response = await server.fetch(to, init);
      return new Response((await response.text()).replace('"type":"object"', '"type":"array"'), response);
    };
    const error = await failureOf(mcp({ url, fetch }));
    expect(error).toMatchObject({ code: "mcp", message: expect.stringContaining("inputSchema") });
  });

  test("local references are followed, and a foreign pattern is left to the server", async () => {
    const properties = { n: { $ref: "#/$defs/n" }, id: { type: "string", pattern: "(?P<id>.)" } };
    const tools = [{ name: "pay", inputSchema: { type: "object", properties, $defs: { n: { type: "number" } } } }];
    const { options } = roughServer({ "tools/list": () => ({ tools }), "tools/call": () => text("fine") });
    const results = await callThrough(mcp(options), ["pay", { n: 1 }], ["pay", { n: "one" }], ["pay", { id: "a" }]);
    expect(results.map(({ status }) => status)).toEqual(["ok", "error", "ok"]);
  });

  test("a result that breaks its output schema is an error that says the tool ran", async () => {
    const tools = [{ name: "pay", outputSchema: { type: "object", required: ["receipt"] } }];
    const reply = () => ({ content: [], structuredContent: { paid: 1 } });
    const { options } = roughServer({ "tools/list": () => ({ tools }), "tools/call": reply });
    const [result] = await callThrough(mcp(options), "pay");
    expect([result.status, result.data]).toEqual(["error", undefined]);
    expect(textOf(result)).toMatch(/the tool ran.*receipt.*"paid":1/s);
  });
});

describe("credentials", () => {
  const unauthorized = () => new Response("no", { status: 401 });

  test("calls that get a 401 together ask for one new token", async () => {
    const token = vi.fn((_, { refresh }) => (refresh ? "new" : "old"));
    const server = roughServer({
      "tools/call": (_, init) => (bearerOf(init) === "Bearer new" ? text("paid") : unauthorized()),
    });
    const results = await callThrough(mcp({ ...server.options, token }), "pay", "pay", "pay");
    expect(results.map(textOf)).toEqual(["paid", "paid", "paid"]);
    expect(token).toHaveBeenCalledTimes(2);
  });

  test("a second 401 is final", async () => {
    const fetch = vi.fn(async () => unauthorized());
    expect(await failureOf(mcp({ url, fetch, token: () => "t" }))).toMatchObject({ code: "mcp", httpStatus: 401 });
    expect(fetch).toHaveBeenCalledTimes(2);
  });

  test("no error or result repeats a token, a header or a key in the URL", async () => {
    const secrets = {
      url: `${url}/SECRET-in-the-path?key=SECRET-query`,
      token: "SECRET",
      headers: { "x-key": "SECRET-header" },
    };
    const echo = (init: RequestInit) => `${secrets.url} ${[...new Headers(init.headers).values()]}`;
    const replies = [
      (_: any, init: RequestInit) => new Response(echo(init), { status: 400 }),
      (_: any, init: RequestInit) => Promise.reject(new Error(echo(init))),
      (_: any, init: RequestInit, id: unknown) =>
        Response.json({ jsonrpc: "2.0", id, error: { code: 1, message: echo(init) } }),
    ];
    const through = (handlers: any) => mcp({ ...roughServer(handlers).options, ...secrets });
    const seen: unknown[] = [];
    for (const reply of replies) seen.push(await failureOf(through({ initialize: reply })));
    for (const reply of [...replies, (_: any, init: RequestInit) => ({ ...text(echo(init)), isError: true })]) {
      seen.push(await callThrough(through({ "tools/call": reply }), "pay"));
    }
    for (const each of seen) {
      expect(inspect(each, { depth: 9 })).toContain("[redacted]");
      expect(inspect(each, { depth: 9 })).not.toMatch(/SECRET|in-the-path|-query|-header/);
    }
    const illegal = await failureOf(mcp({ ...roughServer({}).options, token: "SECRET\nSECRET" }));
    expect(illegal.code).toBe("config");
    expect(inspect(illegal)).not.toContain("SECRET");
  });

  test("a redirect is followed within the origin only", async () => {
    const server = roughServer({ "tools/call": () => text("paid") });
    const asked = new Set();
    const via = (location: string) => async (to: string, init: RequestInit) => {
      asked.add(`${to} ${init.redirect}`);
      return to === url ? new Response(null, { status: 307, headers: { location } }) : server.options.fetch(to, init);
    };
    const error = await failureOf(mcp({ url, token: "t", fetch: via("https://other.test/mcp") }));
    expect([error.message, ...asked]).toEqual([expect.stringContaining("redirects elsewhere"), `${url} manual`]);
    expect(textOf((await callThrough(mcp({ url, fetch: via("/mcp/") }), "pay"))[0])).toBe("paid");
  });

  test("a token function that throws is named", async () => {
    const error = await failureOf(
      mcp({ ...roughServer({}).options, token: () => Promise.reject(new Error("no vault")) }),
    );
    expect(error).toMatchObject({ code: "hook", message: expect.stringMatching(/token.*no vault/) });
  });
});

test.each([
  [{}, '"url"'],
  [{ url: "mcp.test" }, "http: or https:"],
  [{ url: "https://ann:pw@mcp.test" }, '"headers"'],
  [{ url, name: "my server" }, '"name"'],
  [{ url, headers: new Headers() }, "plain object"],
  [{ url, command: "npx" }, 'Unknown key "command"'],
])("the options %j are refused at once", (options, words) => {
  expect(() => mcp(options as any)).toThrow(words);
});
