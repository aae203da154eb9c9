import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { agent } from "isolane";
import { fakeProvider } from "isolane/testing";
import { describe, expect, test } from "vitest";
import { findShared } from "../support/setup.ts";
import { adapters, apiKey, ask, serve } from "../wire/support.ts";

const wire = findShared("wire");

describe.skipIf(!wire).each(adapters)("%s recordings", (protocol, adapter) => {
  const folder = join(wire ?? "", protocol);
  const names = wire ? readdirSync(folder).flatMap((file) => file.match(/(.*)\.sse$/)?.[1] ?? []) : [];
  const read = (name: string, size?: number) =>
    ask(adapter("m", { apiKey, fetch: serve(readFileSync(join(folder, `${name}.sse`)), {}, size) }));

  test.each(names)("%s is read rightly, whole and in pieces", async (name) => {
    const expected = JSON.parse(readFileSync(join(folder, `${name}.json`), "utf8"));
    for (const size of [Infinity, 61, 3]) {
      const got = await read(name, size);
      expect([got.text, got.reasoning]).toEqual([expected.text, expected.reasoning]);
      expect([got.streamed("text"), got.streamed("reasoning")]).toEqual([expected.text, expected.reasoning]);
      expect(got.calls).toEqual(expected.calls.map((call) => ({ ...call, id: call.id ?? expect.any(String) })));
      expect(got.error ? "error" : got.reply.finish).toBe(expected.finish);
      if (expected.usage) expect(got.result.usage).toMatchObject(expected.usage);
      else expect(got.reply?.usage).toBeUndefined();
    }
  });

  test.each(names)("%s leaves a history that can be continued", async (name) => {
    const { result } = await read(name);
    const fake = fakeProvider(["Fine."]);
    const history = JSON.parse(JSON.stringify(result.messages));
    const model = adapter("m", { apiKey, fetch: fake.fetch, baseURL: "https://elsewhere.test/v1" });
    expect((await agent({ model }).run("Go on", { history })).text).toBe("Fine.");
    expect(fake.refusals).toEqual([]);
  });

  test("cited pages become sources, each once", async () => {
    for (const name of names.filter((name) => name.includes("citations"))) {
      const urls = (await read(name)).sources.map(({ url }) => url);
      expect(urls[0]).toMatch(/^https:/);
      expect(urls).toEqual([...new Set(urls)]);
    }
  });

  test("an error inside a stream keeps its kind and its words", async () => {
    const expected = {
      "groq-error-event": { code: "bad-request", message: expect.stringMatching(/tool/i) },
      "openrouter-error-chunk": { code: "bad-request", message: expect.stringContaining("Token limit reached") },
      "openai-error-quota": { code: "quota", retryable: false, message: expect.stringContaining("current quota") },
    };
    for (const [name, error] of Object.entries(expected))
      if (names.includes(name)) expect((await read(name)).error).toMatchObject(error);
  });
});
