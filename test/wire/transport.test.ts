import { agent } from "isolane";
import { fakeProvider } from "isolane/testing";
import { afterEach, describe, expect, test, vi } from "vitest";
import { adapters, apiKey, ask, bodyOf, chunk, echo, serve, sse, textEvents } from "./support.ts";

const encode = (text: string) => new TextEncoder().encode(text);

/** A body that gives `first`, and then `again` for ever, or nothing more. */
function endless(first: string, again?: string, init?: ResponseInit) {
  const state = { cancelled: false, bytes: 0 };
  const piece = again && encode(again);
  const body = new ReadableStream({
    start: (out) => out.enqueue(encode(first)),
    pull(out) {
      if (!piece) return;
      state.bytes += piece.length;
      out.enqueue(piece);
    },
    cancel() {
      state.cancelled = true;
    },
  });
  return { state, response: new Response(body, init) };
}

afterEach(() => {
  vi.unstubAllGlobals();
  vi.restoreAllMocks();
});

describe.each(adapters)("%s", (protocol, adapter) => {
  const path = protocol === "chat" ? "/chat/completions" : "/responses";
  const whole = sse(...textEvents(protocol, "Hi"));
  const opening = sse(textEvents(protocol, "Hi")[0]);
  const sent = async (options: object, run?: object) => {
    const fake = fakeProvider(["Hi"]);
    const { error } = await ask(adapter("m", { fetch: fake.fetch, ...options }), run);
    return { error, ...fake.requests[0]! };
  };

  test("takes a trailing slash and a key with a newline, and adds no header that CORS would stop", async () => {
    const { url, headers } = await sent({ apiKey: `${apiKey}\n`, baseURL: "https://api.openai.com/v1/" });
    expect(url).toBe(`https://api.openai.com/v1${path}`);
    expect(headers).toEqual({ authorization: `Bearer ${apiKey}`, "content-type": "application/json" });
  });

  test("a missing or broken key fails before any request", async () => {
    for (const key of [undefined, "", " \n", () => undefined, "sk-4f9\nrest", "sk-4f9…"]) {
      const { error, url } = await sent({ apiKey: key });
      expect([error?.code, url]).toEqual(["config", undefined]);
      expect(error?.message).toMatch(/key/);
      expect(error?.message).not.toContain("4f9");
    }
  });

  test.each([
    { apikey: "x" },
    { baseURL: "localhost:11434" },
    { baseURL: "https://user:pass@host.test" },
    { headers: new Headers({ a: "b" }) },
    { server: "toString" },
    { price: { input: 1 } },
    { client: {} },
  ])("refuses the options %j", (options) => {
    expect(() => adapter("m", options as never)).toThrow(expect.objectContaining({ code: "config" }));
  });

  test("the key, headers and body may be functions of the context", async () => {
    const { headers, body } = await sent(
      {
        apiKey: async ({ app }) => app.key,
        headers: ({ app }) => ({ "X-User": app.user, "X-Trace": "adapter" }),
        body: ({ app }) => ({ user: app.user, temperature: undefined }),
      },
      { app: { key: apiKey, user: "u1" }, headers: { "x-trace": "run" }, settings: { temperature: 1 } },
    );
    expect(headers).toMatchObject({ authorization: `Bearer ${apiKey}`, "x-user": "u1", "x-trace": "run" });
    expect([body.user, "temperature" in body]).toEqual(["u1", false]);
  });

  test("calls fetch bare, and needs no async iterator on streams", async () => {
    function fetch(this: unknown) {
      if (this !== undefined && this !== globalThis) throw new TypeError("Illegal invocation");
      const response = new Response(whole);
      Object.defineProperties(response.body, { [Symbol.asyncIterator]: {}, values: {} });
      return Promise.resolve(response);
    }
    expect((await ask(adapter("m", { apiKey, fetch }))).text).toBe("Hi");
    const model = adapter("m", { apiKey });
    vi.stubGlobal("fetch", fetch);
    expect((await ask(model)).text).toBe("Hi");
  });

  test("gives the same events wherever the bytes are cut", async () => {
    const events = textEvents(protocol, "é😀", "!").map((event) => `data:${JSON.stringify(event)}  \r\n\r\n`);
    const bytes = encode(`\uFEFF\r\n: hello\r\n\r\n${events.join(": ping\r\n")}`);
    for (let at = 0; at <= bytes.length; at++) {
      const fetch = async () => new Response(bodyOf([bytes.subarray(0, at), bytes.subarray(at)]));
      const { events, result } = await ask(adapter("m", { apiKey, fetch }));
      expect(events.flatMap((event) => (event.type === "text" ? event.text : []))).toEqual(["é😀", "!"]);
      expect(result.status).toBe("completed");
    }
  });

  test("a stream that ends before its closing event is whole is no success", async () => {
    const end = whole.trimEnd().length;
    for (let at = 0; at <= whole.length; at++) {
      const { error } = await ask(adapter("m", { apiKey, fetch: serve(whole.slice(0, at)) }));
      expect(error?.code).toBe(at < end ? "network" : undefined);
    }
  });

  test("unknown events pass, and a broken one does not", async () => {
    const unknown = sse({ type: "response.future.delta", delta: "x" }, {}, "null", "[1]", "keep-alive", {
      choices: null,
    });
    expect((await ask(adapter("m", { apiKey, fetch: serve(`event: ping\n${unknown}${whole}`) }))).text).toBe("Hi");
    expect((await ask(adapter("m", { apiKey, fetch: serve(sse('{"a":') + whole) }))).error?.code).toBe("provider");
  });

  test("reads a plain JSON reply as it reads a stream", async () => {
    const calls = ["a", "b"].map((id) => ({ id, name: "echo", input: { id } }));
    const usage = { input: 9, output: 7, cachedInput: 2, reasoning: 3 };
    for (const json of [true, false]) {
      const fake = fakeProvider([{ text: "Hi", reasoning: "Hm", calls, usage, json }]);
      const got = await ask(adapter("m", { baseURL: "http://local.test", fetch: fake.fetch }), { tools: { echo } });
      expect(got).toMatchObject({ text: "Hi", reasoning: "Hm", calls, reply: { usage, finish: "tool-calls" } });
    }
  });

  const megabyte = "x".repeat(2 ** 20);
  const argument =
    protocol === "chat"
      ? chunk({ tool_calls: [{ index: 0, function: { arguments: megabyte } }] })
      : { type: "response.function_call_arguments.delta", output_index: 0, delta: megabyte };
  test.each([
    ["An event", "data: ", megabyte, 200],
    ["An event", "data: ", `${megabyte}\ndata: `, 200],
    ["The reply", '{"a":"', megabyte, 200],
    ["A call's input", ": go\n", sse(argument), 200],
    ["answered 400", "x", megabyte, 400],
  ])("stops reading past a limit: %s", async (words, first, again, status) => {
    const { state, response } = endless(first, again, { status });
    const { error } = await ask(adapter("m", { apiKey, fetch: async () => response }));
    expect(error).toMatchObject({ retryable: false, message: expect.stringContaining(words) });
    expect(state.cancelled).toBe(true);
    expect(state.bytes).toBeLessThan(20 * 2 ** 20);
  });

  test("a call's input that is nested too deep runs nothing", async () => {
    const fake = fakeProvider([
      { calls: [{ name: "echo", arguments: `{"a":${"[".repeat(1e5)}${"]".repeat(1e5)}}` }] },
      "Oh",
    ]);
    const { result } = await ask(adapter("m", { apiKey, fetch: fake.fetch }), { tools: { echo }, maxSteps: 2 });
    expect([result.messages[2].status, result.status]).toEqual(["error", "completed"]);
  });

  describe("closes the body, though fetch ignores its signal", () => {
    test.each([
      ["after the last event", whole + sse("[DONE]"), undefined],
      ["after an error event", opening + sse({ error: { message: "No" } }), "provider"],
      ["after a silence", opening, "timeout"],
    ])("%s", async (_, first, code) => {
      const { state, response } = endless(first);
      const idleTimeoutMs = code === "timeout" ? 20 : undefined;
      const { error } = await ask(adapter("m", { apiKey, fetch: async () => response }), { idleTimeoutMs });
      expect([error?.code, state.cancelled]).toEqual([code, true]);
    });

    test("on a stop", async () => {
      const { state, response } = endless(opening);
      const stream = agent({ model: adapter("m", { apiKey, fetch: async () => response }) }).stream("Hi");
      for await (const event of stream) if (event.type === "text") break;
      expect([(await stream.result).status, state.cancelled]).toEqual(["aborted", true]);
    });

    test.each([200, 500])("when a %i arrives after the stop", async (status) => {
      const { state, response } = endless(opening, undefined, { status });
      const stop = new AbortController();
      let arrive = (_: Response) => {};
      const fetch = () =>
        new Promise<Response>((resolve) => {
          arrive = resolve;
          stop.abort();
        });
      const result = await agent({ model: adapter("m", { apiKey, fetch }) }).run("Hi", { signal: stop.signal });
      expect(result.status).toBe("aborted");
      arrive(response);
      await vi.waitUntil(() => state.cancelled);
    });
  });

  test("serialises each message once, however many steps follow", async () => {
    const fake = fakeProvider([{ calls: [{ name: "echo" }] }, { calls: [{ name: "echo" }] }, "Done"]);
    const replies: Response[] = [];
    const record = async (url: string, init: RequestInit) => {
      const text = await (await fake.fetch(url, init)).text();
      replies.push(new Response(text));
      return new Response(text);
    };
    await agent({ model: adapter("m", { apiKey, fetch: record }), tools: { echo } }).run("marker");
    const stringify = vi.spyOn(JSON, "stringify");
    const fetch = async () => replies.shift()!;
    const { steps } = await agent({ model: adapter("m", { apiKey, fetch }), tools: { echo } }).run("marker");
    expect([steps, stringify.mock.results.filter(({ value }) => value?.includes("marker")).length]).toEqual([3, 1]);
  });
});

test.each(adapters)(
  "%s: an error line in place of a data line fails the reply, in its words",
  async (name, adapter) => {
    const [first, last] = textEvents(name, "Half");
    const body = `${sse(first)}error: {"code":500,"message":"It broke"}\n\n${sse(last, "[DONE]")}`;
    for (const size of [1, Infinity]) {
      const { error, text } = await ask(adapter("m", { apiKey, fetch: serve(body, undefined, size) }));
      expect([error?.code, error?.message, text]).toEqual(["provider", expect.stringContaining("It broke"), "Half"]);
    }
  },
);
