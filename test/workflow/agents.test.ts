import { BasicTracerProvider, InMemorySpanExporter, SimpleSpanProcessor } from "@opentelemetry/sdk-trace-base";
import { AgentError, subagent } from "isolane";
import { telemetry } from "isolane/otel";
import { memoryStore } from "isolane/session";
import { workflow } from "isolane/workflow";
import { afterEach, expect, test, vi } from "vitest";
import { z } from "zod";
import { act, calling, elsewhere, mortal, moveClock, rejection, scripted, setUp, until, usingTools } from "./kit.ts";

afterEach(() => void vi.useRealTimers());

const usage = { input: 10, output: 1 };

test("an agent step gives its text, output and usage, and its events and `app` reach the job", async () => {
  const { bot, model } = scripted([{ text: '{"ok":true}', usage }], { instructions: ({ app }) => app });
  const { doc } = setUp((flow) => flow.agent("judge", bot, "well?", { output: z.object({ ok: z.boolean() }) }));
  const events = [];
  const result = await doc.run(null, { app: "be fair", onEvent: (event) => events.push(event) });
  expect(result).toMatchObject({ usage, output: { text: '{"ok":true}', output: { ok: true }, usage } });
  expect(events).toContainEqual({ type: "agent", name: "judge", event: { type: "text", text: '{"ok":true}' } });
  expect(model.requests[0].instructions).toContain("be fair");
});

test("approvals pause the job, each covers its own agent's call, and usage adds up across runs", async () => {
  const pay = vi.fn(() => "paid");
  const { bot } = usingTools({ pay: act(pay, { needsApproval: true }) });
  const run = (flow) => Promise.all(["a", "b"].map((name) => flow.agent(name, bot, "pay")));
  const { doc, deploy, store } = setUp(run);
  const { pending } = await doc.run(null);
  expect(pending.map(({ step, call }) => [step, call.id, call.name])).toEqual([
    ["a", "a/c0", "pay"],
    ["b", "b/c0", "pay"],
  ]);
  expect((await rejection(doc.resume([{ callId: "c0", approved: true }]))).code).toBe("config");
  expect((await doc.resume([{ callId: "a/c0", approved: true, always: true }])).pending).toHaveLength(1);
  expect((await rejection(doc.resume([{ callId: "a/c0", approved: false }]))).code).toBe("conflict");
  const result = await deploy(run, {}, elsewhere(store)).resume([{ callId: "b/c0", approved: false }]);
  expect(result.output.map(({ text }) => text)).toEqual(["paid", expect.stringContaining("denied")]);
  expect([result.usage, result.output[1].usage]).toEqual([
    { input: 40, output: 4 },
    { input: 20, output: 2 },
  ]);
  expect(pay).toHaveBeenCalledTimes(1);
});

test("of two processes that resume at once, one wins and the tool runs once", async () => {
  const pay = vi.fn(() => "paid");
  const run = (flow) => flow.agent("a", usingTools({ pay: act(pay, { needsApproval: true }) }).bot, "pay");
  const { doc, deploy, store } = setUp(run);
  await doc.run(null);
  const tries = [0, 1].map(() => deploy(run, {}, elsewhere(store)).resume([{ callId: "a/c0", approved: true }]));
  const settled = await Promise.allSettled(tries);
  expect(settled.map(({ value, reason }) => value?.status ?? reason.code).sort()).toEqual(["completed", "conflict"]);
  expect(pay).toHaveBeenCalledTimes(1);
});

test("`always` covers the later calls of that step's agent", async () => {
  const turns = [calling("pay"), { calls: [{ name: "pay" }] }, "done"];
  const { bot } = scripted(turns, { tools: { pay: act(() => "paid", { needsApproval: true }) } });
  const { doc } = setUp((flow) => flow.agent("a", bot, "pay"));
  await doc.run(null);
  expect((await doc.resume([{ callId: "a/c0", approved: true, always: true }])).output.text).toBe("done");
});

test("a sub-agent's approval reaches the job, and one that has expired is denied", async () => {
  const pay = act(() => "paid", { needsApproval: true, approvalTimeoutMs: 1000 });
  const { bot } = usingTools({
    clerk: subagent(usingTools({ pay }).bot, { description: "Pays", input: z.object({}) }),
  });
  const { doc } = setUp((flow) => flow.agent("a", bot, "pay"));
  const [{ call, via }] = (await doc.run(null)).pending;
  expect([call.id, via]).toEqual(["a/c0/c0", ["clerk"]]);
  moveClock(1001);
  expect((await rejection(doc.resume([{ callId: call.id, approved: true }]))).code).toBe("conflict");
  expect((await doc.run(null)).output.text).toContain("Nobody answered in time");
});

test("after a crash an agent goes on from its last message, and no tool runs twice", async () => {
  const store = memoryStore();
  const first = mortal(store);
  const done = vi.fn(() => "done");
  const cut = vi.fn(first.kill);
  const { bot, model } = usingTools({ done: act(done), cut: act(cut, { exclusive: true }) });
  const run = (flow) => flow.agent("a", bot, "go");
  const { doc, deploy } = setUp(run, { store });
  void deploy(run, {}, first.store).run(null);
  await first.died;
  const result = await doc.recover();
  expect(result.output.text).toMatch(/^done,\[abandoned/);
  expect([done.mock.calls.length, cut.mock.calls.length, model.requests.length, result.usage.input]).toEqual([
    1, 1, 2, 20,
  ]);
});

test("an interrupted agent goes on, and its idempotent tool runs again", async () => {
  const stop = new AbortController();
  const look = vi.fn((_, { signal }) => {
    if (stop.signal.aborted) return "found";
    stop.abort();
    signal.throwIfAborted();
  });
  const { doc } = setUp((flow) => flow.agent("a", usingTools({ look: act(look, { idempotent: true }) }).bot, "go"));
  expect((await doc.run(null, { signal: stop.signal })).status).toBe("aborted");
  expect((await doc.run(null)).output.text).toBe("found");
});

test.each([
  ["auth", new AgentError("auth", "no key")],
  ["refused", { text: "no", finish: "refusal" }],
  ["limit", { text: "cut", finish: "length" }],
])("an agent that ends with %s rejects, and a retry keeps its tools' results", async (code, turn) => {
  const pay = vi.fn(() => "paid");
  const { bot, model } = scripted([calling("pay"), turn, "done"], { tools: { pay: act(pay) } });
  const { doc } = setUp((flow) => flow.agent("a", bot, "go"));
  expect(await rejection(doc.run(null))).toMatchObject({ code, step: "a" });
  expect([(await doc.retry()).output.text, pay.mock.calls.length]).toEqual(["done", 1]);
  expect(model.requests[2].messages.map(({ role }) => role)).toEqual(["user", "assistant", "tool"]);
});

test("a budget covers all of a job's agents, across its pauses", async () => {
  const { bot, model } = scripted(() => ({ text: "ok", usage }));
  const spent = [];
  async function run(flow) {
    await flow.agent("a", bot, "go");
    await flow.wait("go");
    await flow.agent("b", bot, "go");
    return (await flow.agent("c", bot, "go")).text;
  }
  const { doc } = setUp(run, { budget: { tokens: 20 }, middleware: [{ onUsage: (each) => spent.push(each.usage) }] });
  await doc.run(null);
  await doc.send("go");
  expect(await rejection(doc.run(null))).toMatchObject({ code: "limit", step: "c" });
  expect([model.requests.length, spent]).toEqual([2, [usage, usage]]);
  expect(await doc.retry({ budget: { tokens: 100 } })).toMatchObject({ output: "ok", usage: { input: 30 } });
});

test("an agent that was written by hand is counted, and abandoned after a crash", async () => {
  const store = memoryStore();
  const first = mortal(store);
  const byHand = (run) => ({ run, resume: run });
  const run = async (flow) => {
    await flow.agent(
      "a",
      byHand(async () => ({ status: "completed", text: "hi", usage })),
      "go",
    );
    return flow.agent("b", byHand(first.kill), "go").catch(({ code }) => code);
  };
  const { doc, deploy } = setUp(run, { store });
  void deploy(run, {}, first.store).run(null);
  await until(() => first.died);
  expect(await doc.recover()).toMatchObject({ output: "abandoned", usage });
});

test("the agents of one run share a trace, under their steps' names", async () => {
  const exporter = new InMemorySpanExporter();
  const tracer = new BasicTracerProvider({ spanProcessors: [new SimpleSpanProcessor(exporter)] }).getTracer("test");
  const { bot } = scripted(() => "fine");
  const run = (flow) => Promise.all(["legal", "style"].map((name) => flow.agent(name, bot, "check")));
  await setUp(run, { name: "review", middleware: [telemetry({ tracer })] }).doc.run(null);
  const spans = exporter.getFinishedSpans();
  const [top, ...otherTops] = spans.filter((span) => !span.parentSpanContext);
  const below = spans.filter((span) => span.parentSpanContext?.spanId === top.spanContext().spanId);
  expect([top.name, top.attributes["isolane.job.id"], otherTops]).toEqual(["invoke_workflow review", "job", []]);
  expect(below.map(({ name }) => name).sort()).toEqual(["invoke_agent legal", "invoke_agent style"]);
});

test("a child's middleware reaches its own agents, inside that of the job's workflow", async () => {
  const seen = [];
  const noting = (name) => ({ model: (request, next) => seen.push(name) && next(request) });
  const { bot } = scripted(() => "fine");
  const inner = workflow({ middleware: [noting("inner")], run: (_, flow) => flow.agent("a", bot, "go") });
  const run = (flow) => flow.child("child", inner, null).then(() => flow.agent("a", bot, "go"));
  await setUp(run, { middleware: [noting("outer")] }).doc.run(null);
  expect(seen).toEqual(["outer", "inner", "outer"]);
});
