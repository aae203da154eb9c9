import { AgentError, agent, runTools, subagent, textOf } from "isolane";
import { pause, scopeOf } from "isolane/extension";
import { memoryStore, session } from "isolane/session";
import { scriptedModel } from "isolane/testing";
import { describe, expect, test, vi } from "vitest";
import { approving, crashSite, using } from "../session/support.ts";
import { act, calling, gate, never, rejection, resultTexts, scripted, statusesOf, viaJson } from "./kit.ts";

const usage = { input: 10, output: 1 };
const resumable = { resumable: true, idempotent: true };
const question = (id) => ({ type: "approval", call: { id, name: "confirm", input: {} } });

test("a context that no run made has no scope, and the error says what to use", () => {
  expect(() => scopeOf({ runId: "mine" })).toThrow(/runTools/);
});

test("state is shared by a run's hooks and tools, and by no other run, parallel or child", async () => {
  const key = {};
  const count = (ctx) => ++scopeOf(ctx).state(key, () => ({ value: 0 })).value;
  const counts = [];
  const counter = act((_, ctx) => counts.push(count(ctx)));
  const middleware = [{ run: (messages, next, ctx) => count(ctx) && next(messages) }];
  const child = subagent(using({ counter }), { description: "Helps" });
  const bot = using({ counter, child }, { middleware, concurrency: 1 });
  await Promise.all([bot.run("a"), bot.run("b")]);

  expect(counts).toEqual([2, 2, 1, 1]);
});

test("a child's parent is the context of the call that runs it, and the top run has none", async () => {
  const look = act((_, ctx) => scopeOf(ctx).parent?.callId ?? "none");
  const outer = act(async (_, ctx) => resultTexts(await scopeOf(ctx).runChild(using({ look }), "Look"))[0]);

  expect(resultTexts(await using({ look, outer }).run("Go"))).toEqual(["none", "outer"]);
});

describe("defer", () => {
  const deferring = (...cleanups) => ({
    run(messages, next, ctx) {
      for (const cleanup of cleanups) scopeOf(ctx).defer(cleanup);
      return next(messages);
    },
  });

  test.each([
    ["completed", "ok"],
    ["paused", calling("ask")],
    ["failed", new AgentError("auth", "No")],
    ["limit", { text: "cut", finish: "length" }],
    ["aborted", calling("halt")],
  ])("cleans up once, the latest first, before a run that is %s settles", async (status, turn) => {
    const [seen, controller] = [[], new AbortController()];
    const slow = (end) => new Promise(setImmediate).then(() => seen.push(`first ${end.status}`));
    const middleware = [deferring(slow, (end) => seen.push(`second ${end.status}`))];
    const { bot } = scripted([turn], { middleware, tools: { ask: act(), halt: act(() => controller.abort()) } });
    await bot.run("Go", { signal: controller.signal }).catch(() => {});

    expect(seen).toEqual([`second ${status}`, `first ${status}`]);
  });

  test("that throws fails the run, and the other clean-ups still happen", async () => {
    const other = vi.fn();
    const middleware = [deferring(other, () => Promise.reject(new Error("stuck")))];
    const error = await rejection(scripted(["ok"], { middleware }).bot.run("Go"));

    expect([error.code, error.result.text, other.mock.calls.length]).toEqual(["hook", "ok", 1]);
  });

  test("that hangs holds a stopped run only for the grace", async () => {
    const stream = scripted(["ok"], {
      middleware: [deferring(() => stream.abort() ?? never())],
      abortGraceMs: 1,
    }).bot.stream("Go");

    expect((await stream.result).text).toBe("ok");
  });

  test("still cleans up when it is called after the run, and in runTools", async () => {
    const [early, late] = [vi.fn(), gate()];
    let scope;
    const a = act((_, ctx) => {
      scope = scopeOf(ctx);
      scope.defer(early);
    });
    await runTools([{ id: "1", name: "a", input: {} }], { a });
    scope.defer(late.open);

    expect(early).toHaveBeenCalledOnce();
    expect(await late.promise).toMatchObject({ status: "completed" });
  });
});

describe("callModel", () => {
  const asking = (model) =>
    act(async (_, ctx) => textOf(await scopeOf(ctx).callModel({ model, messages: [{ role: "user", content: "Hi" }] })));

  test("retries, counts towards the usage and the budget, and passes no model hook", async () => {
    const error = new AgentError("rate-limit", "Busy", { retryAfterMs: 0 });
    const judge = scriptedModel([
      { usage, error },
      { text: "fair", usage },
    ]);
    const hook = vi.fn((request, next) => next(request));
    const result = await using({ a: asking(judge) }, { middleware: [{ model: hook }], budget: { tokens: 30 } }).run(
      "Go",
    );

    expect([result.limit, result.usage.input, ...resultTexts(result)]).toEqual(["tokens", 30, "fair"]);
    expect(hook).toHaveBeenCalledOnce();
  });

  test("ends with its tool's timeout, and what it had used is counted", async () => {
    const judge = scriptedModel([{ text: "so", usage, stall: true }]);
    const result = await using({ a: asking(judge) }, { toolTimeoutMs: 1 }).run("Go");

    expect([statusesOf(result), judge.requests[0].signal.aborted, result.usage.input]).toEqual([["timeout"], true, 30]);
  });

  test("in a clean-up is counted in the result", async () => {
    const judge = asking(scriptedModel([{ text: "A title", usage }]));
    const run = (messages, next, ctx) => {
      scopeOf(ctx).defer(() => judge.execute({}, ctx));
      return next(messages);
    };

    expect((await scripted([{ text: "ok", usage }], { middleware: [{ run }] }).bot.run("Go")).usage.input).toBe(20);
  });

  test("that nobody waits for ends with the run, and what it had used is counted", async () => {
    const [judge, onUsage] = [scriptedModel([{ text: "so", usage, stall: true }]), vi.fn()];
    const a = act(
      (input, ctx) =>
        void asking(judge)
          .execute(input, ctx)
          .catch(() => {}),
    );
    const result = await using({ a }, { middleware: [{ onUsage }] }).run("Go");

    expect([judge.requests[0].signal.aborted, result.usage.input, onUsage.mock.calls.length]).toEqual([true, 30, 3]);
  });
});

/** Both give `run` and `resume`, each time from stored JSON. */
const runners = {
  "a plain run"(bot) {
    let history;
    const keep = (result) => {
      history = viaJson(result.messages);
      return result;
    };
    return {
      run: (input) => bot.run(input).then(keep),
      resume: (answers) => bot.resume(answers, { history }).then(keep),
    };
  },
  "a session": (bot) => session(bot, { store: memoryStore(), id: "s" }),
};

describe.each(Object.entries(runners))("in %s", (_, open) => {
  function payer(paid, name) {
    return using({ pay: act(() => paid.push(name), { needsApproval: true }) });
  }

  test("a tool that pauses gets back its state and its answers, as often as it pauses", async () => {
    const seen = [];
    const wizard = act((_, ctx) => {
      const { resumed } = scopeOf(ctx);
      seen.push(resumed);
      const step = (resumed?.state.step ?? 0) + 1;
      return step < 3 ? pause({ state: { step }, pending: [question(`q${step}`)] }) : "finished";
    }, resumable);
    const runner = open(using({ wizard }));

    expect((await runner.run("Go")).pending).toMatchObject([{ call: { id: "wizard/q1" }, via: ["wizard"] }]);
    await runner.resume([{ callId: "wizard/q1", approved: true }]);
    const result = await runner.resume([{ callId: "wizard/q2", approved: false, reason: "No" }]);
    expect(resultTexts(result)).toEqual(["finished"]);
    expect(seen).toEqual([
      undefined,
      { state: { step: 1 }, answers: [{ callId: "q1", approved: true }] },
      { state: { step: 2 }, answers: [{ callId: "q2", approved: false, reason: "No" }] },
    ]);
  });

  test.each([
    [0, 1, 2],
    [2, 0, 1],
  ])("children that pause side by side go on one at a time (%i, %i, %i), and finished ones rest", async (...order) => {
    const paid = [];
    const children = [0, 1, 2].map((name) => payer(paid, name));
    const team = act(async (_, ctx) => {
      const results = await Promise.all(children.map((child) => scopeOf(ctx).runChild(child, "Pay")));
      return results.some(({ status }) => status === "paused") ? pause() : results.map(({ text }) => text).join();
    }, resumable);
    const runner = open(using({ team }));
    const { pending, usage } = await runner.run("Go");
    let [result, spent] = [undefined, usage.input];
    for (const at of order) {
      result = await runner.resume(approving([pending[at]]));
      spent += result.usage.input;
    }

    expect([paid, resultTexts(result), spent]).toEqual([order, ["done,done,done"], 80]);
  });

  test("a tool's own answers hold none that was given to its child", async () => {
    const [paid, own] = [[], []];
    const outer = act(async (_, ctx) => {
      const scope = scopeOf(ctx);
      own.push(...(scope.resumed?.answers ?? []));
      await scope.runChild(payer(paid, "child"), "Pay");
      return own.length > 0 ? "finished" : pause({ pending: [question("publish")] });
    }, resumable);
    const runner = open(using({ outer }));
    await runner.run("Go");

    expect((await runner.resume([{ callId: "outer/pay", approved: true }])).status).toBe("paused");
    await runner.resume([{ callId: "outer/publish", approved: false }]);
    expect([paid, own]).toEqual([["child"], [{ callId: "publish", approved: false }]]);
  });

  test("a later child goes on from its pause although an earlier one was refused before it began", async () => {
    const [paid, charge] = [[], vi.fn()];
    const second = using({ charge: act(charge), pay: act(() => paid.push(1), { needsApproval: true }) });
    const team = act(async (_, ctx) => {
      await scopeOf(ctx)
        .runChild(second, [])
        .catch(() => {});
      const { status } = await scopeOf(ctx).runChild(second, "Pay");
      return status === "paused" ? pause() : status;
    }, resumable);
    const runner = open(using({ team }));
    const result = await runner.resume(approving((await runner.run("Go")).pending));

    expect([resultTexts(result), paid, charge.mock.calls.length]).toEqual([["completed"], [1], 1]);
  });

  test.each([
    ["is not resumable", {}, () => pause({ pending: [question("q")] }), /resumable: true/],
    ["waits for nothing", resumable, () => pause(), /nothing to wait for/],
    ["uses an id twice", resumable, () => pause({ pending: [question("q"), question("q")] }), /same id/],
    ["leaves out a call", resumable, () => pause({ pending: [{ type: "approval" }] }), /call/],
  ])("a tool that pauses and %s gets an error that says so", async (_, more, execute, message) => {
    const result = await open(using({ a: act(execute, more) })).run("Go");

    expect([result.status, ...resultTexts(result)]).toEqual(["completed", expect.stringMatching(message)]);
  });
});

test("after a crash, a second child goes on although the first had stored nothing yet", async () => {
  const [{ store, copy, crash }, reached, charge] = [crashSite(), gate(), vi.fn()];
  let crashed = false;
  const slow = using({}, { middleware: [{ run: (messages, next) => (crashed ? next(messages) : never()) }] });
  const wait = act(() => (crashed ? "ok" : (reached.open() ?? never())), { idempotent: true, exclusive: true });
  const quick = using({ charge: act(charge), wait });
  const team = act(async (_, ctx) => {
    const results = await Promise.all(
      [slow.with({ model: scriptedModel(["done"]) }), quick].map((child) => scopeOf(ctx).runChild(child, "Go")),
    );
    return results.map(({ text }) => text).join();
  }, resumable);
  const bot = using({ team }, { abortGraceMs: 0 });
  const first = session(bot, { store, id: "s" }).stream("Go");
  await reached.promise;
  await crash();
  first.abort();
  crashed = true;

  expect(resultTexts(await session(bot, { store: copy, id: "s" }).recover())).toEqual(["done,done"]);
  expect(charge).toHaveBeenCalledOnce();
});

test("a standing approval in one named child does not cover another", async () => {
  const paid = [];
  const names = ["small", "small", "large"];
  const choose = act(async (_, ctx) => {
    const child = using({ pay: act(() => paid.push(names[0]), { needsApproval: true }) });
    const { status } = await scopeOf(ctx).runChild(child, "Pay", { name: names[0] });
    return status === "paused" ? pause() : names.shift();
  }, resumable);
  const { bot } = scripted(() => calling("choose"), { tools: { choose } });
  const chat = session(bot, { store: memoryStore(), id: "s" });
  const result = await chat.resume(approving((await chat.run("Go")).pending, { always: true }));

  expect([result.status, paid]).toEqual(["paused", ["small", "small"]]);
});

test("runChild names what it takes, when it is given no agent", async () => {
  const result = await using({ a: act((_, ctx) => scopeOf(ctx).runChild(agent, "Go")) }).run("Go");

  expect(resultTexts(result)[0]).toMatch(/runChild.*an agent/);
});
