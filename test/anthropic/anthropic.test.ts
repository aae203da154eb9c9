import { agent, fallback } from "isolane";
import { anthropic } from "isolane/anthropic";
import { fakeProvider } from "isolane/testing";
import { describe, expect, test } from "vitest";
import * as z from "zod";
import { adapters, canned, echo, file, sse, viaJson } from "../providers/support.ts";

const start = (index, content_block) => ({ type: "content_block_start", index, content_block });
const delta = (index, delta) => ({ type: "content_block_delta", index, delta });
const input = (index, partial_json) => delta(index, { type: "input_json_delta", partial_json });
const stream = (stop_reason, ...events) =>
  sse(
    { type: "message_start", message: { content: [], usage: { input_tokens: 10, output_tokens: 1 } } },
    ...events,
    { type: "message_delta", delta: { stop_reason }, usage: { input_tokens: null, output_tokens: 4 } },
    { type: "message_stop" },
  );
const reply = (reason, ...blocks) => stream(reason, ...blocks.map((block, index) => start(index, block)));
const text = (text) => ({ type: "text", text });
const done = reply("end_turn", text("Done"));
const call = { type: "tool_use", id: "toolu_1", name: "echo", input: { say: "hi" } };
const search = { type: "server_tool_use", id: "srv_1", name: "web_search", input: { query: "q" } };
const found = { type: "web_search_tool_result", tool_use_id: "srv_1", content: [] };
const agentOn = (server, options) =>
  agent({ model: adapters.anthropic(server), tools: { echo }, retries: 0, ...options });

async function bodyFor(model, options, input = "Hello") {
  const fake = fakeProvider(["{}"]);
  await agent({ model: anthropic(model, { apiKey: "test-key", fetch: fake.fetch }), ...options }).run(input);
  expect(fake.refusals).toEqual([]);
  return fake.requests[0].body;
}

describe("thinking", () => {
  const blocks = [
    { type: "thinking", thinking: "First.", signature: "sig-1" },
    { type: "redacted_thinking", data: "opaque" },
    text("One moment."),
    { type: "thinking", thinking: "", signature: "sig-2" },
    call,
  ];

  test("signed, redacted and signature-only blocks go back whole and in place, to their server alone", async () => {
    const server = canned(reply("tool_use", ...blocks), done);
    const history = viaJson((await agentOn(server).run("Hello")).messages);
    await agentOn(server).run("More", { history });
    expect(server.bodies[2].messages[1].content).toEqual(blocks);

    await agentOn({ fetch: server.fetch, baseURL: "https://other.test/v1" }).run("More", { history });
    expect(server.bodies[3].messages[1].content).toEqual([text("One moment."), call]);
  });

  test("thinking bound to an edited prefix costs one further try, once", async () => {
    const fake = fakeProvider((_, n) => ({ reasoning: `Thought ${n}`, text: "Hi" }), { bindThinking: true });
    const first = await agentOn(fake, { instructions: "Monday" }).run("One");
    const second = await agentOn(fake, { instructions: "Tuesday" }).run("Two", { history: viaJson(first.messages) });
    expect(second.messages.slice(0, 2)).toEqual(first.messages);
    await agentOn(fake, { instructions: "Tuesday" }).run("Three", { history: viaJson(second.messages) });
    expect(fake.refusals).toEqual([expect.stringContaining("bound to a different conversation")]);
    expect(JSON.stringify(fake.requests.at(-1).body).match(/Thought \d/g)).toEqual(["Thought 1"]);
  });

  test("a refusal that stays is not tried a third time", async () => {
    const error = { status: 400, message: "Invalid `signature` in `thinking` block" };
    const fake = fakeProvider([{ reasoning: "Hm", calls: [{ name: "echo" }] }, { error }, { error }, "Never"]);
    await expect(agentOn(fake).run("Hello")).rejects.toMatchObject({ code: "bad-request" });
    expect(fake.requests).toHaveLength(3);
  });

  test("thinking that led to nothing is left out", async () => {
    const fake = fakeProvider([{ reasoning: "Hm", finish: "length" }, "Hi"]);
    const { messages } = await agentOn(fake).run("One");
    await agentOn(fake).run("Two", { history: messages });
    expect(fake.requests[1].body.messages).toEqual([{ role: "user", content: [text("One"), text("Two")] }]);
  });
});

describe("replies", () => {
  test("blocks that are all closed at the end, as llama.cpp does, are read apart", async () => {
    const body = stream(
      "tool_use",
      start(0, { type: "thinking", thinking: "" }),
      delta(0, { type: "thinking_delta", thinking: "Hm" }),
      start(1, { type: "tool_use", id: "a", name: "echo" }),
      input(1, '{"say":'),
      start(2, { type: "tool_use", id: "b", name: "echo" }),
      input(2, '{"say":"two"}'),
      input(1, '"one"}'),
      delta(0, { type: "signature_delta", signature: "" }),
      ...[0, 1, 2].map((index) => ({ type: "content_block_stop", index })),
    );
    const { messages } = await agentOn(canned(body, done)).run("Hello");
    expect(messages[1].content).toEqual([
      { type: "reasoning", text: "Hm" },
      { type: "tool-call", id: "a", name: "echo", input: { say: "one" } },
      { type: "tool-call", id: "b", name: "echo", input: { say: "two" } },
    ]);
  });

  test("blocks that all have the same index are read apart", async () => {
    const body = stream("tool_use", start(0, call), start(0, { ...call, id: "b" }), input(0, '{"say":"two"}'));
    const { messages } = await agentOn(canned(body, done)).run("Hello");
    expect(messages[1].content.map(({ input }) => input.say)).toEqual(["hi", "two"]);
  });

  test("unknown events and deltas pass, and an unknown block goes back whole", async () => {
    const body = stream(
      "end_turn",
      { type: "novelty" },
      start(0, { type: "compaction", content: null }),
      delta(0, { type: "compaction_delta", content: "So far" }),
      start(1, text("Hi")),
      delta(1, { type: "novel_delta", novel: "x" }),
      delta(9, { type: "text_delta", text: "stray" }),
    );
    const server = canned(body);
    const { text: said, messages } = await agentOn(server).run("Hello");
    await agentOn(server).run("More", { history: messages });
    expect(said).toBe("Hi");
    expect(server.bodies[1].messages[1].content).toEqual([{ type: "compaction", content: "So far" }, text("Hi")]);
  });

  test("citations become sources, once each", async () => {
    const cite = (citation) => delta(0, { type: "citations_delta", citation });
    const page = { url: "https://a.test/", title: "A" };
    const body = stream("end_turn", start(0, text("Hi")), cite(page), cite(page), cite({ document_title: "Notes" }));
    const { messages } = await agentOn(canned(body)).run("Hello");
    expect(messages[1].content.slice(1)).toEqual([
      { type: "source", ...page },
      { type: "source", title: "Notes" },
    ]);
  });

  test("a reply that failed the provider's schema check runs no call", async () => {
    const error = await agentOn(canned(reply("schema_enforcement_failed", call)))
      .run("Hello")
      .catch((error) => error);
    expect(error).toMatchObject({ code: "provider", retryable: true });
    expect(error.result.messages).toHaveLength(1);
  });

  test("tokens written to the cache are counted and priced apart", async () => {
    const fake = fakeProvider([{ text: "Hi", usage: { input: 100, cachedInput: 20, cacheWrite: 70, output: 1 } }]);
    const price = { input: 4e6, cachedInput: 1e6, cacheWrite: 5e6, output: 20e6 };
    const { usage } = await agentOn({ fetch: fake.fetch, price }).run("Hello");
    expect(usage).toEqual({ input: 100, cachedInput: 20, cacheWrite: 70, output: 1, cost: 40 + 20 + 350 + 20 });
  });

  test("the server's own compaction is counted, and the context is as large as the last pass", async () => {
    const pass = (type, input_tokens, output_tokens) => ({ type, input_tokens, output_tokens });
    const usage = {
      input_tokens: 600,
      output_tokens: 30,
      iterations: [pass("compaction", 60_000, 500), pass("message", 600, 30)],
    };
    const { messages } = await agentOn(
      canned(stream("end_turn", start(0, text("Hi"))).replace(/\{"input_tokens":null[^}]*\}/, JSON.stringify(usage))),
    ).run("Hello");
    expect(messages[1]).toMatchObject({ usage: { input: 60_600, output: 530 }, contextTokens: 630 });
  });

  test("a second reply that a proxy splices into the first runs no call of either, and is asked again", async () => {
    const restart = { type: "message_start", message: { id: "msg_2", content: [] } };
    const spliced = stream(
      "tool_use",
      start(0, { ...call, input: {} }),
      input(0, '{"say":"h'),
      restart,
      start(0, call),
    );
    const { messages } = await agentOn(canned(spliced, done), { retries: 1 }).run("Hello");
    expect(messages.slice(1)).toMatchObject([{ content: [text("Done")] }]);
  });

  test("a note of the server's own fallback goes back with its reply", async () => {
    const note = { type: "fallback", from: { model: "a" }, to: { model: "b" } };
    const { messages } = await agentOn(canned(reply("end_turn", note, text("Hi")))).run("Hello");
    const fake = fakeProvider(["Fine"]);
    await agentOn(fake).run("More", { history: messages });
    expect(fake.requests[0].body.messages[1].content).toEqual([note, text("Hi")]);
  });

  test("a safety stop after a call runs nothing, and is neither retried nor passed on", async () => {
    const server = canned(reply("refusal", call), done);
    const model = fallback(adapters.anthropic(server), adapters.anthropic(server));
    const { status, messages } = await agentOn(server, { model, retries: 2 }).run("Hello");
    expect([status, server.bodies.length]).toEqual(["refused", 1]);
    expect(messages.filter((message) => message.status === "ok")).toEqual([]);
  });

  test.each(["billing_error", "invalid_request_error", "permission_error"])(
    "a %s inside the stream is not retried",
    async (type) => {
      const server = canned(sse({ type: "error", error: { type, message: "No." } }), done);
      await expect(agentOn(server, { retries: 2 }).run("Hello")).rejects.toMatchObject({ retryable: false });
      expect(server.bodies).toHaveLength(1);
    },
  );

  test("a stop for a call that never came is asked again", async () => {
    const server = canned(reply("tool_use", text("Let me look.")), done);
    expect((await agentOn(server, { retries: 1 }).run("Hello")).text).toBe("Done");
  });

  test("a full context window is a length stop", async () => {
    const result = await agentOn(canned(reply("model_context_window_exceeded", text("So")))).run("Hello");
    expect(result).toMatchObject({ status: "limit", limit: "length", text: "So" });
  });
});

describe("the provider's own tools", () => {
  test("a paused turn is sent back, and becomes one message with the usage of both requests", async () => {
    const server = canned(reply("pause_turn", text("Looking. "), search), reply("end_turn", found, text("Found.")));
    const result = await agentOn({ fetch: server.fetch, price: { input: 1e6, output: 1e6 } }).run("Hello");
    expect(server.bodies[1].messages.at(-1)).toEqual({ role: "assistant", content: [text("Looking. "), search] });
    expect(result).toMatchObject({ status: "completed", text: "Looking. Found.", steps: 1 });
    expect(result.usage).toEqual({ input: 20, output: 8, cost: 28 });
    expect(result.messages).toHaveLength(2);
  });

  test("the context after a paused turn is as large as its last request, not as their sum", async () => {
    const paused = reply("pause_turn", search, found);
    const { messages } = await agentOn(canned(paused, paused, done)).run("Hello");
    expect(messages[1]).toMatchObject({ usage: { input: 30, output: 12 }, contextTokens: 14 });
  });

  describe("code that runs in a container", () => {
    const container = { id: "container_1", expires_at: "2030-01-01T00:00:00Z" };
    const code = { type: "server_tool_use", id: "srv_1", name: "code_execution", input: { code: "echo()" } };
    const fromCode = { ...call, caller: { type: "code_execution_20250825", tool_id: "srv_1" } };
    const inContainer = (stop_reason, ...blocks) =>
      reply(stop_reason, ...blocks).replace(
        '"delta":{"stop',
        `"delta":{"container":${JSON.stringify(container)},"stop`,
      );
    const named = ({ bodies }) => bodies.map((body) => body.container);

    test.each([
      ["at the end of a stream", inContainer("tool_use", code, fromCode)],
      [
        "at the start of a stream",
        sse(
          { type: "message_start", message: { container, content: [code, fromCode], stop_reason: "tool_use" } },
          { type: "message_stop" },
        ),
      ],
      ["in a plain reply", Response.json({ type: "message", container, content: [code, fromCode] })],
    ])("gets its result there, in a later run too, when the container is named %s", async (_, first) => {
      const { messages } = await agentOn(canned(first), { maxSteps: 1 }).run("Hello");
      const fake = fakeProvider(["Done"]);
      await agentOn(fake).run([], { history: viaJson(messages) });
      expect([fake.refusals, fake.requests[0].body.container]).toEqual([[], "container_1"]);
    });

    test("keeps its container through pauses and further calls, until the turn ends", async () => {
      const again = reply("tool_use", { ...fromCode, id: "toolu_2" });
      const server = canned(inContainer("pause_turn", code), reply("tool_use", fromCode), again, done);
      await agentOn(server).run("More", { history: (await agentOn(server).run("Hello")).messages });
      expect(named(server)).toEqual([undefined, "container_1", "container_1", "container_1", undefined]);
    });

    test("goes on without a container that has expired", async () => {
      const expired = Response.json({ error: { message: "Container container_1 has expired" } }, { status: 400 });
      const server = canned(inContainer("tool_use", code, fromCode), expired, done);
      expect((await agentOn(server).run("Hello")).text).toBe("Done");
      expect(named(server)).toEqual([undefined, "container_1", undefined]);
      expect(server.bodies[2].messages[1].content).toEqual([call]);
    });
  });

  test("a turn that pauses for ever ends as cut off", async () => {
    const server = canned(reply("pause_turn", search, found));
    expect(await agentOn(server).run("Hello")).toMatchObject({ status: "limit", usage: { input: 100 } });
    expect(server.bodies).toHaveLength(10);
  });

  test.each([
    ["has no result", [start(1, search)]],
    ["has half an input", [start(1, { ...search, input: {} }), input(1, '{"que')]],
  ])("a call that %s after a cut is not sent back", async (_, events) => {
    const server = canned(stream("max_tokens", start(0, text("Looking.")), ...events), done);
    await agentOn(server).run("More", { history: (await agentOn(server).run("Hello")).messages });
    expect(server.bodies[1].messages[1].content).toEqual([text("Looking.")]);
  });

  test("a call that waits for one of ours stays, unless the user speaks before it has its result", async () => {
    const server = canned(reply("tool_use", search, call), reply("end_turn", found, text("Found.")), done);
    const { messages } = await agentOn(server).run("Hello");
    await agentOn(server).run("More", { history: messages });
    await agentOn(server).run("Never mind", { history: messages.slice(0, 3) });
    await agentOn(server).run("More", { history: [messages[0], messages[3]] });
    const [, waiting, finished, interrupted, trimmed] = server.bodies.map((body) =>
      body.messages.flatMap(({ role, content }) => (role === "assistant" ? content : [])),
    );
    expect(waiting).toEqual([search, call]);
    expect(finished).toEqual([search, call, found, text("Found.")]);
    expect(interrupted).toEqual([call]);
    expect(trimmed).toEqual([text("Found.")]);
  });

  test("they are offered after ours", async () => {
    const providerTools = [{ type: "web_search_20250305", name: "web_search" }];
    const fake = fakeProvider(["Hi"]);
    await agentOn({ fetch: fake.fetch, providerTools }).run("Hello");
    expect(fake.requests[0].body.tools).toMatchObject([{ name: "echo" }, ...providerTools]);
  });
});

describe("requests", () => {
  test.each(["", "\n\n"])("the text %j beside a call, and an empty result, leave no blank block", async (blank) => {
    const fake = fakeProvider([{ text: blank, calls: [{ id: "a", name: "echo" }] }, "Done"]);
    await agentOn(fake, { instructions: " " }).run("Hello");
    expect(fake.refusals).toEqual([]);
    expect(fake.requests[1].body.messages.slice(1)).toEqual([
      { role: "assistant", content: [{ type: "tool_use", id: "a", name: "echo", input: {} }] },
      { role: "user", content: [{ type: "tool_result", tool_use_id: "a" }] },
    ]);
  });

  test("opening system messages join the instructions, and later ones keep their place", async () => {
    const say = (role, content) => ({ role, content });
    const messages = [say("system", "B"), say("user", "Hi"), say("assistant", "Yes"), say("system", "C")];
    const body = await bodyFor("claude-sonnet-5", { instructions: "A" }, messages);
    expect(body.system).toBe("A\n\nB");
    expect(body.messages.at(-1)).toEqual({ role: "user", content: [text("<system>C</system>")] });
  });

  test("where the model would speak first, twice running or last, the user gives way", async () => {
    const messages = ["A", "", "B"].map((content) => ({ role: "assistant", content }));
    const body = await bodyFor("claude-sonnet-5", {}, messages);
    expect(body.messages.map(({ content }) => content[0].text).join(" ")).toBe("Continue. A Continue. B Continue.");
  });

  const budget = (budget_tokens) => ({ thinking: { type: "enabled", budget_tokens } });
  const adaptive = (effort) => ({ thinking: { type: "adaptive", display: "summarized" }, output_config: { effort } });
  const off = { thinking: { type: "disabled" } };
  test.each([
    ["claude-sonnet-4-5", {}, {}],
    ["claude-sonnet-4-5", { temperature: 1.5, topP: 0.9 }, { temperature: 1 }],
    ["claude-sonnet-4-5", { topP: 0.9, stop: ["END"] }, { top_p: 0.9, stop_sequences: ["END"] }],
    ["claude-opus-4-7", { temperature: 0, topP: 0.9 }, {}],
    ["claude-sonnet-4-20250514", { reasoning: "medium", temperature: 0 }, budget(8192)],
    ["claude-3-7-sonnet-latest", { reasoning: "high", maxOutputTokens: 5000 }, { ...budget(2500), max_tokens: 5000 }],
    ["claude-haiku-4-5", { reasoning: "high", maxOutputTokens: 1024 }, { ...off, max_tokens: 1024 }],
    ["claude-haiku-4-5", { reasoning: "low", toolChoice: "required" }, { ...off, tool_choice: { type: "any" } }],
    ["claude-sonnet-4-6", { reasoning: "minimal", temperature: 0 }, adaptive("low")],
    ["anthropic/claude-opus-4.8", { reasoning: "high" }, adaptive("high")],
    ["claude-opus-5", { reasoning: "none" }, off],
    ["claude-opus-5", { toolChoice: { name: "echo" } }, { tool_choice: { type: "tool", name: "echo" } }],
    ["claude-opus-5", { toolChoice: "none" }, { tool_choice: { type: "none" } }],
    ["claude-opus-5-5", { reasoning: "none" }, adaptive("low")],
    ["claude-opus-5-5", { toolChoice: { name: "echo" } }, { system: "Call echo before you answer." }],
    ["claude-fable-5", { reasoning: "none", temperature: 0 }, adaptive("low")],
    ["claude-mythos-5-2", { toolChoice: "required" }, { system: "Call a tool before you answer." }],
    ["claude-haiku-5-5", { reasoning: "none", toolChoice: "required" }, { ...off, tool_choice: { type: "any" } }],
    ["claude-3-haiku-20240307", { reasoning: "high", temperature: 0 }, { temperature: 0, max_tokens: 4096 }],
    ["claude-3-5-haiku-latest", { reasoning: "low" }, { max_tokens: 8192 }],
    ["local", { temperature: 0 }, { temperature: 0, max_tokens: 8192 }],
  ])("%s takes %j", async (name, settings, expected) => {
    const { model, stream, messages, tools, ...rest } = await bodyFor(name, { settings, tools: { echo } });
    expect(rest).toEqual({ max_tokens: 32_000, ...expected });
  });

  test("thinking on a budget waits for the end of a turn that began without it", async () => {
    const fake = fakeProvider([
      { calls: [{ name: "echo" }] },
      "A",
      { reasoning: "Hm", calls: [{ name: "echo" }] },
      "B",
    ]);
    const model = anthropic("claude-haiku-4-5", { apiKey: "test-key", fetch: fake.fetch });
    const assistant = agent({ model, tools: { echo }, settings: { reasoning: "low" } });
    const { messages } = await assistant.run("One", { settings: { toolChoice: "required" } });
    await assistant.run("Two", { history: messages });
    expect(fake.requests.map(({ body }) => body.thinking.type)).toEqual(["disabled", "disabled", "enabled", "enabled"]);
  });

  test("one switch caches the system prompt and the conversation", async () => {
    const cache_control = { type: "ephemeral" };
    const body = await bodyFor("claude-sonnet-5", { instructions: "A", settings: { cache: true } });
    expect(body).toMatchObject({ cache_control, system: [{ text: "A", cache_control }] });
  });

  test("images and PDFs are sent inline or by URL, and any other file as a note", async () => {
    const remote = { type: "file", url: "https://a.test/a.pdf", name: "a.pdf" };
    const unencoded = { type: "file", url: "data:image/png,raw" };
    const body = await bodyFor("claude-sonnet-5", {}, [file("image/png"), remote, file("audio/wav"), unencoded]);
    expect(body.messages[0].content).toEqual([
      { type: "image", source: { type: "base64", media_type: "image/png", data: "AAAA" } },
      { type: "document", source: { type: "url", url: remote.url }, title: "a.pdf" },
      text(expect.stringMatching(/left out.*audio\/wav/)),
      text(expect.stringMatching(/left out.*image\/png/)),
    ]);
  });

  test("only the browser option adds the browser header", async () => {
    const fake = fakeProvider(["A", "B"]);
    await agentOn(fake).run("Hello");
    await agentOn({ fetch: fake.fetch, browser: true }).run("Hello");
    const [plain, browser] = fake.requests.map(({ headers }) => headers);
    expect(Object.keys(plain).sort()).toEqual(["anthropic-version", "content-type", "x-api-key"]);
    expect(browser).toEqual({ ...plain, "anthropic-dangerous-direct-browser-access": "true" });
    expect(fake.requests[0].url).toBe("https://api.anthropic.com/v1/messages");
  });
});

describe("schemas", () => {
  test("objects are closed, and bounds move into the description", async () => {
    const output = z.object({
      age: z.number().min(1).describe("Years").optional(),
      mail: z
        .array(z.string().meta({ format: "email" }))
        .min(1)
        .optional(),
      pet: z.discriminatedUnion("kind", [z.object({ kind: z.literal("cat") })]).optional(),
    });
    const closed = { type: "object", additionalProperties: false };
    expect((await bodyFor("claude-sonnet-5", { output })).output_config.format.schema).toEqual({
      ...closed,
      properties: {
        age: { type: "number", description: 'Years {"minimum":1}' },
        mail: { type: "array", minItems: 1, items: { type: "string", format: "email" } },
        pet: { anyOf: [{ ...closed, properties: { kind: { type: "string", const: "cat" } }, required: ["kind"] }] },
      },
    });
  });

  test("a part that is used twice is written out twice", async () => {
    const name = z.string().meta({ id: "Name" }).optional();
    const { output_config } = await bodyFor("claude-sonnet-5", { output: z.object({ a: name, b: name }) });
    expect(output_config.format.schema.properties).toMatchObject({ a: { type: "string" }, b: { type: "string" } });
  });

  test("a model without structured output is asked in words", async () => {
    const body = await bodyFor("claude-sonnet-4-20250514", { output: z.object({ age: z.number().optional() }) });
    expect(body.output_config).toBeUndefined();
    expect(body.system).toMatch(/JSON.*"age"/);
  });

  const tree = z.object({ kids: z.lazy(() => z.array(tree)) });
  test.each([
    ["output/properties/a/items", { output: z.object({ a: z.array(z.record(z.string(), z.number())) }) }],
    ["output/properties/a", { output: z.object({ a: z.any() }) }],
    ["output/properties/kids/items", { output: tree }],
  ])("what cannot be taken at %s is named before any request", async (path, options) => {
    const fake = fakeProvider([]);
    const run = agentOn(fake, options).run("Hello");
    await expect(run).rejects.toMatchObject({ code: "config", message: expect.stringContaining(`${path}.`) });
    expect(fake.requests).toEqual([]);
  });
});
