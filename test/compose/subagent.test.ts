import { AgentError, agent, runTools, subagent, textOf } from "isolane";
import { memoryStore, session } from "isolane/session";
import { skills } from "isolane/skills";
import { scriptedModel } from "isolane/testing";
import { describe, expect, test, vi } from "vitest";
import * as z from "zod";
import {
  about,
  act,
  calling,
  collect,
  delegating,
  echoing,
  expectSendable,
  finish,
  gate,
  never,
  onFakeClock,
  onWire,
  pass,
  protocols,
  rejection,
  resultsOf,
  resultTexts,
  scripted,
  statusesOf,
  viaJson,
} from "./kit.ts";

onFakeClock();
const over = (child, options = {}, more = {}) =>
  echoing(delegating("child"), { tools: { child: subagent(child, { ...about, ...more }) }, ...options });

describe("a call", () => {
  test("has its own history and events, also beside its twin and for another user", async () => {
    const model = scriptedModel(({ messages, context }) => `${context.app}:${messages.map(textOf)}`);
    const { bot } = echoing(delegating("child", "child"), { tools: { child: subagent(agent({ model }), about) } });
    const runs = ["ann", "bob"].map((app) => bot.stream("Secret", { app }));
    for (const [at, user] of ["ann", "bob"].entries()) {
      const progress = (await collect(runs[at])).filter(({ type }) => type === "tool-progress");
      const said = progress.filter(({ data }) => data.type === "text").map(({ callId, data }) => [callId, data.text]);
      expect(said.map(([id]) => id)).toEqual(["c0", "c0", "c1", "c1"]);
      expect(said.map(([, text]) => text).join("")).toBe(`${user}:task 0${user}:task 1`);
      expect((await runs[at].result).text).toBe(`${user}:task 0+${user}:task 1`);
    }
  });

  test("takes typed input as JSON and gives validated output", async () => {
    const child = scripted(['{"n":"x"}', '{"n":4}'], { output: z.object({ n: z.number() }) });
    const input = z.object({ city: z.string(), days: z.number().default(2) });
    const calls = [{ city: "Oslo" }, { city: 1 }].map((input) => ({ name: "child", input }));
    const result = await echoing({ calls }, { tools: { child: subagent(child.bot, { ...about, input }) } }).bot.run(
      "Go",
    );
    expect(child.model.requests[0].messages.map(textOf)).toEqual(['{"city":"Oslo","days":2}']);
    expect(statusesOf(result)).toEqual(["ok", "error"]);
    expect(resultTexts(result)[0]).toBe('{"n":4}');
  });

  test("with no task starts no child", async () => {
    const child = scripted([]);
    const result = await echoing(calling("child"), { tools: { child: subagent(child.bot, about) } }).bot.run("Go");
    expect(result.text).toContain("task: expected a string");
    expect(child.model.requests).toEqual([]);
  });

  test("gives the result of the tool that ended a silent child", async () => {
    const child = scripted([calling("submit")], { tools: { submit: act(() => "filed", { endsRun: true }) } });
    expect((await over(child.bot).bot.run("Go")).text).toBe("filed");
  });

  test("past the depth limit is an error that the model can act on", async () => {
    const self = echoing(delegating("self"), { tools: { self: subagent(() => self.bot, { ...about, maxDepth: 2 }) } });
    expect((await self.bot.run("Go")).text).toContain("only 2 levels deep");
    expect(self.model.requests).toHaveLength(6);
  });

  test("wrong arguments are named at once", () => {
    expect(() => subagent({} as any, about)).toThrow("must be an agent");
    expect(() => subagent(scripted([]).bot, { ...about, maxDepth: 0 })).toThrow("maxDepth");
    expect(() => subagent(scripted([]).bot, { ...about, timeout: 1 } as any)).toThrow('Unknown key "timeout"');
  });
});

describe("a child that does not complete", () => {
  const opening = { text: "Let me check", ...calling("look") };
  const tools = { look: act(() => "seen") };

  test.each([
    ["steps limit", [opening], { maxSteps: 1 }],
    ["length limit", [opening, { finish: "length" }], {}],
    ["refused", [opening, { finish: "refusal" }], {}],
    ["time limit", [opening, { stall: true }], { budget: { ms: 50 } }],
    ["failed (provider)", [opening, new AgentError("provider", "Boom")], {}],
  ])("gives an error with the reason and its work: %s", async (reason, script, options) => {
    const result = await finish(over(scripted(script, { tools, ...options }).bot).bot.run("Go"));
    expect(result.status).toBe("completed");
    expect(statusesOf(result)).toEqual(["error"]);
    for (const words of [reason, "Let me check", "called look: ok"]) expect(result.text).toContain(words);
  });

  test("keeps a provider's words private when they are cut short", async () => {
    const child = scripted([new AgentError("quota", `Account 42 ${"x".repeat(200)}`)]).bot;
    const result = await finish(over(child).bot.run("Go", { maxResultChars: 100 }));
    const secret = resultsOf(result)[0].content.filter((part) => part.text.includes("Account 42"));
    expect(secret).toMatchObject([{ private: true, text: expect.stringContaining("[truncated") }]);
  });

  test.each(protocols)("keeps a provider's words in a private part, which %s accepts", async (protocol) => {
    const child = scripted([new AgentError("quota", "Account 42 is empty")]).bot;
    const { fake, model } = onWire(protocol, [{ calls: [{ name: "child", input: { task: "t" } }] }, "Sorry"]);
    const result = await finish(agent({ model, tools: { child: subagent(child, about) } }).run("Go"));
    const { content } = resultsOf(viaJson(result))[0];
    expect(content.map((part) => [part.text.includes("42"), part.private])).toEqual([
      [false, undefined],
      [true, true],
    ]);
    expect(fake.refusals).toEqual([]);
    expect(fake.requests[1].messages.at(-1).text).toContain("Account 42");
  });

  test("fails the top run for a mistake in the program, but not runTools", async () => {
    const child = scripted(() => new AgentError("config", "No key")).bot;
    const error = await rejection(over(over(child).bot).bot.run("Go"));
    expect(error).toMatchObject({ code: "config", message: "No key" });
    await expectSendable(error.result);
    const [alone] = await runTools(delegating("child").calls, { child: subagent(child, about) });
    expect(alone.status).toBe("error");
  });
});

describe("a pause inside", () => {
  /** Everything is made anew each time, as after a restart. */
  function world(pay, turn = calling("look", "pay"), look = () => "seen") {
    const leaf = echoing(turn, { tools: { look: act(look), pay: act(pay, { needsApproval: true }), ask: act() } });
    const middle = echoing(delegating("leaf"), { tools: { leaf: subagent(leaf.bot, about) } });
    return over(middle.bot).bot;
  }
  const approve = ({ call }) => ({ callId: call.id, approved: true });

  test("reaches the top from two levels down, and goes on from there after JSON", async () => {
    const [pay, look] = [vi.fn(() => "paid"), vi.fn(() => "seen")];
    const run = world(pay, undefined, look).stream("Go");
    const progress = (await collect(run)).filter(({ type }) => type === "tool-progress");
    expect(JSON.stringify(progress)).not.toContain('"state"');
    const paused = await run.result;
    expect(paused.pending).toEqual([
      { type: "approval", call: { id: "c0/c0/c1", name: "pay", input: {} }, via: ["child", "leaf"] },
    ]);
    expect(pay).not.toHaveBeenCalled();
    await expectSendable(paused);
    const done = await world(pay, undefined, look).resume(paused.pending.map(approve), {
      history: viaJson(paused.messages),
    });
    expect(done).toMatchObject({ status: "completed", text: "seen+paid" });
    expect([pay.mock.calls.length, look.mock.calls.length]).toEqual([1, 1]);
    expect(resultsOf(done)[0].state).toBeUndefined();
  });

  test("takes its answers one at a time: an edit, a denial and a result", async () => {
    const pay = vi.fn(({ sum }) => `paid ${sum}`);
    const bot = world(pay, calling("pay", "pay", "ask"));
    let result = await bot.run("Go");
    for (const answer of [
      { approved: true, input: { sum: 5 } },
      { approved: false, reason: "Twice." },
      { result: "blue" },
    ]) {
      expect(result.status).toBe("paused");
      result = await bot.resume([{ callId: result.pending[0].call.id, ...answer }], {
        history: viaJson(result.messages),
      });
    }
    expect(result.text).toMatch(/^paid 5\+\[denied.*Twice\.\]\+blue$/);
    expect(pay).toHaveBeenCalledOnce();
  });

  test("of twins is answered for each apart", async () => {
    const pay = vi.fn(() => "paid");
    const child = echoing(calling("pay"), { tools: { pay: act(pay, { needsApproval: true }) } }).bot;
    const { bot } = echoing(delegating("child", "child"), { tools: { child: subagent(child, about) } });
    const first = await bot.run("Go");
    const second = await bot.resume([approve(first.pending[1])], { history: first.messages });
    expect(statusesOf(second)).toEqual(["pending", "ok"]);
    expect(second.pending).toEqual([first.pending[0]]);
    expect(pay).toHaveBeenCalledOnce();
  });

  test("is not covered by the approval of the sub-agent's own call", async () => {
    const child = echoing(calling("pay"), { tools: { pay: act(() => "paid", { needsApproval: true }) } }).bot;
    const { bot } = over(child, {}, { needsApproval: true });
    let result = await bot.run("Go");
    for (const name of ["child", "pay"]) {
      expect(result.pending.map(({ call }) => call.name)).toEqual([name]);
      result = await bot.resume(result.pending.map(approve), { history: result.messages });
    }
    expect(result.text).toBe("paid");
  });

  test("is closed by new input, and a late approval runs nothing", async () => {
    const pay = vi.fn();
    const paused = await world(pay).run("Go");
    const next = await scripted(["Fine"]).bot.run("Never mind", { history: paused.messages });
    expect(statusesOf(next)).toEqual(["denied"]);
    expect((await rejection(world(pay).resume(paused.pending.map(approve), { history: next.messages }))).code).toBe(
      "config",
    );
    expect(pay).not.toHaveBeenCalled();
  });

  test("survives a session's restart, and `always` covers that path alone", async () => {
    const pay = vi.fn((_, ctx) => `paid in ${ctx.session.id}`);
    const place = { store: memoryStore(), id: "s" };
    await session(world(pay), place).run("Go");
    const [waiting] = await session(world(pay), place).pending();
    const done = await session(world(pay), place).resume([{ ...approve(waiting), always: true }]);
    expect(done.text).toBe("seen+paid in s");
    expect(pay).toHaveBeenCalledOnce();
    expect((await session(world(pay), place).run("Again")).status).toBe("completed");
    const direct = echoing(calling("pay"), { tools: { pay: act(pay, { needsApproval: true }) } }).bot;
    expect((await session(direct, place).run("Now you")).status).toBe("paused");
    expect(pay).toHaveBeenCalledTimes(2);
  });
});

test("a child starts no tool once another run has taken its session over", async () => {
  const { read, append } = memoryStore();
  const open = (bot) => session(bot, { store: { read, append, delete: async () => {} }, id: "s", pollMs: 1e9 });
  const [asked, answer, pay] = [gate(), gate(), vi.fn()];
  const child = scripted(
    () => {
      asked.open();
      return answer.promise;
    },
    { tools: { pay: act(pay) } },
  );
  const older = rejection(open(over(child.bot).bot).run("Go"));
  await asked.promise;
  expect(statusesOf(await open(scripted(["Mine"]).bot).run("Take over"))).toEqual(["abandoned"]);
  answer.open(calling("pay"));
  expect((await finish(older)).code).toBe("conflict");
  expect(pay).not.toHaveBeenCalled();
});

describe("a stop", () => {
  test.each([
    ["a tool", calling("hang"), {}],
    ["a model", { stall: true }, {}],
    ["a middleware", {}, { middleware: [{ run: never }] }],
  ])("ends every level within the grace while %s hangs two levels down", async (_, turn, options) => {
    const leaf = echoing(turn, { tools: { hang: act(never) }, abortGraceMs: 60_000, ...options });
    const middle = over(leaf.bot);
    const top = over(middle.bot, { abortGraceMs: 100 });
    const run = top.bot.stream("Go");
    await pass();
    const requests = () => [leaf, middle, top].map(({ model }) => model.requests.length);
    const before = requests();
    let result;
    run.result.then((value) => (result = value));
    run.abort();
    await pass(100);
    expect(result.status).toBe("aborted");
    expect(statusesOf(result)).toEqual(["abandoned"]);
    expect(vi.getTimerCount()).toBe(0);
    expect(requests()).toEqual(before);
    await expectSendable(result);
  });

  test("by the call's timeout ends the child and spares the parent", async () => {
    const child = scripted([{ stall: true }]);
    const result = await finish(over(child.bot, {}, { timeoutMs: 50 }).bot.run("Go"));
    expect([result.status, ...statusesOf(result)]).toEqual(["completed", "timeout"]);
    expect(child.model.requests[0].signal.aborted).toBe(true);
  });
});

describe("a budget", () => {
  const usage = { input: 60, output: 40 };
  const price = { input: 1e4, output: 1e4 };
  const endless = (price?) => scripted(() => ({ ...calling("t"), usage }), { tools: { t: act(() => "") } }, { price });
  const twins = (child, budget?) =>
    echoing(delegating("child", "child"), { tools: { child: subagent(child, about) }, budget }, usage, price);

  test("sees the usage of every level, once", async () => {
    const leaf = scripted(() => ({ text: "ok", usage }), {}, { price }).bot;
    expect((await twins(twins(leaf).bot).bot.run("Go")).usage).toEqual({ input: 600, output: 400, cost: 10 });
  });

  test.each([{ tokens: 600 }, { cost: 6 }])("of %o is shared by children that run side by side", async (budget) => {
    const child = endless(price);
    const result = await twins(child.bot, budget).bot.run("Go");
    expect(result).toMatchObject({ status: "limit", limit: Object.keys(budget)[0], steps: 1 });
    expect(statusesOf(result)).toEqual(["error", "error"]);
    // Five calls fill it, and the twin may have one in flight.
    expect([5, 6]).toContain(child.model.requests.length);
    expect(result.usage.cost).toBe(child.model.requests.length + 1);
  });

  test("of the child's own ends only the child", async () => {
    const result = await twins(endless().bot.with({ budget: { tokens: 200 } })).bot.run("Go");
    expect(result).toMatchObject({ status: "completed", usage: { input: 360, output: 240 } });
    expect(result.usage.cost).toBeUndefined();
  });

  test("of time ends a child in the middle of a request", async () => {
    const result = await finish(twins(scripted(() => ({ stall: true })).bot, { ms: 50 }).bot.run("Go"));
    expect(result).toMatchObject({ status: "limit", limit: "time" });
    expect(statusesOf(result)).toEqual(["abandoned", "abandoned"]);
  });

  test("of cost refuses a child's model that has no price", async () => {
    const child = endless();
    expect((await rejection(twins(child.bot, { cost: 5 }).bot.run("Go"))).code).toBe("config");
    expect(child.model.requests).toEqual([]);
  });
});

test("the parent is told that an approved call did not go ahead, if the child fails before it", async () => {
  const execute = vi.fn();
  const down = { run: (messages, next) => (messages.length > 1 ? Promise.reject(new Error("down")) : next(messages)) };
  const child = echoing(calling("pay"), { tools: { pay: act(execute, { needsApproval: true }) }, middleware: [down] });
  const { bot } = echoing(delegating("child"), { tools: { child: subagent(child.bot, about) } });
  const { pending, messages } = await bot.run("Go");
  const result = await bot.resume([{ callId: pending[0].call.id, approved: true }], { history: messages });
  expect(result.text).toContain("(called pay: did not go ahead)");
  expect([statusesOf(result), execute.mock.calls]).toEqual([["error"], []]);
});

describe("under runTools", () => {
  const calls = [{ id: "c", name: "child", input: { task: "Pay" } }];

  async function paused(more = {}) {
    const [charge, pay] = [vi.fn(), vi.fn()];
    const inner = { charge: act(charge), pay: act(pay, { needsApproval: true }) };
    const tools = { child: subagent(echoing(calling("charge", "pay"), { tools: inner }).bot, { ...about, ...more }) };
    const answers = more.needsApproval ? [{ callId: "c", approved: true }] : [];
    const results = viaJson(await runTools(calls, tools, { answers }));
    return { tools, results, counts: () => [charge.mock.calls.length, pay.mock.calls.length] };
  }

  test.each([{}, { needsApproval: true }])("a child goes on from its pause, given the results (%j)", async (more) => {
    const { tools, results, counts } = await paused(more);
    const done = await runTools(calls, tools, { results, answers: [{ callId: "c/c1", approved: true }] });

    expect([done[0].status, counts()]).toEqual(["ok", [1, 1]]);
    expect([await runTools(calls, tools, { results: done }), counts()]).toEqual([done, [1, 1]]);
  });

  test.each([
    ["the inner call, without the results", "c/c1", false],
    ["the outer call, without the results", "c", false],
    ["the outer call, with the results", "c", true],
  ])("an answer to %s is refused, and nothing runs again", async (_, callId, withResults) => {
    const { tools, results, counts } = await paused();
    const options = { answers: [{ callId, approved: true }], ...(withResults && { results }) };

    expect([(await rejection(runTools(calls, tools, options))).code, counts()]).toEqual(["config", [1, 0]]);
  });
});

describe("a child of an agent's shape", () => {
  const usage = { input: 10, output: 1 };

  test("may be written by hand, and its usage is counted", async () => {
    const run = async (task) => ({ status: "completed", text: `did ${task}`, usage });
    const result = await over({ run }).bot.run("Go");

    expect([result.text, result.usage.input]).toEqual(["did task 0", 10]);
  });

  test("may be a guard around an agent, which is honoured, pauses, and counts once", async () => {
    const { bot } = echoing(calling("pay"), { tools: { pay: act(() => "paid", { needsApproval: true }) } }, usage);
    const guard = vi.fn((input, options) => bot.run(input, { ...options }));
    const chat = session(over({ ...bot, run: guard }).bot, { store: memoryStore(), id: "s" });
    const first = await chat.run("Go");
    const second = await chat.resume([{ callId: "c0/c0", approved: true }]);

    expect([guard.mock.calls.length, first.usage.input, second.usage.input, second.text]).toEqual([1, 10, 10, "paid"]);
  });
});

test("an agent or a middleware among the tools is told where it goes", () => {
  const model = scriptedModel(() => "Hi");
  const bot = agent({ model });
  expect(() => agent({ model, tools: { bot } })).toThrow(/subagent\(\)/);
  const middleware = skills(["---\nname: tidy\ndescription: Tidies\n---\nTidy up."]);
  expect(() => agent({ model, tools: middleware })).toThrow(/go in middleware/);
  expect(() => agent({ model, tools: { middleware } })).toThrow(/go in middleware/);
});

test("a misspelt option of subagent lists its own options", () => {
  const bot = agent({ model: scriptedModel(() => "Hi") });
  expect(() => subagent(bot, { description: "d", needApproval: true })).toThrow(
    /subagent\(\).*needsApproval.*maxDepth/,
  );
});

test("a stop leaves no timer behind when a sub-agent's timeout falls within the grace", async () => {
  const hang = act(never);
  const child = agent({ model: scriptedModel([{ calls: [{ name: "hang" }] }]), tools: { hang } });
  const helper = subagent(child, { description: "Helps", timeoutMs: 100 });
  const model = scriptedModel([{ calls: [{ name: "helper", input: { task: "Wait" } }] }]);
  const stream = agent({ model, tools: { helper } }).stream("Hi");
  const timersLeft = stream.result.then(() => vi.getTimerCount());

  await vi.advanceTimersByTimeAsync(50);
  stream.abort();
  await vi.advanceTimersByTimeAsync(500);

  expect(await timersLeft).toBe(0);
});
