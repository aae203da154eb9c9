import { getEventListeners } from "node:events";
import { afterEach, describe, expect, test, vi } from "vitest";
import { fakeProvider } from "../../src/testing/fake/provider.ts";

afterEach(() => vi.useRealTimers());

const messages = [{ role: "user", content: "Hi" }];
const protocols = {
  chat: { path: "chat/completions", body: { model: "m", stream: true, messages }, closing: /finish_reason":"|DONE/ },
  responses: { path: "responses", body: { model: "m", stream: true, input: messages }, closing: /response.completed/ },
  anthropic: { path: "messages", body: { model: "m", stream: true, max_tokens: 9, messages }, closing: /message_stop/ },
  gemini: {
    path: "models/m:streamGenerateContent?alt=sse",
    body: { contents: [{ parts: [{ text: "Hi" }] }] },
    closing: /finishReason/,
  },
};

function ask(fake, { protocol = "chat", signal = undefined as any, ...extra } = {}): Promise<Response> {
  const { path, body } = protocols[protocol];
  const headers = { "Anthropic-Version": "2023-06-01" };
  return fake.fetch(`https://provider.test/v1/${path}`, {
    method: "POST",
    headers,
    signal,
    body: JSON.stringify({ ...body, ...extra }),
  });
}

const textOf = async (fake, options?) => (await ask(fake, options)).text();

async function readsOf(response) {
  const reads: Uint8Array[] = [];
  for await (const read of response.body) reads.push(read);
  return reads;
}

describe.each(Object.entries(protocols))("%s", (protocol, { closing }) => {
  test("a cut stream never has the closing signal", async () => {
    const fake = fakeProvider(["Hello", { text: "Hello", cutAfter: 99 }, { text: ["a", "b"], cutAfter: 1 }]);
    expect(await textOf(fake, { protocol })).toMatch(closing);
    const cut = await textOf(fake, { protocol });
    expect(cut).toContain("Hello");
    expect(cut).not.toMatch(closing);
    expect(await readsOf(await ask(fake, { protocol }))).toHaveLength(1);
  });

  test("an error in the stream comes inside a 200", async () => {
    const response = await ask(fakeProvider([{ text: "Hello", errorAfter: 1 }]), { protocol });
    const reads = await readsOf(response);
    expect([response.status, reads.length]).toEqual([200, 2]);
    expect(new TextDecoder().decode(reads[1])).toMatch(/overloaded/i);
  });

  test("a turn can answer a request for a stream with plain JSON", async () => {
    const response = await ask(fakeProvider([{ text: "Hello", json: true }]), { protocol });
    expect(response.headers.get("content-type")).toBe("application/json");
    expect(JSON.stringify(await response.json())).toContain("Hello");
  });
});

test("a stalled body stays open until the abort, and then fails with its reason", async () => {
  const fake = fakeProvider([{ text: "Hello", stallAfter: 1 }]);
  const stop = new AbortController();
  const reader = (await ask(fake, { signal: stop.signal })).body!.getReader();
  await reader.read();
  const waiting = reader.read();
  expect(fake.open).toBe(1);
  stop.abort("why");
  await expect(waiting).rejects.toBe("why");
  expect(fake.open).toBe(0);
});

test.each(["read", "cancel", "abort"])("no timer, listener or open body is left after %s", async (ending) => {
  vi.useFakeTimers();
  const fake = fakeProvider(["Hello"], { delayMs: 50 });
  const stop = new AbortController();
  const reader = (await ask(fake, { signal: stop.signal })).body!.getReader();
  const drained = (async () => {
    while (!(await reader.read()).done);
  })().catch(() => {});
  await vi.advanceTimersByTimeAsync(60);
  expect([vi.getTimerCount(), fake.open]).toEqual([1, 1]);
  if (ending === "read") await vi.runAllTimersAsync();
  if (ending === "cancel") await reader.cancel();
  if (ending === "abort") stop.abort();
  await drained;
  expect([vi.getTimerCount(), fake.open, getEventListeners(stop.signal, "abort")]).toEqual([0, 0, []]);
});

test("an abort rejects a request before it is sent, and while the script hangs", async () => {
  const fake = fakeProvider(() => new Promise(() => {}));
  await expect(ask(fake, { signal: AbortSignal.abort("early") })).rejects.toBe("early");
  expect(fake.requests).toEqual([]);
  const stop = new AbortController();
  const pending = ask(fake, { signal: stop.signal });
  stop.abort("late");
  await expect(pending).rejects.toBe("late");
});

test("a refused request is listed and uses up no turn", async () => {
  const fake = fakeProvider(["first"]);
  expect((await ask(fake, { oops: 1 } as any)).status).toBe(400);
  expect(await textOf(fake)).toContain("first");
  expect(fake.refusals).toEqual(["Unknown parameter: 'oops'."]);
  expect(fake.requests.map((request) => request.headers["anthropic-version"])).toEqual(["2023-06-01", "2023-06-01"]);
});

test("a wrong path is a 404, and a body that is no JSON a 400", async () => {
  const { fetch } = fakeProvider([]);
  expect((await fetch("https://provider.test/v1/chat", { method: "POST", body: "{}" })).status).toBe(404);
  expect((await fetch(new Request("https://provider.test/v1/responses", { method: "POST", body: "{" }))).status).toBe(
    400,
  );
});

test.each([
  ["runs out", [], /no turn 1/],
  ["throws", () => JSON.parse("{"), /threw on turn 1: SyntaxError/],
])("a script that %s gives a 400 that says so", async (_, script, words) => {
  const response = await ask(fakeProvider(script));
  expect([response.status, await response.text()]).toEqual([400, expect.stringMatching(words)]);
});

test("a script function gets the request and the turn's number", async () => {
  const fake = fakeProvider(async ({ messages }, index) => `${messages[0].text} ${index}`);
  expect(await Promise.all([textOf(fake), textOf(fake)])).toEqual([
    expect.stringContaining("Hi 0"),
    expect.stringContaining("Hi 1"),
  ]);
});

test("errors come on cue, with their own headers and body", async () => {
  const fake = fakeProvider([
    { networkError: true },
    { error: { status: 502, headers: { "Content-Type": "text/html" }, body: "<h1>" } },
  ]);
  await expect(ask(fake)).rejects.toBeInstanceOf(TypeError);
  const response = await ask(fake);
  expect([response.status, response.headers.get("content-type"), await response.text()]).toEqual([
    502,
    "text/html",
    "<h1>",
  ]);
});

test("chat sends usage only when asked", async () => {
  const fake = fakeProvider(() => "Hello");
  expect(await textOf(fake)).not.toContain("prompt_tokens");
  expect(await textOf(fake, { stream_options: { include_usage: true } })).toContain("prompt_tokens");
});

test("call ids differ between calls, and between replies to the same request", async () => {
  const fake = fakeProvider(() => ({ calls: [{ name: "f" }, { name: "f" }] }));
  const replies = await Promise.all(Array.from({ length: 500 }, () => textOf(fake)));
  expect(new Set(replies.join().match(/call_\w{24}/g)).size).toBe(1000);
});

test("Gemini shows no call whose arguments are broken", async () => {
  const reply = await textOf(fakeProvider([{ calls: [{ name: "f", arguments: '{"a' }] }]), { protocol: "gemini" });
  expect(reply).toContain("MALFORMED_FUNCTION_CALL");
  expect(reply).not.toContain("functionCall");
});

test("chunkSize sets the bytes in a read", async () => {
  const reads = await readsOf(await ask(fakeProvider(["Hello"], { chunkSize: 7 })));
  expect(new Set(reads.slice(0, -1).map((read) => read.length))).toEqual(new Set([7]));
});

test("a wrong script or chunkSize is named at once", () => {
  expect(() => fakeProvider("Hello" as any)).toThrow(/list of turns/);
  expect(() => fakeProvider([], { chunkSize: 0 })).toThrow(/chunkSize is 0/);
});
