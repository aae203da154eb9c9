import { expect, test } from "vitest";
import { fakeProvider } from "../../src/testing/fake/provider.ts";
import { record, replay } from "../../src/testing/recording.ts";

const url = "https://provider.test/v1/chat/completions";
const key = "sk-proj-0123456789/abcdefghij";
const ask = (fetch, content, init = {}): Promise<Response> =>
  fetch(url, {
    method: "POST",
    headers: { authorization: `Bearer ${key}`, "content-type": "application/json" },
    body: JSON.stringify({ model: "m", stream: true, messages: [{ role: "user", content }] }),
    ...init,
  });
const textOf = async (fetch, content, init?) => (await ask(fetch, content, init)).text();
const saved = (recorder) => JSON.parse(JSON.stringify(recorder.recording));
const echo = (options?) => fakeProvider(({ messages }) => `You said ${messages[0].text}`, options);

test("a saved recording answers overlapping requests in any order, under another key", async () => {
  const recorder = record(echo({ chunkSize: 3 }).fetch);
  const live = await Promise.all(["é😀", "b"].map((text) => textOf(recorder.fetch, text)));
  expect(live[0]).toBe(await textOf(echo().fetch, "é😀"));
  const fetch = replay(saved(recorder));
  expect(await Promise.all(["b", "é😀"].map((text) => textOf(fetch, text, { headers: {} })))).toEqual(
    live.toReversed(),
  );
});

test("equal requests get their replies in the recorded order, failures too", async () => {
  const recorder = record(
    fakeProvider([{ networkError: true }, { error: { status: 429, headers: { "retry-after": "1" } } }, "ok"]).fetch,
  );
  const play = async (fetch) => {
    await expect(ask(fetch, "a")).rejects.toEqual(new TypeError("fetch failed"));
    const limited = await ask(fetch, "a");
    expect([limited.status, limited.headers.get("retry-after")]).toEqual([429, "1"]);
    expect(await limited.text()).toContain("rate_limit");
    expect(await textOf(fetch, "a")).toContain('"ok"');
  };
  await play(recorder.fetch);
  const fetch = replay(saved(recorder));
  await play(fetch);
  expect(await textOf(fetch, "a")).toContain("more often than it was recorded");
});

test("a reply streams through before it ends, a cancel reaches the server, and the replay falls silent there", async () => {
  const fake = fakeProvider([{ text: "Hello", stallAfter: 1 }]);
  const recorder = record(fake.fetch);
  const live = (await ask(recorder.fetch, "a")).body!.getReader();
  const first = await live.read();
  await live.cancel();
  expect(fake.open).toBe(0);

  const stop = new AbortController();
  const again = (await ask(replay(saved(recorder)), "a", { signal: stop.signal })).body!.getReader();
  expect(await again.read()).toEqual(first);
  const waiting = again.read();
  stop.abort("why");
  await expect(waiting).rejects.toBe("why");
});

test("a body that broke breaks again", async () => {
  const recorder = record(
    async () => new Response(new ReadableStream({ pull: (body) => body.error(new TypeError("terminated")) })),
  );
  await expect(textOf(recorder.fetch, "a")).rejects.toThrow("terminated");
  await expect(textOf(replay(saved(recorder)), "a")).rejects.toThrow("terminated");
});

test("a request with no match gets a 400 that names the first difference from the nearest one", async () => {
  const recorder = record(echo().fetch);
  await textOf(recorder.fetch, "far", { body: "{}" });
  await textOf(recorder.fetch, "Oslo");
  const response = await ask(replay(recorder.recording), "Lima");
  expect(response.status).toBe(400);
  expect((await response.json()).error.message).toContain('body.messages[0].content is "Lima", but was "Oslo"');
});

test.each([
  ["a bearer token", url, { headers: { authorization: `Bearer ${key}` } }],
  ["a key header", url, { headers: { "x-goog-api-key": key } }],
  ["a header of any name", url, { headers: { "x-gateway": key } }],
  ["the query", `${url}?alt=sse&key=${encodeURIComponent(key)}`, {}],
  ["the URL's password", url.replace("//", `//me:${encodeURIComponent(key)}@`), {}],
  ["a body field", url, { body: JSON.stringify({ mcp_servers: [{ authorization_token: key }] }) }],
])("a key in %s is removed, and so are its echoes", async (_, address, init) => {
  const echoes = `${key} ${encodeURIComponent(key)} ${key.replace("/", "\\/")} sk-proj-********ghij`;
  const script = () => ({ error: { status: 401, body: echoes, headers: { "set-cookie": "session=private" } } });
  const recorder = record(() => ask(fakeProvider(script, { chunkSize: 5 }).fetch, "a"));
  expect(await (await recorder.fetch(address, { method: "POST", ...init })).text()).toBe(echoes);
  await textOf(recorder.fetch, `My key is ${key}`, { headers: {} });
  expect(JSON.stringify(recorder.recording)).not.toMatch(/0123456789|ghij|private/);
  expect(recorder.recording[0].response!.body).toBe("[removed] [removed] [removed] [removed]");
});

test("a stand-in key does not garble the conversation", async () => {
  const recorder = record(echo().fetch);
  await textOf(recorder.fetch, "a test", { headers: { authorization: "Bearer test" } });
  expect(recorder.recording[0].response!.body).toContain("You said a test");
  expect(recorder.recording[0].request.headers).toEqual({});
});

test("a Request is recorded and still reaches the server whole", async () => {
  const recorder = record(echo().fetch);
  expect(await textOf((...given: [string, RequestInit]) => recorder.fetch(new Request(...given)), "a")).toContain(
    "You said a",
  );
  expect(await textOf(replay(recorder.recording), "a")).toContain("You said a");
});

test("a recording that was not parsed is refused at once", () => {
  expect(() => replay("[]" as any)).toThrow(/JSON.parse/);
});
