import fc from "fast-check";
import { agent, type MessageInput } from "isolane";
import { openaiChat, openaiResponses } from "isolane/openai";
import { fakeProvider } from "isolane/testing";
import { describe, expect, test } from "vitest";
import { adapters, apiKey, ask, echo, guarded, refusal } from "../wire/support.ts";

const local = "http://localhost:8000/v1";
const toolLoop = [{ calls: [{ name: "echo" }] }, "Done"];

/** Runs a step with a tool and one with the answer, on the strict fake. */
async function loop(adapter: typeof openaiChat, name: string, options: object = {}, settings: object = {}) {
  const fake = fakeProvider(toolLoop);
  const model = adapter(name, { apiKey, fetch: fake.fetch, ...options });
  const got = await ask(model, { tools: { echo }, settings, maxSteps: 2 });
  expect(fake.refusals).toEqual([]);
  return { ...got, bodies: fake.requests.map(({ body }): any => body) };
}

describe("tools on OpenAI's Chat Completions", () => {
  test.each(["gpt-5.4-mini", "gpt-5.5", "gpt-5.6", "gpt-5.6-luna", "gpt-6-sol", "gpt-6.1-terra"])(
    "%s uses them with reasoning off",
    async (name) => {
      const { text, bodies } = await loop(openaiChat, name);
      expect([text, bodies[0].reasoning_effort]).toEqual(["Done", "none"]);
    },
  );

  test.each([
    ["gpt-5.6", "low"],
    ["gpt-6.2-sol", undefined],
    ["gpt-6-astra", "none"],
  ])("%s with the reasoning %s names openaiResponses, before any request", async (name, reasoning) => {
    const { error, bodies } = await loop(openaiChat, name, {}, { reasoning });
    expect([error?.code, error?.message, bodies]).toEqual(["config", expect.stringContaining("openaiResponses"), []]);
    expect((await loop(openaiResponses, name, {}, { reasoning })).text).toBe("Done");
  });

  test("reasoning stays on with no tools, and through a gateway", async () => {
    const fake = fakeProvider(["Hi"]);
    await ask(openaiChat("gpt-5.6", { apiKey, fetch: fake.fetch }));
    const baseURL = "https://openrouter.ai/api/v1";
    const { bodies } = await loop(openaiChat, "openai/gpt-5.6", { baseURL }, { reasoning: "high" });
    expect([fake.requests[0]?.body.reasoning_effort, bodies[0].reasoning_effort]).toEqual([undefined, "high"]);
  });

  test("a deployment whose name hides its model is found out by one refusal", async () => {
    const run = async (settings: object) => {
      const server = guarded(
        toolLoop,
        (body) => body.reasoning_effort !== "none" && refusal("Function tools with reasoning_effort are not supported"),
      );
      const model = openaiChat("prod", { apiKey, fetch: server.fetch });
      const { text, error } = await ask(model, { tools: { echo }, settings, maxSteps: 2 });
      return [error?.code ?? text, server.bodies.length];
    };
    expect([await run({}), await run({ reasoning: "high" })]).toEqual([
      ["Done", 3],
      ["config", 1],
    ]);
  });

  test("a model that only Responses serves names that adapter", async () => {
    const fetch = async () => refusal("This model is only supported in v1/responses.", {}, 404);
    expect((await ask(openaiChat("gpt-5-pro", { apiKey, fetch }))).error?.message).toContain("openaiResponses");
  });
});

describe.each(adapters)("%s", (_, adapter) => {
  const xai = "https://api.x.ai/v1";
  const mistral = "https://api.mistral.ai/v1";
  test.each([
    ["gpt-5-pro", undefined, "high high high high high"],
    ["gpt-5.4-pro", undefined, "medium medium medium medium high"],
    ["gpt-5.2-chat-latest", undefined, "medium medium medium medium medium"],
    ["gpt-5-codex", undefined, "low low low medium high"],
    ["gpt-6.2-sol", undefined, "low low low medium high"],
    ["gpt-6-luna", undefined, "none low low medium high"],
    ["grok-4.7", xai, "low low low medium high"],
    ["grok-4.20-reasoning", xai, "- - - - -"],
    ["mistral-large-latest", mistral, "- - - - -"],
    ["mistral-large-4", mistral, "low low low medium high"],
    ["mistral-small-latest", mistral, "none none high high high"],
  ])("%s takes every level of reasoning, with a temperature", async (name, baseURL, expected) => {
    const fake = fakeProvider(() => "Hi");
    for (const reasoning of ["none", "minimal", "low", "medium", "high"])
      await ask(adapter(name, { apiKey, baseURL, fetch: fake.fetch }), { settings: { reasoning, temperature: 0.5 } });
    const sent = fake.requests.map(({ body }: any) => body.reasoning_effort ?? body.reasoning?.effort ?? "-");
    expect([fake.refusals, sent.join(" ")]).toEqual([[], expected]);
  });

  test("cache writes are counted and priced", async () => {
    const fake = fakeProvider([{ text: "Hi", usage: { input: 100, cachedInput: 10, cacheWrite: 40, output: 0 } }]);
    const price = { input: 1e6, output: 0, cachedInput: 0, cacheWrite: 2e6 };
    const { result } = await ask(adapter("gpt-5.6", { apiKey, price, fetch: fake.fetch }));
    expect(result.usage).toMatchObject({ input: 100, cacheWrite: 40, cost: 130 });
  });
});

test.each(["required", { name: "echo" }])("DeepSeek stops thinking only while %j forces a tool", async (toolChoice) => {
  const { bodies } = await loop(openaiChat, "deepseek-v4-pro", { baseURL: "https://api.deepseek.com" }, { toolChoice });
  expect(bodies.map(({ thinking }) => thinking?.type)).toEqual(["disabled", undefined]);
});

test.each([
  ["m", { baseURL: "https://api.cloudflare.com/client/v4/accounts/a/ai/v1" }, ""],
  ["workers-ai/@cf/openai/gpt-oss-120b", { baseURL: "https://gateway.ai.cloudflare.com/v1/a/g/compat" }, ""],
  ["m", { baseURL: local, server: "workers-ai" }, ""],
  ["m", { baseURL: local }, null],
])("beside its calls, %s on %j gets the content %j", async (name, options, content) => {
  expect((await loop(openaiChat, name, options)).bodies[1].messages[1].content).toBe(content);
});

describe("a chat template", () => {
  const image = { type: "file", url: "data:image/png;base64,iVBORw0KGgo=" } as const;
  const kinds = ["user", "system", "assistant", "silent", "call", "calls", "screenshot"] as const;

  /** Every text has a number of its own, so that a test can look for each. */
  function turn(kind: (typeof kinds)[number], at: number): MessageInput[] {
    if (kind === "silent") return [{ role: "assistant", content: [], finish: "error" }];
    if (kind === "user" || kind === "system" || kind === "assistant") return [{ role: kind, content: `#${at}a` }];
    const ids = kind === "calls" ? [`#${at}a`, `#${at}b`, `#${at}c`] : [`#${at}a`];
    return [
      { role: "assistant", content: ids.map((id) => ({ type: "tool-call", id, name: "echo", input: {} })) },
      ...ids.map(
        (id): MessageInput => ({ role: "tool", callId: id, content: kind === "screenshot" ? [id, image] : id }),
      ),
    ];
  }
  const marks = (value: unknown) => [...new Set(JSON.stringify(value).match(/#\d+[abc]/g))];

  test.each([
    ["gemma-2-9b-it", 1],
    ["gemma-3-12b-it", 1],
    ["Mistral-Small-3.2-24B", 0],
    ["Llama-3.1-8B-Instruct", 0],
    ["Qwen3.5-9B", 0],
  ])("of %s takes any history, with each text in its place", async (name, mostRefusals) => {
    const property = fc.asyncProperty(fc.array(fc.constantFrom(...kinds), { maxLength: 7 }), async (chosen) => {
      const history = chosen.flatMap(turn);
      const fake = fakeProvider(["Done"]);
      const model = openaiChat(name, { baseURL: local, fetch: fake.fetch });
      expect((await ask(model, { history, instructions: "Be brief." })).text).toBe("Done");
      expect(fake.refusals.length).toBeLessThanOrEqual(mostRefusals);
      expect(marks(fake.requests.at(-1)?.body)).toEqual(marks(history));
    });
    await fc.assert(property, { seed: 12, numRuns: 60 });
  });

  test.each(["gemma-2-9b-it", "Mistral-Nemo", "Llama-3.1-8B"])("of %s is learnt once behind an alias", async (real) => {
    const fake = fakeProvider([{ calls: [{ name: "echo" }, { name: "echo" }] }, { calls: [{ name: "echo" }] }, "Done"]);
    const fetch = (url, init) => fake.fetch(url, { ...init, body: init.body.replace('"alias"', `"${real}"`) });
    const run = { tools: { echo }, instructions: "Be brief.", maxSteps: 3 };
    const { text, events } = await ask(openaiChat("alias", { baseURL: local, fetch }), run);
    expect([text, fake.refusals.length]).toEqual(["Done", real.startsWith("gemma") ? 2 : 1]);
    expect(events.filter(({ type }) => type === "retry")).toHaveLength(fake.refusals.length);
  });

  test.each(adapters)("gets two user messages as one on %s, and OpenAI gets two", async (_, adapter) => {
    const texts = async (name: string, baseURL?: string) => {
      const fake = fakeProvider(["Done"]);
      const history = [{ role: "user", content: "Hello?" }] as const;
      const { messages } = await agent({ model: adapter(name, { apiKey, baseURL, fetch: fake.fetch }) }).run("Hi", {
        history,
      });
      expect(messages).toHaveLength(3);
      return fake.requests[0]?.messages.map(({ text }) => text);
    };
    expect(await texts("m", local)).toEqual(["Hello?\n\nHi"]);
    expect(await texts("gpt-5.6", local)).toEqual(["Hello?", "Hi"]);
    expect(await texts("m")).toEqual(["Hello?", "Hi"]);
  });
});

test.each([
  ["api.openai.com", { model: "gpt-5.6", tools: [{ type: "function", function: { name: "f" } }] }, /Function tools/],
  ["api.openai.com", { model: "gpt-6.2-sol", reasoning_effort: "none" }, /does not support 'none'/],
  ["api.mistral.ai", { model: "mistral-large-latest", reasoning_effort: "high" }, /reasoning_effort/],
  ["api.deepseek.com", { tools: [{ type: "function", function: { name: "f" } }], tool_choice: "required" }, /Thinking/],
  ["localhost", { model: "gemma-3-12b-it", messages: Array(2).fill({ role: "user", content: "Hi" }) }, /alternate/],
  [
    "api.cloudflare.com",
    {
      messages: [
        { role: "assistant", tool_calls: [{ id: "a", type: "function", function: { name: "f", arguments: "{}" } }] },
        { role: "tool", tool_call_id: "a", content: "" },
      ],
    },
    /Type mismatch/,
  ],
])("the strict fake of %s refuses what the real one does (%#)", async (host, fields, words) => {
  const fake = fakeProvider(["Hi"]);
  const body = JSON.stringify({ model: "m", messages: [{ role: "user", content: "Hi" }], ...fields });
  await fake.fetch(`https://${host}/v1/chat/completions`, {
    method: "POST",
    body,
    headers: { "content-type": "application/json" },
  });
  expect(fake.refusals).toEqual([expect.stringMatching(words)]);
});
