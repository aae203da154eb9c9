import { getEventListeners } from "node:events";
import { AgentError, runTools } from "isolane";
import { openaiChat } from "isolane/openai";
import { expect, test, vi } from "vitest";
import {
  act,
  calling,
  expectSendable,
  finish,
  gate,
  never,
  onFakeClock,
  pass,
  resultsOf,
  resultTexts,
  scripted,
  statusesOf,
} from "./kit.ts";

onFakeClock();

const hangingSchema = { "~standard": { validate: never, jsonSchema: { input: () => ({ type: "object" }) } } };
const after = async (value, next) => (await next(value)) && never();

test.each([
  ["a tool", 80, { tools: { a: act(never) } }],
  ["a listener", 80, { onEvent: never }],
  ["a tool and a listener", 80, { tools: { a: act(never) }, onEvent: never, middleware: [{ run: after }] }],
  ["a run middleware, before next", 80, { middleware: [{ run: never }] }],
  ["a run middleware, after next", 80, { middleware: [{ run: after }] }],
  ["a tool middleware, after next", 80, { middleware: [{ tool: after }] }],
  ["a tool middleware, before next", 0, { middleware: [{ tool: never }] }],
  ["a model middleware, before next", 0, { middleware: [{ model: never }] }],
  ["a model middleware, after next", 0, { middleware: [{ model: after }] }],
  ["a model", 0, { model: { id: "stuck", generate: never } }],
  ["a fetch", 0, { model: openaiChat("m", { apiKey: "key", fetch: never }) }],
  ["an apiKey function", 0, { model: openaiChat("m", { apiKey: never, fetch: never }) }],
  ["a model function", 0, { model: never }],
  ["an instructions function", 0, { instructions: never }],
  ["needsApproval", 0, { needsApproval: never }],
  ["an input schema", 0, { tools: { a: act(never, { input: hangingSchema }) } }],
  ["an output schema", 0, { output: hangingSchema }],
])("with %s hanging, a run settles %i ms after a stop", async (_, ms, options) => {
  const stop = new AbortController();
  const { bot } = scripted([calling("a"), "{}"], { tools: { a: act(() => "A") } });
  const settled = vi.fn();
  const run = bot.run("go", { ...options, abortGraceMs: 80, signal: stop.signal }).finally(settled);
  await pass(1000);
  expect(settled).not.toHaveBeenCalled();
  const stoppedAt = Date.now();
  stop.abort();
  const result = await finish(run);
  expect(Date.now() - stoppedAt).toBe(ms);
  // Where only the listener hung, the work itself was done.
  expect(result.status).toBe(Object.keys(options).join() === "onEvent" ? "completed" : "aborted");
  expect(getEventListeners(stop.signal, "abort")).toEqual([]);
  await expectSendable(result);
});

test("a signal that has already fired starts nothing, keeps the input, and gets the run's own grace", async () => {
  const { bot, model } = scripted(["ok"]);
  const began = Date.now();
  const result = await finish(bot.run("go", { signal: AbortSignal.abort(), onEvent: never, abortGraceMs: 5 }));
  expect([result.status, result.messages.length, model.requests.length, Date.now() - began]).toEqual([
    "aborted",
    1,
    0,
    5,
  ]);
});

test("a stop also ends a run that has a wrong option and a hanging listener", async () => {
  const run = scripted([]).bot.run("go", { signal: AbortSignal.abort(), onEvent: never, maxSteps: 0 });
  expect(await finish(run.catch(({ code }) => code))).toBe("config");
});

test("a stop keeps finished results, abandons running calls and starts no queued one", async () => {
  const [late, queued] = [gate(), vi.fn()];
  let signal;
  const stuck = act((_, ctx) => {
    signal = ctx.signal;
    return late.promise;
  });
  const { bot, model } = scripted([calling("done", "stuck", "queued")], {
    concurrency: 1,
    tools: { done: act(() => "A"), stuck, queued: act(queued) },
  });
  const stream = bot.stream("go");
  await pass();
  stream.abort("enough");
  expect(signal.reason).toBe("enough");
  const result = await finish(stream.result);
  late.fail(new Error("too late"));
  await pass();

  expect(statusesOf(result)).toEqual(["ok", "abandoned", "interrupted"]);
  expect(resultTexts(result)).toEqual([
    "A",
    expect.stringContaining("may have taken effect"),
    "[interrupted: this tool call never ran]",
  ]);
  expect(resultsOf(result).map(({ durationMs }) => durationMs)).toEqual([0, 500, undefined]);
  expect([queued.mock.calls.length, model.requests.length]).toEqual([0, 1]);
  await expectSendable(result);
});

test("a tool that returns within the grace keeps its result, and no approval is left waiting", async () => {
  const slow = gate();
  const tools = { gated: act(never, { needsApproval: true }), slow: act(() => slow.promise) };
  const stream = scripted([calling("gated", "slow")], { tools }).bot.stream("go");
  await pass();
  stream.abort();
  await pass(499);
  slow.open("made it");
  const result = await stream.result;
  expect([result.status, result.pending, statusesOf(result)]).toEqual(["aborted", [], ["interrupted", "ok"]]);
});

test("a half-streamed call is not a call", async () => {
  const stream = scripted([{ text: "Let me see", ...calling("a"), stall: true }], {
    tools: { a: act(never) },
  }).bot.stream("go");
  await pass();
  stream.abort();
  expect((await stream.result).messages.slice(1)).toMatchObject([
    { finish: "aborted", content: [{ text: "Let me see" }] },
  ]);
});

test("an approval check that ends after the stop starts no tool", async () => {
  const [check, execute, stop] = [gate(), vi.fn(), new AbortController()];
  const results = runTools(
    [{ id: "1", name: "a", input: {} }],
    { a: act(execute) },
    { signal: stop.signal, needsApproval: () => check.promise },
  );
  await pass();
  stop.abort();
  check.open(false);
  await pass();
  expect(await results).toMatchObject([{ status: "interrupted" }]);
  expect(execute).not.toHaveBeenCalled();
});

test("1,000 runs that succeed, fail and retry leave nothing on a shared signal", async () => {
  const { signal } = new AbortController();
  const scripts = [
    [calling("a"), "ok"],
    [new Error("down")],
    [new AgentError("network", "blip"), "ok"],
    [calling("stuck"), "ok"],
  ];
  const options = { tools: { a: act(() => "A"), stuck: act(never) }, toolTimeoutMs: 50, budget: { ms: 1e6 } };
  const runs = Array.from({ length: 1000 }, (_, at) => scripted(scripts[at % 4], options).bot.run("go", { signal }));
  expect(getEventListeners(signal, "abort")).toHaveLength(1);
  const ended = Promise.allSettled(runs);
  await pass(1000);
  expect((await ended).filter(({ value }) => value?.status === "completed")).toHaveLength(750);
  expect(getEventListeners(signal, "abort")).toEqual([]);
});
