import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { inspect } from "node:util";
import { agent } from "isolane";
import { openaiChat } from "isolane/openai";
import { fakeProvider } from "isolane/testing";
import { describe, expect, test } from "vitest";
import { findShared } from "../support/setup.ts";
import { adapters, apiKey, ask, chunk, serve, sse, textEvents } from "./support.ts";

const folder = findShared("wire/errors");

describe.each(adapters)("%s", (protocol, adapter) => {
  const failure = async (body: unknown, init?: ResponseInit, key = apiKey) => {
    const fetch = serve(typeof body === "string" ? body : JSON.stringify(body), init);
    return (await ask(adapter("m", { apiKey: key, fetch }))).error!;
  };

  test.skipIf(!folder).each(folder ? readdirSync(folder) : ["none"])("%s is classified", async (file) => {
    const { status, headers, body } = JSON.parse(readFileSync(join(folder!, file), "utf8"));
    const kinds = { "context-overflow": /overflow/, auth: /bad-key/, "rate-limit": /429/, "bad-request": /404/ };
    const code = Object.entries(kinds).find(([, pattern]) => pattern.test(file))?.[0];
    const { error: inner, detail } = JSON.parse(body);
    const error = await failure(body, { status, headers });
    expect(error).toMatchObject({ code, retryable: status === 429, httpStatus: status });
    expect(error.message).toContain((inner?.message ?? detail).slice(0, 200));
    if (status === 429) expect(error.retryAfterMs).toBe(file.includes("gemini") ? 48_000 : 1000);
  });

  const said = (message: string, more = {}) => ({ error: { message, ...more } });
  test.each([
    [429, said("Pay up", { code: "insufficient_quota" }), "quota", false, "Pay up"],
    [402, said("Insufficient Balance"), "quota", false, "Insufficient Balance"],
    [429, said("Capped", { details: { error_code: "enforced_spend_limit_reached" } }), "quota", false, "Capped"],
    [
      429,
      [said("Done for today", { details: [{ quotaId: "RequestsPerDayPerProject" }] })],
      "quota",
      false,
      "Done for today",
    ],
    [429, said("Too many tokens for this context window tier"), "rate-limit", true, "Too many"],
    [
      400,
      { code: "Client specified an invalid argument", error: "Incorrect API key provided" },
      "auth",
      false,
      "Incorrect",
    ],
    [403, said("No"), "auth", false, "No"],
    [400, said("Too big", { type: "too_many_prompt_tokens" }), "context-overflow", false, "Too big"],
    [400, said("Too big", { type: "exceed_context_size_error" }), "context-overflow", false, "Too big"],
    [400, { error: "prompt too long; exceeded by 3" }, "context-overflow", false, "exceeded by 3"],
    [400, said("Unknown parameter: search_context_size"), "bad-request", false, "search_context_size"],
    [400, said("Failed", { failed_generation: "rate_limit, context length" }), "bad-request", false, "Failed"],
    [
      422,
      { detail: [{ loc: ["body", "x"], msg: "Not permitted", input: "context length" }] },
      "bad-request",
      false,
      "Not permitted",
    ],
    [400, { object: "error", message: "Expected <string>, got 3" }, "bad-request", false, "Expected <string>, got 3"],
    [400, { error: "Bad Request", message: "The real reason" }, "bad-request", false, "The real reason"],
    [
      400,
      said("Provider error", { metadata: { raw: JSON.stringify(said("prompt is too long")) } }),
      "context-overflow",
      false,
      ": prompt is too long",
    ],
    [429, said("Insufficient balance, so top up"), "quota", false, "top up"],
    [400, said("Too big", { code: "model_max_prompt_tokens_exceeded" }), "context-overflow", false, "Too big"],
    [400, said("Over the model token limit of 9"), "context-overflow", false, "of 9"],
    [400, said("The range of input length is 1 to 9"), "context-overflow", false, "1 to 9"],
    [400, said("Wrong", { param: "no such colour" }), "bad-request", false, "Wrong: no such colour"],
    [200, said("Filtered", { code: "content_filter", status: 400 }), "bad-request", false, "Filtered"],
    [413, said("Too large", { type: "request_too_large" }), "context-overflow", false, "Too large"],
    [408, "", "timeout", true, "408"],
    [409, said("Busy"), "provider", true, "Busy"],
    [503, "upstream connect error", "provider", true, "upstream connect error"],
    [529, said("Overloaded", { type: "overloaded_error" }), "provider", true, "Overloaded"],
    [500, "null", "provider", true, "500"],
    [200, said("Pay up", { code: "insufficient_quota" }), "quota", false, "Pay up"],
    [200, { ok: true }, "provider", false, "check baseURL"],
    [200, sse(said("Slow down", { code: "429" })), "rate-limit", true, "Slow down"],
    [200, sse({ ...said("Gone"), usage: { prompt_tokens: 3 } }), "provider", true, "Gone"],
    [200, sse({ type: "error", code: "context_length_exceeded", message: "Big" }), "context-overflow", false, "Big"],
    [200, `event: error\ndata: It broke\n\n${sse(...textEvents(protocol))}`, "provider", true, "It broke"],
  ])("%i %j is %s", async (status, body, code, retryable, words) => {
    expect(await failure(body, { status })).toMatchObject({ code, retryable, message: expect.stringContaining(words) });
  });

  test("x-should-retry overrides the status", async () => {
    expect((await failure("x", { status: 500, headers: { "x-should-retry": "false" } })).retryable).toBe(false);
    expect((await failure("x", { status: 400, headers: { "x-should-retry": "true" } })).retryable).toBe(true);
  });

  test("reads each form of Retry-After", async () => {
    const wait = async (headers: Record<string, string>) => (await failure("x", { status: 429, headers })).retryAfterMs;
    expect(await wait({ "retry-after": "2" })).toBe(2000);
    expect(await wait({ "retry-after": "0.5" })).toBe(500);
    expect(await wait({ "retry-after": "0" })).toBe(0);
    expect(await wait({ "retry-after": "2", "retry-after-ms": "150" })).toBe(150);
    expect(await wait({ "retry-after": new Date(Date.now() + 3.6e6).toUTCString() })).toBeCloseTo(3.6e6, -5);
    for (const junk of ["soon", "-5", new Date(0).toUTCString()])
      expect(await wait({ "retry-after": junk })).toBeUndefined();
  });

  test("spent quota is not retried, and a rate limit is", async () => {
    const limited = { error: { status: 429, headers: { "retry-after-ms": "1" } } };
    const fake = fakeProvider([limited, { error: { status: 429, code: "insufficient_quota" } }, "Never"]);
    const { error } = await ask(adapter("m", { apiKey, fetch: fake.fetch }), { retries: 5 });
    expect([error?.code, fake.requests.length]).toEqual(["quota", 2]);
  });

  test("an HTML page gives a short error", async () => {
    const page = `\n<!DOCTYPE html><title>Bad gateway</title>${"<p>filler</p>".repeat(9000)}`;
    expect((await failure(page, { status: 502 })).message).toBe("The provider answered 502: Bad gateway");
    expect(await failure(page)).toMatchObject({ retryable: false, message: expect.stringContaining("baseURL") });
    expect((await failure("<".repeat(1e6))).message.length).toBeLessThanOrEqual(500);
  });

  test.each([
    ["whole", `Bad key ${apiKey}.`],
    ["starred out", `Bad key ${apiKey.slice(0, 11)}****${apiKey.slice(-4)}.`],
    ["shortened", `Bad key ${apiKey.slice(0, 20)}...`],
    ["without its start", `Bad key ...${apiKey.slice(8)}`],
    ["where the message is cut", `Bad key ${"x ".repeat(225)}${apiKey}`],
  ])("a key that is echoed %s is in no error, event or message", async (_, message) => {
    for (const [body, status] of [
      [JSON.stringify(said(message)), 500],
      [sse(...textEvents(protocol, "Hi").slice(0, 1), said(message)), 200],
    ] as const) {
      const fetch = serve(body, { status, headers: { "retry-after-ms": "1" } });
      const seen = await ask(adapter("m", { apiKey, fetch }), { retries: status === 500 ? 1 : 0 });
      expect(seen.error?.message).toContain("Bad key");
      expect(inspect(seen, { depth: 20, showHidden: true })).not.toMatch(/live-4f9|Qx7|6Hb3/);
    }
  });

  test("a short key hides itself, and no other word", async () => {
    expect((await failure(said("max tokens: x"), { status: 400 }, "x")).message).toMatch(/: max tokens: \[key\]$/);
    const { message } = await failure(said("invalid x-api-key"), { status: 401 }, "test-api-key");
    expect(message).toContain("invalid x-api-key");
  });

  test("a cause is kept unless it holds a key", async () => {
    const causeOf = async (make: (url: string, init: RequestInit) => unknown, options: object = { apiKey }) => {
      const { error } = await ask(adapter("m", { ...options, fetch: (url, init) => Promise.reject(make(url, init)) }));
      expect(error?.code).toBe("network");
      expect(inspect(error, { depth: 20 })).not.toContain("4f9Q");
      return error?.cause;
    };
    const plain = new TypeError("fetch failed", { cause: new Error("ECONNREFUSED") });
    expect(await causeOf(() => plain)).toBe(plain);
    await causeOf(() => new Error("failed", { cause: new Error(apiKey) }));
    await causeOf((_, init) => Object.assign(new Error("failed"), { config: init }));
    await causeOf((url, init) => Object.assign(new Error("failed"), { request: new Request(url, init) }));
    await causeOf((url) => new Error(url), { baseURL: `https://proxy.test/v1?key=${apiKey}` });
    await causeOf(() => apiKey, { headers: { "X-Gateway-Token": apiKey } });
  });

  test("an overload inside a stream is retried, and its text is withdrawn", async () => {
    const fake = fakeProvider([{ text: ["The ", "total"], errorAfter: 99 }, "It is 5."]);
    const { text, events } = await ask(adapter("m", { apiKey, fetch: fake.fetch }), { retries: 1 });
    expect(text).toBe("It is 5.");
    expect(events.map(({ type }) => type).join()).toMatch(/^(message,)?step,text,text,retry,text/);
  });

  test.each([0, 99])("an overload after %i events is never a success", async (errorAfter) => {
    const { error } = await ask(adapter("m", { apiKey, fetch: fakeProvider([{ text: "Hi", errorAfter }]).fetch }));
    expect(error).toMatchObject({ code: "provider", retryable: true });
  });

  describe("a refused history", () => {
    const image = { type: "file", url: "data:image/png;base64,iVBORw0KGgo=", name: "big.png" } as const;
    const refusal = (message: string, status = 400) => ({ error: { status, message } });

    test.each([refusal("Image exceeds 5 MB"), refusal("Too large", 413)])(
      "loses its image, from then on",
      async (no) => {
        const fake = fakeProvider((request) => (JSON.stringify(request.body).includes("iVBOR") ? no : "Fine."));
        const assistant = agent({ model: adapter("m", { apiKey, fetch: fake.fetch }), retries: 0 });
        const history = [
          { role: "assistant", content: [{ type: "tool-call", id: "a", name: "shot", input: {} }] },
          { role: "tool", callId: "a", content: [image] },
        ] as const;
        const first = await assistant.run("Hello?", { history });
        const second = await assistant.run("And now?", { history: JSON.parse(JSON.stringify(first.messages)) });
        expect([second.text, fake.requests.length, fake.refusals]).toEqual(["Fine.", 3, []]);
        expect(JSON.stringify(fake.requests[2]?.body)).toMatch(/file left out.*big\.png/);
        expect(second.messages[1]?.content).toMatchObject([image]);
      },
    );

    test("is tried once more, and only when the refusal is about it", async () => {
      for (const [message, tries] of [
        ["Bad image", 2],
        ["Unknown profile 413", 1],
      ] as const) {
        const fake = fakeProvider(() => refusal(message));
        const run = agent({ model: adapter("m", { apiKey, fetch: fake.fetch }) }).run(["Look", image]);
        await expect(run).rejects.toMatchObject({ code: "bad-request" });
        expect(fake.requests).toHaveLength(tries);
      }
    });
  });
});

test("a refusal that comes after text does not double the text", async () => {
  const fetch = serve(sse(chunk({ content: "I see" }), { error: { code: 400, message: "Bad image" } }));
  const history = [{ role: "user", content: [{ type: "file", url: "https://example.test/a.png" }] }];
  const { streamed, error } = await ask(openaiChat("m", { apiKey, fetch }), { history });
  expect([streamed("text"), error?.code]).toEqual(["I see", "bad-request"]);
});
