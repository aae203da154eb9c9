import { agent, type Event, fallback, jsonSchema, tool } from "isolane";
import { anthropic } from "isolane/anthropic";
import { gemini } from "isolane/gemini";
import { openaiChat, openaiResponses } from "isolane/openai";
import { parseArguments, providerError } from "isolane/provider";
import { type FakeTurn, fakeProvider } from "isolane/testing";
import { describe, expect, test } from "vitest";
import { adapters, apiKey, ask, chunk, echo, guarded, refusal, serve, sse, textEvents } from "./support.ts";

const everyAdapter = [
  ["chat", (options) => openaiChat("m", options)],
  ["responses", (options) => openaiResponses("m", options)],
  ["anthropic", (options) => anthropic("claude-sonnet-4-5", options)],
  ["gemini", (options) => gemini("gemini-2.5-flash", options)],
] as const;

const calling = { calls: [{ name: "echo" }], usage: { input: 10, output: 1 } };
const silence = (output: number) => ({ text: "", usage: { input: 10, output } });

describe.each(everyAdapter)("%s", (protocol, make) => {
  async function play(turns: FakeTurn[], options: object = {}) {
    const fake = fakeProvider(turns);
    const events: Event[] = [];
    const result = await agent({ model: make({ apiKey, fetch: fake.fetch }), tools: { echo }, ...options })
      .run("Go", { onEvent: (event) => void events.push(event) })
      .catch((error) => ({ ...error.result, message: error.message }));
    return { ...result, requests: fake.requests, retries: events.filter(({ type }) => type === "retry").length };
  }

  test("a silence after a tool's result is asked again, announced and counted", async () => {
    const got = await play([calling, silence(0), { text: "Done", usage: { input: 10, output: 2 } }]);
    expect([got.text, got.retries, got.usage.input]).toEqual(["Done", 1, 30]);
  });

  test("a silence that lasts fails the run, within its retries", async () => {
    const got = await play([calling, ...Array(9).fill(silence(0))]);
    expect([got.status, got.requests.length, got.message]).toEqual(["failed", 4, expect.stringContaining("no answer")]);
  });

  test("reasoning alone is no answer", async () => {
    expect((await play([calling, { reasoning: "Hm" }, "Done"])).text).toBe("Done");
  });

  test("a call that came as markup is asked again, and never run", async () => {
    const markup = '<tool_call>\n{"name": "echo", "arguments": {}}\n</tool_call>';
    expect(await play([markup, calling, "Done"])).toMatchObject({ text: "Done", retries: 1 });
    const stuck = await play(Array(9).fill(markup));
    expect([stuck.status, stuck.message]).toEqual(["failed", expect.stringContaining("tool-call parser")]);
    expect(stuck.messages.filter(({ role }) => role === "tool")).toEqual([]);
  });

  test("a refused tuning field is left out for the rest of the run, and named on each reply", async () => {
    const server = guarded(
      (_, at) => (at % 2 ? "Done" : calling),
      (body) =>
        JSON.stringify(body).includes("temperature") &&
        refusal("Unsupported parameter: 'temperature' is not supported with this model."),
    );
    const model = make({ apiKey, fetch: server.fetch });
    const assistant = agent({ model, tools: { echo }, settings: { temperature: 0.5 }, retries: 0 });
    const { newMessages } = await assistant.run("Go");
    const named = [protocol === "gemini" ? "generationConfig.temperature" : "temperature"];
    expect(newMessages.flatMap((each: any) => (each.role === "assistant" ? [each.unsupported] : []))).toEqual([
      named,
      named,
    ]);
    expect(server.bodies).toHaveLength(3);
    await assistant.run("A new run starts afresh");
    expect(server.bodies).toHaveLength(6);
  });

  test.each([false, true])("a 64-bit id keeps its digits in the tool and the replay (whole: %s)", async (json) => {
    const id = "1844674407370955161";
    // The fake would round the id itself, so it is put into the reply's text. The padding keeps it in one event.
    const fake = fakeProvider([
      { calls: [{ name: "remove", input: { id: 424242, pad: "x".repeat(40) } }], json },
      "Ok",
    ]);
    const fetch = async (url, init) =>
      new Response((await (await fake.fetch(url, init)).text()).replaceAll("424242", id));
    const got: unknown[] = [];
    const remove = tool({ input: jsonSchema({ type: "object" }), execute: (input: any) => got.push(input.id) });
    await agent({ model: make({ apiKey, fetch }), tools: { remove } }).run("Go");
    expect(got).toEqual([id]);
    expect(fake.requests[1]?.messages[1]?.calls?.[0]?.input).toMatchObject({ id });
  });
});

test.each([
  ['{"a":-9223372036854775807,"b":[9007199254740993.0]}', { a: "-9223372036854775807", b: ["9007199254740993"] }],
  ['{"a":9007199254740991,"b":602200000000000000000000}', { a: 9007199254740991, b: 6.022e23 }],
  ['{"a":0.12345678901234567891,"b":1e21}', { a: 0.12345678901234568, b: 1e21 }],
  [
    '{"a":"\\"1844674407370955161\\\\","b":1844674407370955161}',
    { a: '"1844674407370955161\\', b: "1844674407370955161" },
  ],
  ["{1844674407370955161:1}", "{1844674407370955161:1}"],
])("the arguments %s are read with no digit changed", (text, input) => {
  expect(parseArguments(text)).toEqual(input);
});

describe("a slip", () => {
  const answer = (text: string, options: object = { tools: { echo } }) =>
    ask(openaiChat("m", { apiKey, fetch: fakeProvider([text]).fetch }), options);

  test.each([
    ["Qwen Coder", "I will look.\n<tool_call>\n<function=echo>\n<parameter=a>1</parameter>\n</function>\n</tool_call>"],
    ["DeepSeek V4", '<｜DSML｜tool_calls>\n<｜DSML｜invoke name="echo">\n</｜DSML｜invoke>\n</｜DSML｜tool_calls>'],
    ["DeepSeek V3", "<｜tool▁calls▁begin｜><｜tool▁call▁begin｜>echo<｜tool▁sep｜>{}<｜tool▁call▁end｜>"],
    ["Kimi", "Now. <|tool_call_begin|>functions.echo:0<|tool_call_argument_begin|>{}<|tool_call_end|>"],
    ["MiniMax", '<minimax:tool_call><invoke name="echo"></invoke></minimax:tool_call>'],
    ["Mistral", "[TOOL_CALLS]echo[ARGS]{}"],
    ["Llama 3", '{"name": "echo", "parameters": {"a": 1}}'],
    ["Llama 4", "[echo(a=1)]"],
    ["Qwen 2.5", '```json\n{"name": "echo", "arguments": {}}\n```'],
    ["gpt-oss", "<|channel|>commentary to=functions.echo <|message|>{}"],
    ["Gemini", "```tool_code\nprint(default_api.echo(a=1))\n```"],
    ["a call that is cut short", '<tool_call>{"name": "echo", "argum'],
    ["a call to no tool of ours", '<tool_call>{"name": "other"}</tool_call>'],
  ])("is seen in the markup of %s", async (_, text) => {
    expect((await answer(text)).error).toMatchObject({ retryable: true, message: expect.stringContaining("as text") });
  });

  test.each([
    "Qwen writes `<tool_call>` before a call to echo (in its own format)",
    'It looks like this:\n```\n<tool_call>{"name": "echo", "arguments": {}}</tool_call>\n```',
    "The <tool_call> tag would come before echo, in such a model.",
    '{"name": "echo"}',
    '{"name": "Ada", "parameters": 3}',
    "[echo](https://example.test) is the tool.",
  ])("is not seen in %j", async (text) => {
    expect((await answer(text)).result.status).toBe("completed");
  });

  test("is not looked for where no tool is on offer", async () => {
    expect((await answer("[TOOL_CALLS]echo[ARGS]{}", {})).result.status).toBe("completed");
  });

  test.each([
    ["after speaking beside its call", [{ ...calling, text: "Saved." }, silence(2)]],
    ["twice", [calling, silence(2), silence(2)]],
  ])("is not a model that spends tokens on ending its turn %s", async (_, turns) => {
    const fake = fakeProvider(turns);
    const model = anthropic("claude-sonnet-4-5", { apiKey, fetch: fake.fetch });
    const { status } = await agent({ model, tools: { echo } }).run("Go");
    expect([status, fake.requests.length]).toEqual(["completed", turns.length]);
  });

  test.each([
    () => refusal("Failed to call read_file.", { code: "tool_use_failed" }),
    () => refusal("Failed to generate JSON.", { code: "json_validate_failed" }),
    () => new Response(sse({ error: { message: "No call", code: "tool_use_failed", status_code: 400 } })),
    () => new Response(sse(chunk({}, "tool_calls"))),
    () => new Response(sse(chunk({}, "function_call_filter: MALFORMED_FUNCTION_CALL"))),
  ])("that the server reports is asked again at once (%#)", async (slip) => {
    const server = guarded(["Done"], (_, at) => at === 0 && slip());
    const got = await ask(openaiChat("m", { apiKey, fetch: server.fetch }), { retries: 1 });
    expect([got.text, got.events.find(({ type }) => type === "retry")]).toMatchObject(["Done", { delayMs: 0 }]);
  });
});

describe("a refused tuning field", () => {
  const settings = { temperature: 0.5, topP: 0.9, stop: ["END"], reasoning: "low", maxOutputTokens: 99 };
  async function refusing(adapter, message: string, more = {}, options = {}) {
    const server = guarded(["Done"], (_, at) => at === 0 && refusal(message, more));
    const model = adapter("m", { apiKey, baseURL: "https://other.test/v1", fetch: server.fetch, ...options });
    return { ...(await ask(model, { settings })), bodies: server.bodies };
  }

  test.each([
    ["temperature", "Unsupported value: 'temperature' does not support 0.5 with this model."],
    ["temperature", "invalid temperature: only 1 is allowed for this model"],
    ["temperature", "`temperature` and `top_p` cannot both be specified for this model."],
    ["temperature", "Reasoning models do not support temperature."],
    ["top_p", "Unknown parameter: top_p. Supported: temperature, stop."],
    ["stop", "Argument not supported on this model: stop"],
    ["reasoning_effort", "Model grok-x does not support parameter reasoningEffort."],
    ["reasoning_effort", '"llama3" does not support thinking'],
    ["reasoning_effort", "reasoning_effort is not enabled for this model"],
    ["reasoning_effort", "`reasoning_effort` must be one of `none` or `default`"],
    ["stream_options", "Unrecognized request argument supplied: stream_options"],
  ])("%s is found in %j", async (field, message) => {
    const { reply, bodies } = await refusing(openaiChat, message);
    expect(reply.unsupported).toEqual([field]);
    expect(bodies[1]).toEqual({ ...bodies[0], [field]: undefined });
  });

  test("is found in the error's param", async () => {
    const { reply } = await refusing(openaiChat, "Not supported.", { code: "unsupported_parameter", param: "top_p" });
    expect(reply.unsupported).toEqual(["top_p"]);
  });

  test("takes only the summary out of the reasoning", async () => {
    const { bodies } = await refusing(
      openaiResponses,
      "Your organization must be verified to generate reasoning summaries.",
    );
    expect(bodies[1].reasoning).toEqual({ effort: "low" });
  });

  test("keeps the limit on output under its other name", async () => {
    const { bodies } = await refusing(openaiChat, "Unsupported parameter: 'max_tokens'. Use 'max_completion_tokens'.");
    expect([bodies[1].max_tokens, bodies[1].max_completion_tokens]).toEqual([undefined, 99]);
  });

  test.each([
    "temperature must be at most 0.3",
    "'messages.2': property 'reasoning' is unsupported",
    "Unsupported parameter: 'seed'",
  ])("is not what %j is about", async (message) => {
    const { error, bodies } = await refusing(openaiChat, message);
    expect([error?.code, bodies.length]).toEqual(["bad-request", 1]);
  });

  test("ends in the error when the server goes on refusing", async () => {
    const server = guarded([], () => refusal("Unsupported: max_tokens, max_completion_tokens, temperature"));
    const model = openaiChat("m", { apiKey, fetch: server.fetch, body: { temperature: 1 } });
    expect([(await ask(model, { settings })).error?.code, server.bodies.length]).toEqual(["bad-request", 4]);
    expect(server.bodies[3].temperature).toBe(1);
  });
});

describe("a safety stop", () => {
  const call = { type: "function_call", call_id: "a", name: "echo", arguments: "{}" };
  const failed = (error: object) => ({ status: "failed", error, usage: { input_tokens: 7, output_tokens: 1 } });
  const stream = (error: object) =>
    sse({ type: "response.output_item.done", item: call }, { type: "response.failed", response: failed(error) });

  test.each([
    [openaiResponses, stream({ code: "bio_policy", message: "Stopped" })],
    [openaiResponses, stream({ code: "misalignment_policy_violation", message: "Stopped" })],
    [openaiResponses, stream({ code: "image_content_policy_violation", message: "Stopped" })],
    [openaiResponses, stream({ code: "invalid_prompt", message: "Stopped: your prompt was flagged" })],
    [openaiResponses, JSON.stringify(failed({ code: "bio_policy", message: "Stopped" }))],
    [openaiResponses, sse({ type: "error", error: { code: "cyber_policy", message: "Stopped" } })],
    [openaiChat, sse({ error: { code: "data_inspection_failed", message: "Stopped" } })],
    [openaiChat, sse(chunk({ content: "Stopped" }, "sensitive"))],
  ])("is a refusal after one request, with no tool run and no fallback (%#)", async (adapter, body) => {
    const server = guarded(["Never"], (_, at) => at === 0 && new Response(body));
    const model = adapter("m", { apiKey, fetch: server.fetch });
    const { status, text, messages } = await agent({ model: fallback(model, model), tools: { echo } }).run("Go");
    expect([status, server.bodies.length, messages.length]).toEqual(["refused", 1, 2]);
    expect(text).toContain("Stopped");
  });

  test("of the prompt, with a 400, is an error that goes to no fallback", async () => {
    const server = guarded(["Never"], (_, at) => at === 0 && refusal("Filtered", { code: "content_filter" }));
    const model = openaiChat("m", { apiKey, fetch: server.fetch });
    const { error } = await ask(fallback(model, model), { retries: 2 });
    expect([error?.code, error?.refused, server.bodies.length]).toEqual(["bad-request", true, 1]);
  });

  test("is counted", async () => {
    const { result } = await ask(openaiResponses("m", { apiKey, fetch: serve(stream({ code: "bio_policy" })) }));
    expect(result.usage).toMatchObject({ input: 7, output: 1 });
  });

  test.each([
    ["billing_hard_limit_reached", "quota"],
    ["billing_not_active", "quota"],
    ["usage_limit_reached", "quota"],
    ["image_too_large", "bad-request"],
    ["failed_to_download_image", "bad-request"],
    ["empty_image_file", "bad-request"],
    ["unsupported_image_media_type", "bad-request"],
    ["data_residency_mismatch", "bad-request"],
    ["invalid_prompt", "bad-request"],
  ])("is not what %s is, and that is not retried either", async (code, kind) => {
    const { error } = await ask(openaiResponses("m", { apiKey, fetch: serve(stream({ code, message: "No" })) }));
    expect(error).toMatchObject({ code: kind, retryable: false });
  });
});

describe("too long", () => {
  test.each([
    ["nginx", 413, "<html><title>413 Request Entity Too Large</title></html>"],
    ["a proxy with no words", 413, ""],
    ["Express", 500, "PayloadTooLargeError: request entity too large"],
    ["Gemini", 400, "Request payload size exceeds the limit: 20971520 bytes."],
    ["OpenAI's minute", 429, "Request too large for gpt-4o on tokens per min (TPM): Limit 30000, Requested 31538."],
    ["OpenAI's fields", 400, "Invalid 'messages[1].content': string too long."],
    ["Groq", 400, "Please reduce the length of the messages or completion."],
    ["TGI", 422, "Input validation error: `inputs` tokens + `max_new_tokens` must be <= 4096."],
    ["vLLM", 400, "The decoder prompt (length 9000) is longer than the maximum model length of 8192."],
    ["vLLM with no room", 400, "max_tokens must be at least 1, got -812."],
    ["SGLang", 400, "Input length (9000 tokens) exceeds the maximum allowed length (8186 tokens)."],
    ["llama.cpp", 500, "input is too large to process. increase the physical batch size"],
    ["LiteLLM", 400, "litellm.ContextWindowExceededError: no"],
    ["Copilot", 400, "prompt token count of 140000 exceeds the limit of 128000"],
    ["Bedrock", 400, "Input is too long for requested model."],
    ["Cohere", 400, "too many tokens: the size limit was exceeded"],
    ["Z.ai", 400, "Prompt exceeds max length"],
  ])("is known in the words of %s", (_, status, words) => {
    expect(providerError(words, { status })).toMatchObject({ code: "context-overflow", retryable: false });
  });

  test.each([
    [429, "Too many tokens, please wait before trying again.", "rate-limit"],
    [400, "max_tokens is too large: 100000. This model supports at most 16384 completion tokens.", "bad-request"],
    [400, "Invalid 'messages[2].tool_calls[0].id': string too long.", "bad-request"],
  ])("is not %i %s", (status, words, code) => {
    expect(providerError(words, { status }).code).toBe(code);
  });

  test("is known as a finish reason, unless the model had begun to write", async () => {
    const read = (content: string) =>
      ask(openaiChat("m", { apiKey, fetch: serve(sse(chunk({ content }, "model_context_window_exceeded"))) }));
    expect([(await read("")).error?.code, (await read("Hi")).reply.finish]).toEqual(["context-overflow", "length"]);
  });
});

describe.each(adapters)("a %s reply with no end", (protocol, adapter) => {
  const newCall = (index: number) =>
    protocol === "chat"
      ? chunk({ tool_calls: [{ index, function: { name: "f" } }] })
      : { type: "response.output_item.added", output_index: index, item: { type: "function_call" } };

  test.each([
    ["text", () => sse(textEvents(protocol, "x".repeat(2 ** 20))[0]), "16777216 characters"],
    ["parts", (at) => sse(...Array.from({ length: 999 }, (_, n) => newCall(at * 999 + n))), "16384 parts"],
    ["comments", () => `:${"x".repeat(2 ** 22)}\n\n`, "134217728 characters"],
  ])("stops at the limit on %s", async (_, next, limit) => {
    let reads = 0;
    let cancelled = false;
    const body = new ReadableStream({
      pull: (out) => out.enqueue(new TextEncoder().encode(next(reads++))),
      cancel() {
        cancelled = true;
      },
    });
    const { error } = await ask(adapter("m", { apiKey, fetch: async () => new Response(body) }));
    expect([error?.message, error?.retryable, cancelled]).toEqual([expect.stringContaining(limit), false, true]);
  });
});
