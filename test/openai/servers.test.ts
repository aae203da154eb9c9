import { agent, jsonSchema, type MessageInput } from "isolane";
import { openaiChat, openaiResponses } from "isolane/openai";
import { fakeProvider } from "isolane/testing";
import { describe, expect, test } from "vitest";
import * as z from "zod";
import { adapters, apiKey, ask, echo } from "../wire/support.ts";

const hosted = {
  openai: "https://api.openai.com/v1",
  azure: "https://acme.openai.azure.com/openai/v1",
  azureDeployment: "https://acme.cognitiveservices.azure.com/openai/deployments/mine?api-version=2025-04-01-preview",
  openrouter: "https://openrouter.ai/api/v1",
  groq: "https://api.groq.com/openai/v1",
  deepseek: "https://api.deepseek.com",
  mistral: "https://api.mistral.ai/v1",
  xai: "https://api.x.ai/v1",
  gemini: "https://generativelanguage.googleapis.com/v1beta/openai/",
};
const image = { type: "file", url: "data:image/png;base64,iVBORw0KGgo=" } as const;
const pdf = { type: "file", url: "data:application/pdf;base64,JVBERi0=", name: "a.pdf" } as const;
const ids = ["functions.read:0", "functions_read_0", "x".repeat(200)];
const awkward: MessageInput[] = [
  { role: "user", content: ["Look", image, pdf, { type: "file", url: "data:audio/wav;base64,AAAA" }] },
  { role: "assistant", content: [{ type: "reasoning", text: "Hm" }] },
  { role: "assistant", content: ids.map((id) => ({ type: "tool-call", id, name: "made up!", input: "{broken" })) },
  { role: "tool", callId: ids[0]!, content: [image] },
  { role: "tool", callId: ids[1]!, content: "" },
];

async function sent(adapter: typeof openaiChat, name: string, options: object, run: object = {}) {
  const fake = fakeProvider(["{}"], { extraFields: ["response_format"] });
  await ask(adapter(name, { apiKey, fetch: fake.fetch, ...options }), run);
  expect(fake.refusals).toEqual([]);
  return fake.requests[0] as any;
}

describe.each(adapters)("%s", (protocol, adapter) => {
  test.each([...Object.values(hosted), "http://localhost:11434/v1"])(
    "%s takes an awkward history and every setting",
    async (baseURL) => {
      const fake = fakeProvider([{ reasoning: "Hm", calls: [{ name: "echo" }] }, '{"n":1,"note":null}'], { apiKey });
      const result = await agent({
        model: adapter("m", { apiKey, baseURL, fetch: fake.fetch }),
        instructions: "Be brief.",
        tools: { echo },
        output: z.object({ n: z.number(), note: z.string().optional() }),
        settings: {
          temperature: 0,
          topP: 1,
          stop: ["END"],
          maxOutputTokens: 99,
          toolChoice: "required",
          reasoning: "low",
          cache: true,
        },
      }).run("On", { history: awkward });
      expect([fake.refusals, result.output, fake.requests.length]).toEqual([[], { n: 1 }, 2]);
    },
  );

  test.each(Object.values(hosted))("%s needs a key", async (baseURL) => {
    expect((await ask(adapter("m", { baseURL, fetch: fakeProvider(["Hi"]).fetch }))).error?.code).toBe("config");
  });

  test.each([
    "http://mistral.internal:8000/v1",
    "https://openai.acme.test/v1",
    "http://vm.westus.cloudapp.azure.com/v1",
  ])("%s is not taken for a hosted server", async (baseURL) => {
    const { headers } = await sent(adapter, "m", { baseURL, apiKey: undefined });
    expect(headers).toEqual({ "content-type": "application/json" });
  });

  test("Azure gets its header, and its query after the path", async () => {
    const { url, headers } = await sent(adapter, "m", { baseURL: hosted.azureDeployment });
    const path = protocol === "chat" ? "deployments/mine/chat/completions" : "responses";
    expect(url).toBe(`https://acme.cognitiveservices.azure.com/openai/${path}?api-version=2025-04-01-preview`);
    expect(headers).toEqual({ "api-key": apiKey, "content-type": "application/json" });
    expect((await sent(adapter, "m", { baseURL: "https://proxy.test", server: "azure" })).headers["api-key"]).toBe(
      apiKey,
    );
  });

  test.each([
    ["gpt-4.1", "high", undefined, 0.5],
    ["o3", "none", "low", undefined],
    ["gpt-5-mini", "none", "minimal", undefined],
    ["gpt-5", "minimal", "minimal", undefined],
    ["gpt-5.2", "minimal", "low", undefined],
    ["gpt-5.2", "none", "none", 0.5],
    ["gpt-5-chat-latest", "low", undefined, 0.5],
    ["qwen3", "minimal", "low", 0.5],
  ])("%s gets the reasoning level nearest to %s", async (name, reasoning, effort, temperature) => {
    const { body } = await sent(adapter, name, {}, { settings: { reasoning, temperature: 0.5, maxOutputTokens: 99 } });
    expect([body.reasoning_effort ?? body.reasoning?.effort, body.temperature]).toEqual([effort, temperature]);
    expect(body.max_completion_tokens ?? body.max_output_tokens).toBe(99);
  });

  test("OpenAI gets images and PDFs, and a note for the rest", async () => {
    const json = JSON.stringify((await sent(adapter, "m", {}, { history: awkward })).body);
    expect([json.split(image.url).length - 1, json.includes(pdf.url)]).toEqual([2, true]);
    expect(json.match(/file left out[^"]*/g)).toEqual([expect.stringContaining("audio/wav")]);
  });

  const Tree = z.object({
    get children() {
      return z.array(Tree);
    },
  });
  test.each([
    ["optional keys and defaults", z.object({ a: z.string().optional(), b: z.number().default(1) }), true],
    [
      "a union",
      z.object({ a: z.discriminatedUnion("k", [z.object({ k: z.literal(1) }), z.object({ k: z.literal(2) })]) }),
      true,
    ],
    ["recursion", Tree, true],
    ["a list at the root", z.array(z.object({ a: z.url(), b: z.email() })), true],
    [
      "checks that strict mode lacks",
      jsonSchema({ type: "array", items: { type: "string" }, uniqueItems: true }),
      true,
    ],
    ["a nullable object", jsonSchema({ type: ["object", "null"], properties: { a: { type: "string" } } }), true],
    ["a record", z.object({ a: z.record(z.string(), z.number()) }), false],
    ["a tuple", z.object({ a: z.tuple([z.string()]) }), false],
    ["anything", z.object({ a: z.unknown() }), false],
    ["an untyped list", jsonSchema({ type: "array" }), false],
  ])("an output schema with %s is accepted", async (_, output, strict) => {
    const { body } = await sent(adapter, "m", {}, { output });
    const format = body.response_format?.json_schema ?? body.text.format;
    expect(format.strict).toBe(strict);
    expect(JSON.stringify(format)).not.toMatch(/"uri"|\(\?!/);
  });

  test("a server that cannot combine a schema with tools is asked for it in words", async () => {
    const run = { tools: { echo }, settings: { toolChoice: "none" }, output: z.object({ answer: z.string() }) };
    const { body, messages } = await sent(adapter, "m", { baseURL: hosted.groq }, run);
    expect([body.response_format ?? body.text, messages[0].text]).toEqual([
      undefined,
      expect.stringContaining('"answer"'),
    ]);
  });
});

test("each server gets its own spelling of a setting", async () => {
  const body = async (baseURL: string, settings: object) =>
    (await sent(openaiChat, "m", { baseURL }, { settings, tools: { echo } })).body;
  expect(await body(hosted.mistral, { toolChoice: "required", reasoning: "low", maxOutputTokens: 9 })).toMatchObject({
    tool_choice: "any",
    reasoning_effort: "high",
    max_tokens: 9,
  });
  const off = await body(hosted.deepseek, { reasoning: "none" });
  expect([off.thinking, off.reasoning_effort]).toEqual([{ type: "disabled" }, undefined]);
  expect((await body(hosted.openrouter, { cache: true })).cache_control).toEqual({ type: "ephemeral" });
});

test("Gemini's endpoint gets a placeholder signature on the first call from elsewhere", async () => {
  const { body } = await sent(openaiChat, "m", { baseURL: hosted.gemini }, { history: awkward });
  expect(body.messages[1].tool_calls.map((call) => call.extra_content?.google.thought_signature)).toEqual([
    "skip_thought_signature_validator",
    undefined,
    undefined,
  ]);
});

test("provider tools are passed through beside the agent's", async () => {
  const { body } = await sent(openaiResponses, "m", { providerTools: [{ type: "web_search" }] }, { tools: { echo } });
  expect(body.tools).toMatchObject([{ name: "echo" }, { type: "web_search" }]);
});

test("Ollama is known by its port, and keeps its tools beside a schema", async () => {
  const run = { tools: { echo }, output: z.object({}) };
  const ollama = await sent(openaiChat, "qwen3", { baseURL: "http://localhost:11434/v1", apiKey: undefined }, run);
  const other = await sent(openaiChat, "qwen3", { baseURL: "http://localhost:11435/v1" }, run);
  expect([ollama.body.response_format?.type, other.body.response_format?.type]).toEqual([undefined, "json_schema"]);
});
