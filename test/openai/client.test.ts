import { inspect } from "node:util";
import { agent } from "isolane";
import { openaiEmbedder } from "isolane/openai";
import { fakeProvider } from "isolane/testing";
import OpenAI, { AzureOpenAI } from "openai";
import { describe, expect, test } from "vitest";
import { adapters, apiKey, ask, echo, serve } from "../wire/support.ts";

const azure = { endpoint: "https://acme.openai.azure.com", apiVersion: "2025-04-01-preview" };

describe.each(adapters)("%s", (protocol, adapter) => {
  test("runs tools through an OpenAI client, with its headers and the run's", async () => {
    const fake = fakeProvider([{ calls: [{ name: "echo" }] }, "Done"], { apiKey });
    const client = new OpenAI({ apiKey, project: "p1", fetch: fake.fetch });
    const model = adapter("m", { client, headers: { "x-a": "1" }, body: { user: "u" } });
    expect((await agent({ model, tools: { echo }, headers: { "x-b": "2" } }).run("Hi")).text).toBe("Done");
    expect(fake.requests[1]).toMatchObject({
      headers: { "openai-project": "p1", "x-a": "1", "x-b": "2" },
      body: { user: "u" },
    });
  });

  test("an Azure client picks the path and the way to sign in", async () => {
    const fake = fakeProvider(["One", "Two"], { apiKey });
    const byKey = new AzureOpenAI({ ...azure, apiKey, fetch: fake.fetch });
    const byToken = new AzureOpenAI({ ...azure, azureADTokenProvider: async () => apiKey, fetch: fake.fetch });
    expect((await ask(adapter("mine", { client: byKey }))).text).toBe("One");
    expect((await ask(adapter("mine", { client: byToken }))).text).toBe("Two");
    const path = protocol === "chat" ? "deployments/mine/chat/completions" : "responses";
    expect(fake.requests[0]?.url).toBe(`${azure.endpoint}/openai/${path}?api-version=${azure.apiVersion}`);
  });

  test("only the run retries", async () => {
    const fake = fakeProvider(() => ({
      error: { status: 429, message: "Slow down", headers: { "retry-after-ms": "1" } },
    }));
    const client = new OpenAI({ apiKey, fetch: fake.fetch, maxRetries: 5 });
    const { error } = await ask(adapter("m", { client }), { retries: 1 });
    expect(error).toMatchObject({
      code: "rate-limit",
      retryAfterMs: 1,
      message: "The provider answered 429: Slow down",
    });
    expect(fake.requests).toHaveLength(2);
  });

  test("errors are classified as without a client, and hold no key", async () => {
    const fail = async (fetch: () => Promise<Response>) =>
      (await ask(adapter("m", { client: new OpenAI({ apiKey: async () => apiKey, fetch }) }))).error;
    const quota = await fail(
      serve(JSON.stringify({ error: { code: "insufficient_quota", message: apiKey } }), { status: 429 }),
    );
    const network = await fail(() => Promise.reject(new Error(apiKey)));
    expect([quota?.code, network?.code]).toEqual(["quota", "network"]);
    expect(inspect([quota, network], { depth: 9 })).not.toContain(apiKey);
    expect((await fail(serve("<title>Down</title><p>…", { status: 502 })))?.message).toBe(
      "The provider answered 502: Down",
    );
  });

  test("a stop reaches the request", async () => {
    const fake = fakeProvider([{ text: ["a", "b", "c", "d", "e", "f"], stallAfter: 5 }]);
    const stream = agent({ model: adapter("m", { client: new OpenAI({ apiKey, fetch: fake.fetch }) }) }).stream("Hi");
    for await (const event of stream) if (event.type === "text") stream.abort();
    expect([(await stream.result).status, fake.requests[0]?.signal?.aborted, fake.open]).toEqual(["aborted", true, 0]);
  });

  test("a key beside a client is refused, since it would go unused", () => {
    expect(() => adapter("m", { client: new OpenAI({ apiKey }), apiKey })).toThrow(/its own apiKey/);
  });
});

test("an embedder takes a client too", async () => {
  const client = new OpenAI({ apiKey, fetch: fakeProvider([], { apiKey }).fetch });
  expect((await openaiEmbedder("e", { client, dimensions: 4 }).embed(["a"])).embeddings[0]).toHaveLength(4);
});
