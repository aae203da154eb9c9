import { generateText, jsonSchema as sdkSchema, streamText } from "ai";
import { build } from "esbuild";
import { agent, fallback, jsonSchema, tool } from "isolane";
import { workersAi } from "isolane/cloudflare";
import { modelSuite } from "isolane/testing";
import { describe, expect, test, vi } from "vitest";
import { createWorkersAI } from "workers-ai-provider";
import { root } from "../support/setup.ts";

const NAME = "@cf/meta/llama-3.3-70b-instruct-fp8-fast";
const usage = { prompt_tokens: 12, completion_tokens: 5, total_tokens: 17 };
const schema = { type: "object", properties: { city: { type: "string" } }, required: ["city"] } as const;

/** A stream of these events, in reads that split lines and characters. */
function sse(...events) {
  const text = events.map((event) => `data: ${typeof event === "string" ? event : JSON.stringify(event)}\n\n`).join("");
  const bytes = new TextEncoder().encode(text);
  let at = 0;
  return new ReadableStream({
    pull(controller) {
      if (at < bytes.length) controller.enqueue(bytes.slice(at, at + 5));
      else controller.close();
      at += 5;
    },
  });
}
const saying = (text) => sse({ response: text }, { response: "", usage }, "[DONE]");
const bindingOf = (...outputs) => ({
  run: vi.fn(async (_name, _inputs, _options) => {
    const output = outputs.shift();
    if (output instanceof Error) throw output;
    return output;
  }),
});

function setUp(binding, options = {}, agentOptions = {}) {
  const ran = [];
  const weather = tool({
    description: "Weather",
    input: jsonSchema(schema),
    execute: (input) => ran.push(input) && "Rain",
  });
  const model = workersAi(NAME, { binding, ...options });
  return { ran, model, bot: agent({ model, tools: { weather }, retries: 0, ...agentOptions }) };
}

describe("the model suite, on a binding in front of the strict fake", () => {
  const codes = { 400: 5006, 401: 5018, 429: 3040, 500: 4002 };
  const cases = modelSuite(({ fetch, apiKey }) =>
    workersAi(NAME, {
      binding: {
        async run(model, { messages, ...inputs }, { signal, extraHeaders }) {
          const chat = messages.map(({ name: _name, reasoning: _reasoning, ...message }) => message);
          const body = JSON.stringify({ ...inputs, model, messages: chat, stream_options: { include_usage: true } });
          const headers = { ...extraHeaders, authorization: `Bearer ${apiKey}`, "content-type": "application/json" };
          const response = await fetch("https://fake.test/v1/chat/completions", {
            method: "POST",
            headers,
            body,
            signal,
          });
          if (response.ok) return response.body;
          // A binding has no key to echo.
          throw new Error(`${codes[response.status]}: ${(await response.json()).error.message.replace(apiKey, "")}`);
        },
      },
    }),
  );
  for (const { name, run } of cases) test(name, run);
});

const call = { name: "weather", arguments: '{"city":"Łódź"}' };
const streams = {
  "native text": [{ response: "Café " }, { response: 42 }, { response: "", usage }, "[DONE]"],
  "a native call in pieces": [
    { tool_calls: [{ id: "a", index: 0, type: "function", function: { name: "weather" } }] },
    { tool_calls: [{ index: 0, function: { arguments: '{"city":' } }] },
    { tool_calls: [{ index: 0, function: { arguments: '"Oslo"}' } }] },
    { tool_calls: [{ id: null, type: null, function: { name: null, arguments: "" } }] },
    { response: "", usage },
    "[DONE]",
  ],
  "a flat call with an object for its arguments": [
    { response: null, tool_calls: [{ name: "weather", arguments: { city: "Oslo" } }], usage },
    "[DONE]",
  ],
  "Chat Completions chunks with a native last one": [
    { choices: [{ delta: { reasoning_content: "Hm." } }] },
    { choices: [{ delta: { content: "Wait.", tool_calls: [{ id: "a", index: 0, function: call }] } }] },
    { choices: [{ delta: {}, finish_reason: "tool_calls" }] },
    { response: "", usage },
    "[DONE]",
  ],
};

describe("like Cloudflare's own provider", () => {
  const tools = { weather: { description: "Weather", inputSchema: sdkSchema(schema as any) } };
  const theirs = (binding) => createWorkersAI({ binding })(NAME);

  test.each(Object.entries(streams))("it reads %s", async (_, events) => {
    const expected = streamText({ model: theirs(bindingOf(sse(...events))), prompt: "Go", tools });
    const { bot, ran } = setUp(bindingOf(sse(...events)), {}, { maxSteps: 1 });
    const result = await bot.run("Go");
    expect(result.text).toBe(await expected.text);
    expect(ran).toEqual((await expected.toolCalls).map(({ input }) => input));
    expect(result.usage).toMatchObject({ input: (await expected.usage).inputTokens, output: 5 });
  });

  test("it writes a conversation with a call", async () => {
    const [ours, other] = [
      bindingOf(sse(...streams["Chat Completions chunks with a native last one"]), saying("Wet")),
      bindingOf({ response: "Wet" }),
    ];
    await setUp(ours, {}, { instructions: "Be brief.", settings: { maxOutputTokens: 99, toolChoice: "auto" } }).bot.run(
      "Go",
    );
    const ids = { toolCallId: "a", toolName: "weather" };
    const reply = [
      { type: "reasoning", text: "Hm." },
      { type: "text", text: "Wait." },
      { type: "tool-call", ...ids, input: { city: "Łódź" } },
    ];
    const messages: any = [
      { role: "user", content: "Go" },
      { role: "assistant", content: reply },
      { role: "tool", content: [{ type: "tool-result", ...ids, output: { type: "text", value: "Rain" } }] },
    ];
    await generateText({ model: theirs(other), system: "Be brief.", messages, tools, maxOutputTokens: 99 });
    expect(ours.run.mock.calls[1].slice(0, 2)).toEqual([NAME, { ...other.run.mock.calls[0][1], stream: true }]);
  });
});

test("a turn of calls alone is replayed with a string for its content", async () => {
  const binding = bindingOf(sse({ tool_calls: [call, call] }, "[DONE]"), saying("Wet"));
  const { bot, ran } = setUp(binding);
  expect((await bot.run("Go")).text).toBe("Wet");
  expect(ran).toHaveLength(2);
  expect(binding.run.mock.calls[1][1].messages[1]).toMatchObject({ role: "assistant", content: "" });
});

test("beside tools, an output schema is told in words, since a model that is held to it calls none", async () => {
  const binding = bindingOf(saying('{"city":"Oslo"}'));
  await setUp(binding).bot.run("Go", { output: jsonSchema(schema) });
  const { tools, response_format, messages } = binding.run.mock.calls[0][1];
  expect([tools.length, response_format, messages[0].content]).toEqual([1, undefined, expect.stringContaining("city")]);
});

test("an output schema is sent bare", async () => {
  const binding = bindingOf({ response: { city: "Oslo" }, usage });
  const { output } = await agent({ model: workersAi(NAME, { binding }) }).run("Go", { output: jsonSchema(schema) });
  expect(output).toEqual({ city: "Oslo" });
  expect(binding.run.mock.calls[0][1].response_format).toMatchObject({ type: "json_schema", json_schema: schema });
});

test.each([
  ["a whole native reply", () => ({ response: "Hi", usage })],
  ["a whole Chat Completions reply", () => ({ choices: [{ message: { content: "Hi" } }], usage })],
  ["a raw response", () => new Response(saying("Hi"))],
  ["a raw response that is whole", () => Response.json({ response: "Hi", usage })],
  ["text in both formats", () => sse({ response: "Hi", choices: [{ delta: { content: "Hi" } }], usage }, "[DONE]")],
])("%s is read", async (_, output) => {
  expect(await setUp(bindingOf(output())).bot.run("Go")).toMatchObject({ text: "Hi", usage: { input: 12, output: 5 } });
});

test("a long integer in a call's arguments keeps its digits", async () => {
  const event =
    '{"tool_calls":[{"name":"weather","arguments":{"city":"a 1844674407370955161","id":1844674407370955161}}]}';
  const pieces = [];
  const { bot } = setUp(bindingOf(sse(event, "[DONE]"), saying("Done")));
  const { messages } = await bot.run("Go", { onEvent: (event) => pieces.push(event) });
  expect(JSON.stringify([messages, pieces])).not.toContain("955300");
  expect(JSON.stringify(messages[1]).match(/1844674407370955161/g)).toHaveLength(2);
});

test("a native stream that is cut runs no call", async () => {
  const { bot, ran } = setUp(bindingOf(sse({ tool_calls: [call] })));
  await expect(bot.run("Go")).rejects.toMatchObject({ code: "network", retryable: true });
  expect(ran).toEqual([]);
});

test.each([
  [undefined, 256, "limit"],
  [5, 5, "limit"],
  [300, 256, "completed"],
])("with a limit of %s, a native reply of %s tokens is %s", async (maxOutputTokens, written, status) => {
  const stream = sse(
    { response: "Long" },
    { response: "", usage: { prompt_tokens: 1, completion_tokens: written } },
    "[DONE]",
  );
  expect((await setUp(bindingOf(stream), {}, { settings: { maxOutputTokens } }).bot.run("Go")).status).toBe(status);
});

test.each([
  ["3040: Capacity temporarily exceeded, please try again.", "rate-limit", true],
  ["3036: You have used up your daily free allocation of 10,000 neurons.", "quota", false],
  ["5007: No such model", "bad-request", false],
  ["5016: User has not agreed to the model's terms", "auth", false],
  ["3007: Request timeout", "timeout", true],
  [
    "5021: The estimated number of tokens (30000) exceeded this model context window limit (24000).",
    "context-overflow",
    false,
  ],
  ["4002: could not route request to AI model", "provider", true],
  ["Network connection lost.", "network", true],
])("%s is %s", async (message, code, retryable) => {
  const error = await setUp(bindingOf(new Error(message)))
    .bot.run("Go")
    .catch((error) => error);
  expect(error).toMatchObject({ code, retryable, message: expect.stringContaining(message) });
});

test.each(["2016: Prompt blocked", '{"success":false,"error":[{"code":2017,"message":"Response blocked"}]}'])(
  "a guardrail's block is a refusal, with no fallback: %s",
  async (message) => {
    const binding = bindingOf(new Error(message), saying("Hi"));
    const { model } = setUp(binding);
    expect((await agent({ model: fallback(model, model) }).run("Go")).status).toBe("refused");
    expect(binding.run).toHaveBeenCalledOnce();
  },
);

test("the gateway, headers and the provider's own fields reach the binding", async () => {
  const binding = bindingOf(saying("Hi"));
  const gateway = { id: "main", skipCache: true };
  await setUp(binding, { gateway, headers: { "x-session-affinity": "7" }, body: { seed: 1 } }).bot.run("Go");
  const [, inputs, options] = binding.run.mock.calls[0];
  expect(inputs.seed).toBe(1);
  expect(options).toEqual({ gateway, extraHeaders: { "x-session-affinity": "7" }, signal: expect.any(AbortSignal) });
});

test("overlapping runs each use the binding of their own context", async () => {
  const { bot } = setUp(async ({ app }) => app.AI);
  const results = await Promise.all(["A", "B"].map((text) => bot.run("Go", { app: { AI: bindingOf(saying(text)) } })));
  expect(results.map(({ text }) => text)).toEqual(["A", "B"]);
});

test("a missing binding is named, with the remedy", async () => {
  const refusal = { code: "config", message: expect.stringContaining("wrangler.toml") };
  expect(() => setUp(undefined)).toThrow(expect.objectContaining(refusal));
  await expect(setUp(({ app }) => app.AI).bot.run("Go", { app: {} })).rejects.toMatchObject(refusal);
  await expect(setUp(({ app }) => app.AI).bot.run("Go")).rejects.toMatchObject({ code: "hook" });
  expect(() => setUp(bindingOf(), { gateway: "main" })).toThrow(/gateway/);
});

test.each([
  ["cloudflare", "durableAgent, routeAgent", "workersAi"],
  ["ai-sdk", "aiSdk", "aiSdkModel"],
])("from isolane/%s, a bundle of %s holds no model's code", async (entry, others, model) => {
  async function modelFiles(names) {
    const stdin = { contents: `export { ${names} } from "./src/${entry}/index.ts"`, resolveDir: root };
    const { metafile } = await build({ stdin, bundle: true, format: "esm", write: false, metafile: true });
    const used = Object.entries(Object.values(metafile.outputs)[0].inputs).filter(([, file]) => file.bytesInOutput > 0);
    return used.map(([path]) => path).filter((path) => /workers-ai|src\/(openai|provider)\//.test(path));
  }
  expect(await modelFiles(others)).toEqual([]);
  expect(await modelFiles(model)).not.toEqual([]);
});
