import { inspect } from "node:util";
import { openaiEmbedder } from "isolane/openai";
import { fakeProvider } from "isolane/testing";
import { expect, test } from "vitest";
import { apiKey, serve } from "../wire/support.ts";

/** Each vector holds its text's length, and the replies are out of order. */
function server() {
  const batches: string[][] = [];
  const fetch = async (_: string, init: RequestInit) => {
    const { input } = JSON.parse(init.body as string);
    batches.push(input);
    const data = input.map((text: string, index: number) => ({ index, embedding: [text.length] })).reverse();
    return Response.json({ data, usage: { prompt_tokens: input.length } });
  };
  return { fetch, sizes: () => batches.map(({ length }) => length) };
}

test("keeps the texts' order across batches, and adds up the usage", async () => {
  const { fetch, sizes } = server();
  const texts = Array.from({ length: 70 }, (_, n) => "x".repeat(n + 1));
  const embedder = openaiEmbedder("e", { baseURL: "http://local.test/v1", fetch, price: { input: 1e6 } });
  expect(await embedder.embed(texts)).toEqual({
    embeddings: texts.map(({ length }) => [length]),
    usage: { input: 70, output: 0, cost: 70 },
  });
  expect(sizes()).toEqual([32, 32, 6]);
});

test.each([
  [Array(2049).fill("a"), {}, [2048, 1]],
  [Array(4).fill("語".repeat(40_000)), {}, [2, 2]],
  [["a", "b", "c"], { batchSize: 2 }, [2, 1]],
  [[], {}, []],
])("splits by count and by size (%#)", async (texts, options, expected) => {
  const { fetch, sizes } = server();
  await openaiEmbedder("e", { apiKey, fetch, ...options }).embed(texts);
  expect(sizes()).toEqual(expected);
});

test("makes a request that the strict provider accepts, with the key from app", async () => {
  const fake = fakeProvider([], { apiKey });
  const embedder = openaiEmbedder<{ key: string }>("e", {
    apiKey: ({ app }) => app.key,
    fetch: fake.fetch,
    dimensions: 3,
  });
  const { embeddings } = await embedder.embed(["a", "\ud83d"], { app: { key: apiKey } });
  expect(embeddings.map(({ length }) => length)).toEqual([3, 3]);
});

test("bad texts fail before any request", async () => {
  const { fetch, sizes } = server();
  const { embed } = openaiEmbedder("e", { apiKey, fetch, batchSize: 1 });
  await expect(embed(["a", ""])).rejects.toMatchObject({
    code: "config",
    message: expect.stringContaining("texts[1]"),
  });
  await expect(embed("a" as never)).rejects.toMatchObject({ code: "config" });
  expect(sizes()).toEqual([]);
});

test("retries only the batch that failed", async () => {
  const { fetch, sizes } = server();
  let calls = 0;
  const limited = serve("Slow down", { status: 429, headers: { "retry-after-ms": "1" } });
  const flaky = (url: string, init: RequestInit) => (++calls === 2 ? limited() : fetch(url, init));
  const { embeddings } = await openaiEmbedder("e", { apiKey, fetch: flaky, batchSize: 2 }).embed(["a", "bb", "ccc"]);
  expect([embeddings, sizes(), calls]).toEqual([[[1], [2], [3]], [2, 1], 3]);
});

test.each([
  ['{"data":[{"embedding":[1]}]}', 200, "provider"],
  ['{"data":[{"embedding":[1]},{"embedding":"AAAA"}]}', 200, "provider"],
  ['{"data":[', 200, "network"],
  [`{"error":{"message":"Bad key ${apiKey}"}}`, 401, "auth"],
])("the reply %s is an error", async (body, status, code) => {
  const { embed } = openaiEmbedder("e", { apiKey, fetch: serve(body, { status }), retries: 0 });
  const error = await embed(["a", "b"]).catch((thrown) => thrown);
  expect(error.code).toBe(code);
  expect(inspect(error)).not.toContain(apiKey);
});

test("a stop or a timeout ends it, even if fetch hangs", async () => {
  const stop = new AbortController();
  const signals: AbortSignal[] = [];
  const fetch = (_: string, { signal }: RequestInit) => {
    signals.push(signal!);
    stop.abort("stopped");
    return new Promise<never>(() => {});
  };
  await expect(openaiEmbedder("e", { apiKey, fetch }).embed(["a"], { signal: stop.signal })).rejects.toBe("stopped");
  const slow = openaiEmbedder("e", { apiKey, fetch, timeoutMs: 20, retries: 0 });
  await expect(slow.embed(["a"])).rejects.toMatchObject({ code: "timeout" });
  expect(signals.map(({ aborted }) => aborted)).toEqual([true, true]);
});
