import { textOf } from "isolane";
import { expect, test, vi } from "vitest";
import {
  act,
  calling,
  collect,
  expectSendable,
  gate,
  never,
  onFakeClock,
  pass,
  rejection,
  resultsOf,
  resultTexts,
  scripted,
  statusesOf,
} from "./kit.ts";

onFakeClock();

const tools = { a: act(() => "A") };
const using = (hooks, script = [calling("a"), "ok"], more = {}) =>
  scripted(script, { tools, middleware: [hooks], ...more });
const stalled = { text: "slow", stall: true };
const canned = {
  status: "completed",
  text: "canned",
  messages: [],
  newMessages: [],
  pending: [],
  usage: { input: 0, output: 0 },
  steps: 0,
};

test("the first in the list is outermost, and a run's own come after the agent's", async () => {
  const log = [];
  const around = (label) => (value, next) => log.push(`${label}(`) && next(value).finally(() => log.push(")"));
  const all = (n) => ({ run: around(`r${n}`), model: around(`m${n}`), tool: around(`t${n}`) });
  await using(all(1)).bot.run("go", { middleware: [all(2)] });
  expect(log.join("")).toBe("r1(r2(m1(m2())t1(t2())m1(m2())))");
});

test.each(["run", "model"])("a %s middleware that throws fails the run as its cause", async (kind) => {
  const cause = new Error("blocked");
  const error = await rejection(
    using({ [kind]: async (value, next) => (await next(value)) && Promise.reject(cause) }, ["rude"]).bot.run("go"),
  );
  expect([error.code, error.cause, error.result.text]).toEqual(["hook", cause, kind === "run" ? "rude" : ""]);
  await expectSendable(error.result);
});

test.each(["run", "model"])("a %s middleware that returns nothing is a config error", async (kind) => {
  expect((await rejection(using({ [kind]: () => {} }).bot.run("go"))).code).toBe("config");
});

test.each([
  ["run", canned],
  ["model", { content: "canned" }],
])("a %s middleware may answer by itself, and a later next() asks nothing", async (kind, answer) => {
  let later;
  const hook = (value, next) => {
    later = () => next(value);
    return answer;
  };
  const { bot, model } = using({ [kind]: hook });
  expect((await bot.run("go")).text).toBe("canned");
  expect((await rejection(later())).code).toBe("config");
  expect(model.requests).toEqual([]);
});

test.each([
  ["run", canned],
  ["model", { content: "canned" }],
])("a request that a %s middleware does not wait for is cancelled", async (kind, answer) => {
  const deadline = gate();
  const { bot, model } = using({ [kind]: (value, next) => Promise.race([next(value), deadline.promise]) }, [stalled]);
  const run = bot.run("go");
  await pass();
  deadline.open(answer);
  expect([(await run).text, model.requests[0].signal.aborted]).toEqual(["canned", true]);
});

test("what a run middleware passes on is stored, and it may call next again", async () => {
  const run = async (_, next) => {
    const draft = await next([{ role: "user", content: "[redacted]" }]);
    return next([...draft.messages, { role: "user", content: "Shorter." }]);
  };
  const stream = using({ run }, ["long", "short"]).bot.stream("secret");
  const told = (await collect(stream)).flatMap(({ message }) => message ?? []);
  expect(told.map(textOf)).toEqual(["[redacted]", "long", "Shorter.", "short"]);
  expect(await stream.result).toMatchObject({ messages: told, steps: 2 });
});

test("a run middleware cannot have two loops going at once", async () => {
  const { bot } = using({ run: (messages, next) => Promise.all([next(messages), next(messages)]) }, [stalled]);
  expect((await rejection(bot.run("go"))).message).toMatch(/must await next/);
});

test("a model middleware's changes are repaired and sent, and not stored", async () => {
  const { bot, model } = using({
    model: (request, next) => next({ ...request, messages: request.messages.filter(({ role }) => role !== "tool") }),
  });
  expect(statusesOf(await bot.run("go"))).toEqual(["ok"]);
  expect(statusesOf(model.requests[1])).toEqual(["abandoned"]);
});

test("a model middleware that asks again withdraws the first text, and both are counted", async () => {
  const usage = { input: 1, output: 1 };
  const stream = using({ model: async (request, next) => (await next(request)) && next(request) }, [
    { text: "one", usage },
    { text: "two", usage },
  ]).bot.stream("go");
  expect((await collect(stream)).map(({ type, text }) => text ?? type).join(" ")).toBe(
    "message step one retry two message end",
  );
  expect(await stream.result).toMatchObject({ text: "two", usage: { input: 2 } });
});

test("of two requests at once, the later one is streamed, and the loser is cancelled", async () => {
  const { bot, model } = using(
    { model: (request, next) => Promise.race([next(request), next(request)]) },
    async (_, at) => (at ? "fast" : stalled),
  );
  const events = await collect(bot.stream("go"));
  expect(events.flatMap(({ text }) => text ?? [])).toEqual(["fast"]);
  expect(model.requests[0].signal.aborted).toBe(true);
});

test("a stop reaches a request whose signal a middleware swapped", async () => {
  const { bot, model } = using(
    { model: (request, next) => next({ ...request, signal: new AbortController().signal }) },
    [stalled],
  );
  const stream = bot.stream("go");
  await pass();
  stream.abort();
  expect([(await stream.result).status, model.requests[0].signal.aborted]).toEqual(["aborted", true]);
});

test.each([
  ["answers by itself", () => ({ content: "cached" }), "ok", /^cached$/],
  ["throws", () => Promise.reject(new Error("blocked")), "error", /blocked/],
  ["returns nothing", () => {}, "error", /middleware's result must be an object/],
])("a tool middleware that %s gives the result, and the tool does not run", async (_, hook, status, words) => {
  const execute = vi.fn();
  const result = await using({ tool: hook }, undefined, { tools: { a: act(execute) } }).bot.run("go");
  expect([result.status, statusesOf(result), resultTexts(result)[0]]).toEqual([
    "completed",
    [status],
    expect.stringMatching(words),
  ]);
  expect(execute).not.toHaveBeenCalled();
  await expectSendable(result);
});

test("a rewritten result keeps its call, its failure, its duration and its pause", async () => {
  const rewrite = async (call, next) => (await next(call)) && { content: "[hidden]", callId: "other" };
  const result = await using({ tool: rewrite }, [calling("bad", "ask")], {
    tools: { bad: act(() => Promise.reject("x")), ask: act() },
  }).bot.run("go");
  expect(resultsOf(result)).toMatchObject([{ callId: "c0", status: "error", durationMs: 0 }, { status: "pending" }]);
  expect(result.pending).toMatchObject([{ type: "result" }]);
});

test.each([
  ["in turn runs the tool again", async (call, next) => (await next(call)) && next(call), 2],
  ["at once runs the tool once", (call, next) => Promise.race([next(call), next(call)]), 1],
])("calling next twice %s, under one idempotency key", async (_, hook, times) => {
  const keys = [];
  const a = act((_, { idempotencyKey }) => keys.push(idempotencyKey), { timeoutMs: 99 });
  expect(statusesOf(await using({ tool: hook }, undefined, { tools: { a } }).bot.run("go"))).toEqual(["ok"]);
  expect(keys).toEqual(Array(times).fill(keys[0]));
});

test("a tool that its middleware does not wait for has its signal fired", async () => {
  const [deadline, execute] = [gate(), vi.fn(never)];
  const hook = (call, next) => Promise.race([next(call), deadline.promise]);
  const run = using({ tool: hook }, undefined, { tools: { a: act(execute, { timeoutMs: 99 }) } }).bot.run("go");
  await pass();
  deadline.open({ content: "gave up" });
  expect([resultTexts(await run), execute.mock.calls[0][1].signal.aborted]).toEqual([["gave up"], true]);
});
