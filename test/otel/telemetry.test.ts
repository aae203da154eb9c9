import { ROOT_CONTEXT, SpanKind, SpanStatusCode, trace } from "@opentelemetry/api";
import { BasicTracerProvider, InMemorySpanExporter, SimpleSpanProcessor } from "@opentelemetry/sdk-trace-base";
import { AgentError, agent, fallback, handoff, subagent, textOf } from "isolane";
import { telemetry } from "isolane/otel";
import { memoryStore, session } from "isolane/session";
import { scriptedModel } from "isolane/testing";
import { afterEach, expect, test } from "vitest";
import { about, act, calling, delegating, echoing, gate, never, rejection, scripted } from "../compose/kit.ts";

afterEach(() => trace.disable());

function tracing(options = {}) {
  const exporter = new InMemorySpanExporter();
  let started = 0;
  const counter = { onStart: () => void started++, onEnd() {}, forceFlush: async () => {}, shutdown: async () => {} };
  const provider = new BasicTracerProvider({ spanProcessors: [counter, new SimpleSpanProcessor(exporter)] });
  const tracer = provider.getTracer("test");
  const spans = () => {
    expect(exporter.getFinishedSpans(), "spans ended, of those started").toHaveLength(started);
    return exporter.getFinishedSpans();
  };
  const named = (name) => spans().find((span) => span.name === name)!;
  return { provider, tracer, spans, named, middleware: [telemetry({ tracer, ...options })] };
}

/** Sorted, since siblings end in any order. */
function outline(spans, parent?) {
  return spans
    .filter((span) => span.parentSpanContext?.spanId === parent?.spanContext().spanId)
    .map((span) => `${span.name}(${outline(spans, span)})`.replace("()", ""))
    .sort()
    .join(", ");
}

test("100 concurrent runs are 100 separate, complete trees", async () => {
  const { middleware, spans } = tracing({ name: "top", recordContent: true });
  const waiting = [];
  const look = act(async (_, { app }) => {
    const turn = gate();
    // All 200 calls are under way before any ends, and they end in reverse.
    if (waiting.push(turn) === 200) for (const each of waiting.reverse()) each.open();
    await turn.promise;
    return `<${app}>`;
  });
  const child = echoing(calling("look"), { tools: { look } }).bot;
  const { bot } = echoing(delegating("a", "b"), {
    tools: { a: subagent(child, about), b: subagent(child, about) },
    middleware,
  });
  await Promise.all(Array.from({ length: 100 }, (_, app) => bot.run(`<${app}>`, { app })));

  const traces = new Map();
  for (const span of spans())
    traces.set(span.spanContext().traceId, [...(traces.get(span.spanContext().traceId) ?? []), span]);
  expect(traces.size).toBe(100);
  const chats = "chat scripted, chat scripted";
  const branch = (name) => `execute_tool ${name}(invoke_agent ${name}(${chats}, execute_tool look))`;
  for (const tree of traces.values()) {
    expect(tree).toHaveLength(13);
    expect(outline(tree)).toBe(`invoke_agent top(${chats}, ${branch("a")}, ${branch("b")})`);
    expect(new Set(JSON.stringify(tree.map(({ attributes }) => attributes)).match(/<\d+>/g)).size).toBe(1);
  }
});

test("a session's run has the same id in its trace and in its log", async () => {
  const { middleware, named } = tracing({ name: "bot" });
  const store = memoryStore();
  await session(agent({ model: scriptedModel(["Hi"]), middleware }), { store, id: "s" }).run("go");

  expect((await store.read("s"))[0]).toMatchObject({
    type: "run",
    run: named("invoke_agent bot").attributes["isolane.run.id"],
  });
});

test("spans carry the conventions' attributes", async () => {
  const { middleware, named } = tracing({ name: "bot", provider: (id) => (id === "b" ? "anthropic" : "openai") });
  const usage = { input: 10, output: 5, cachedInput: 4, reasoning: 2, cost: 1 };
  const model = fallback(
    scriptedModel([new AgentError("auth", "No")], { id: "a" }),
    scriptedModel([{ ...calling("t"), usage }, { usage }], { id: "b" }),
  );
  const bot = agent({
    model,
    middleware,
    tools: { t: act(() => "") },
    settings: { temperature: 0, maxOutputTokens: 9 },
  });
  await session(bot, { store: memoryStore(), id: "s1" }).run("Go");
  expect(named("chat a | b").kind).toBe(SpanKind.CLIENT);
  expect(named("chat a | b").attributes).toEqual({
    "gen_ai.operation.name": "chat",
    "gen_ai.provider.name": "anthropic",
    "gen_ai.conversation.id": "s1",
    "gen_ai.request.model": "a | b",
    "gen_ai.request.stream": true,
    "gen_ai.request.temperature": 0,
    "gen_ai.request.max_tokens": 9,
    "gen_ai.response.model": "b",
    "gen_ai.response.finish_reasons": ["tool_call"],
    "gen_ai.usage.input_tokens": 10,
    "gen_ai.usage.output_tokens": 5,
    "gen_ai.usage.cache_read.input_tokens": 4,
    "gen_ai.usage.reasoning.output_tokens": 2,
    "isolane.retries": 1,
    "isolane.usage.cost": 1,
  });
  expect(named("execute_tool t").attributes).toMatchObject({
    "gen_ai.tool.name": "t",
    "gen_ai.tool.call.id": "c0",
    "isolane.status": "ok",
  });
  expect(named("invoke_agent bot").attributes).toMatchObject({
    "gen_ai.agent.name": "bot",
    "gen_ai.usage.input_tokens": 20,
    "isolane.status": "completed",
  });
});

test.each([false, true])("content is recorded only on request: %s", async (recordContent) => {
  const { middleware, spans, named } = tracing({ recordContent });
  const calls = [{ id: "c0", name: "t", input: { q: "secret-input" } }, { name: "bad" }];
  const tools = { t: act(() => "secret-result"), bad: act(() => Promise.reject(new Error("secret-throw"))) };
  const { bot } = scripted([{ text: "secret-reply", calls }, new AgentError("bad-request", "secret-error")], {
    instructions: "secret-instructions",
    tools,
    middleware,
  });
  await rejection(
    bot.run(["secret-prompt", { type: "file", mediaType: "image/png", url: "data:image/png;base64,secret-bytes" }]),
  );
  const all = JSON.stringify(spans().map(({ name, attributes, status, events }) => [name, attributes, status, events]));
  const found = [...new Set(all.match(/(?<=secret-)\w+/g))].sort();
  expect(found).toEqual(recordContent ? ["error", "input", "instructions", "prompt", "reply", "result", "throw"] : []);
  expect(named("execute_tool bad")).toMatchObject({
    status: { code: SpanStatusCode.ERROR },
    attributes: { "error.type": "error" },
  });
  expect(named("invoke_agent")).toMatchObject({
    status: { code: SpanStatusCode.ERROR },
    attributes: { "error.type": "bad-request", "isolane.status": "failed" },
  });
  if (!recordContent) return;
  const [reply] = JSON.parse(named("chat scripted").attributes["gen_ai.output.messages"] as string);
  expect(reply).toMatchObject({ role: "assistant", finish_reason: "tool_call" });
  expect(reply.parts.slice(0, 2)).toEqual([
    { type: "text", content: "secret-reply" },
    { type: "tool_call", id: "c0", name: "t", arguments: calls[0].input },
  ]);
});

test("a stop ends a hanging sub-agent's spans, also if another tool's abort listener is slow", async () => {
  const { middleware, spans } = tracing();
  const reached = gate();
  const hang = () => {
    reached.open();
    return never();
  };
  function blockOnAbort(_, { signal }) {
    signal.addEventListener("abort", () => Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 30));
    return never();
  }
  const child = subagent(scripted([calling("t")], { tools: { t: act(hang) } }).bot, about);
  const calls = [{ name: "block" }, { name: "child", input: { task: "Go" } }];
  const tools = { block: act(blockOnAbort), child };
  const run = scripted([{ calls }], { tools, middleware, abortGraceMs: 20 }).bot.stream("Go");
  await reached.promise;
  run.abort();
  await run.result;
  expect(outline(spans())).toContain("execute_tool child(invoke_agent child");
});

test.each(["tool", "model", "run", "execute", "generate"])(
  "a stop ends every span while a sub-agent hangs in %s",
  async (place) => {
    const { middleware, spans, named } = tracing();
    const reached = gate();
    const hang = () => {
      reached.open();
      return never();
    };
    const child = scripted(place === "generate" ? hang : [calling("t")], {
      tools: { t: act(hang) },
      middleware: [{ run: (messages, next) => next(messages), [place]: hang }],
    });
    const run = echoing(delegating("child"), {
      tools: { child: subagent(child.bot, about) },
      middleware,
      abortGraceMs: 20,
    }).bot.stream("Go");
    await reached.promise;
    run.abort();
    await run.result;
    expect(outline(spans())).toContain("execute_tool child(invoke_agent child");
    expect(named("invoke_agent")).toMatchObject({
      status: { code: SpanStatusCode.UNSET },
      attributes: { "isolane.status": "aborted" },
    });
    if (place === "execute") expect(named("execute_tool t").attributes["error.type"]).toBe("abandoned");
  },
);

test("a limit is an error, and a pause is not", async () => {
  const { middleware, spans } = tracing();
  await scripted([{ finish: "length" }], { middleware }).bot.run("Go");
  await scripted([calling("ask")], { tools: { ask: act() }, middleware }).bot.run("Go");
  const [limited, paused] = spans().filter(({ name }) => name === "invoke_agent");
  expect(limited).toMatchObject({ status: { code: SpanStatusCode.ERROR }, attributes: { "isolane.limit": "length" } });
  expect(paused).toMatchObject({ status: { code: SpanStatusCode.UNSET }, attributes: { "isolane.status": "paused" } });
});

test("agents that each have telemetry give one tree, with no span twice", async () => {
  const { tracer, spans } = tracing();
  const own = (name) => [telemetry({ tracer, name })];
  const child = scripted(["Hi"], { middleware: own("kid") }).bot;
  const next = scripted([delegating("child"), "Done"], {
    tools: { child: subagent(child, about) },
    middleware: own("next"),
  }).bot;
  await scripted([calling("next")], { tools: { next: handoff(next, about) }, middleware: own("top") }).bot.run("Go");
  const chat = "chat scripted";
  expect(outline(spans())).toBe(
    `invoke_agent top(${chat}, ${chat}, ${chat}, execute_tool child(invoke_agent kid(${chat})), execute_tool next)`,
  );
});

const chatsOf = (spans) => spans.filter(({ name }) => name.startsWith("chat"));
const eventsOf = (span) => span.events.map(({ name, attributes }) => ({ name, ...attributes }));
const busy = () => new AgentError("rate-limit", "secret-words", { retryAfterMs: 1 });

test.each([false, true])("a fallback's failed model is an event, with words on request: %s", async (recordContent) => {
  const { middleware, spans } = tracing({ recordContent });
  const model = fallback(
    scriptedModel([new AgentError("auth", "secret-words")], { id: "a" }),
    scriptedModel([calling("t"), "Done"], { id: "b" }),
  );
  const heard = [];
  await agent({ model, middleware, tools: { t: act(() => "") } }).run("Go", {
    onEvent: ({ type }) => heard.push(type),
  });
  const [first, second] = chatsOf(spans());
  expect(eventsOf(first)).toEqual([
    {
      name: "isolane.retry",
      "error.type": "auth",
      "gen_ai.request.model": "a",
      "isolane.retry.delay_ms": 0,
      ...(recordContent && { "exception.message": '"a": secret-words' }),
    },
  ]);
  expect(first).toMatchObject({ status: { code: SpanStatusCode.UNSET }, attributes: { "isolane.retries": 1 } });
  expect([second.events, second.attributes["isolane.retries"]]).toEqual([[], undefined]);
  expect(heard).toContain("retry");
});

test("a retry of a whole fallback names the whole list", async () => {
  const { middleware, named } = tracing();
  const model = fallback(scriptedModel([busy(), "Done"], { id: "a" }), scriptedModel([busy()], { id: "b" }));
  await agent({ model, middleware }).run("Go");
  expect(eventsOf(named("chat a | b")).map((event) => event["gen_ai.request.model"])).toEqual(["a", "a | b"]);
});

test("retries are counted on their own run's span, also when all fail", async () => {
  const { middleware, spans } = tracing();
  const child = agent({ model: scriptedModel([busy(), busy(), busy()], { id: "kid" }) });
  await scripted([delegating("child"), "Done"], { tools: { child: subagent(child, about) }, middleware }).bot.run("Go");
  expect(
    chatsOf(spans()).map(({ name, attributes, events }) => [name, attributes["isolane.retries"], events.length]),
  ).toEqual([
    ["chat scripted", undefined, 0],
    ["chat kid", 2, 2],
    ["chat scripted", undefined, 0],
  ]);
});

const labelsOf = (spans) =>
  spans.map(({ name, attributes }) =>
    [name, attributes["gen_ai.agent.name"], attributes["gen_ai.provider.name"]].filter(Boolean).join(" / "),
  );

test("after a handoff, spans carry the name and provider of the agent that took over", async () => {
  const { middleware, spans, tracer } = tracing({ name: "triage", provider: "openai" });
  const billing = scripted([delegating("child"), "Done", new AgentError("auth", "No")], {
    tools: { child: subagent(scripted(["Hi"]).bot, about) },
    middleware: [telemetry({ tracer, name: "billing", provider: "anthropic", recordContent: true })],
  }).bot;
  const { bot } = scripted([calling("next")], { tools: { next: handoff(billing, about) }, middleware });
  await rejection(bot.run("secret", { history: (await bot.run("secret")).messages }));
  expect(labelsOf(spans())).toEqual([
    "chat scripted / openai",
    "execute_tool next",
    "chat scripted / billing / anthropic",
    "chat scripted / anthropic",
    "invoke_agent child / child / anthropic",
    "execute_tool child / billing",
    "chat scripted / billing / anthropic",
    "invoke_agent triage / triage / openai",
    "chat scripted / billing / anthropic",
    "invoke_agent triage / triage / openai",
  ]);
  expect(JSON.stringify(spans().map(({ attributes }) => attributes))).not.toContain("secret");
});

test("an agent that takes over and names no provider keeps the first one's", async () => {
  const { middleware, spans } = tracing({ provider: () => "openai" });
  const next = scripted(["Done"], { middleware: [telemetry({ name: "next" })] }).bot;
  await scripted([calling("next")], { tools: { next: handoff(next, about) }, middleware }).bot.run("Go");
  expect(labelsOf(chatsOf(spans()))).toEqual(["chat scripted / openai", "chat scripted / next / openai"]);
});

test("of two on one agent, the first gives the name and provider", async () => {
  const { middleware, spans } = tracing({ name: "a", provider: "openai" });
  await scripted(["Done"], { middleware }).bot.run("Go", { middleware: [telemetry({ name: "b", provider: "other" })] });
  expect(labelsOf(spans())).toEqual(["chat scripted / openai", "invoke_agent a / a / openai"]);
});

test("tracing that began behind one handoff goes on behind the next", async () => {
  const { tracer, spans } = tracing();
  const own = (name) => [telemetry({ tracer, name, provider: name })];
  const to = ({ bot }) => ({ next: handoff(bot, about) });
  const b = scripted([calling("next")], {
    tools: to(scripted(["Done"], { middleware: own("c") })),
    middleware: own("b"),
  });
  await scripted([calling("next")], { tools: to(b) }).bot.run("Go");
  expect(labelsOf(chatsOf(spans()))).toEqual(["chat scripted / b / b", "chat scripted / c / c"]);
});

test("telemetry that only an agent behind a handoff has does not report a stop", async () => {
  const { middleware, named } = tracing();
  const next = scripted(["Done"], { middleware }).bot;
  await scripted([calling("next")], { tools: { next: handoff(next, about) } }).bot.run("Go");
  expect(named("invoke_agent").attributes["isolane.status"]).not.toBe("aborted");
});

test("a run hangs under the span that the app names, on the global provider", async () => {
  const { provider, tracer, spans } = tracing();
  const bot = scripted(() => "Hi", { middleware: [telemetry({ parent: (ctx: any) => ctx.app })] }).bot;
  expect(textOf((await bot.run("Nobody listens")).messages[1])).toBe("Hi");
  trace.setGlobalTracerProvider(provider);
  const request = tracer.startSpan("request");
  await bot.run("Go", { app: trace.setSpan(ROOT_CONTEXT, request) });
  request.end();
  expect(outline(spans())).toBe("request(invoke_agent(chat scripted))");
  expect(() => telemetry({ content: true } as any)).toThrow("recordContent");
});
