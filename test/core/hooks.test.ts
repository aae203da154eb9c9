import { AgentError, agent, fallback, handoff, subagent, textOf } from "isolane";
import { memoryStore, session } from "isolane/session";
import { scriptedModel } from "isolane/testing";
import { describe, expect, test, vi } from "vitest";
import {
  act,
  calling,
  expectSendable,
  finish,
  gate,
  never,
  onFakeClock,
  pass,
  rejection,
  resultTexts,
  scripted,
  statusesOf,
} from "./kit.ts";

onFakeClock();

const about = { description: "Helps" };
const delegating = (name) => ({ calls: [{ id: name, name, input: { task: "Help" } }] });
const preparing = (prepareTurn) => ({ middleware: [{ prepareTurn }] });
const broken = () => {
  throw new Error("broken");
};

describe("prepareTurn", () => {
  test("chooses the model, instructions, tools and settings of each call, in the list's order", async () => {
    const other = scriptedModel(["from the other"]);
    const first = (turn) =>
      turn.messages.length === 1
        ? { ...turn, instructions: "one", tools: { added: act(() => "A") } }
        : { ...turn, model: other, settings: { temperature: 0 } };
    const second = (turn) => ({ ...turn, instructions: `${turn.instructions}, two` });
    const middleware = [{ prepareTurn: first }, { prepareTurn: second }];
    const { bot, model } = scripted([calling("added")], { instructions: () => "base", middleware });
    const result = await bot.run("Go");

    expect([result.text, ...resultTexts(result)]).toEqual(["from the other", "A"]);
    expect(model.requests).toMatchObject([{ instructions: "one, two", tools: [{ name: "added" }] }]);
    expect(other.requests).toMatchObject([{ instructions: "base, two", tools: [], settings: { temperature: 0 } }]);
  });

  test("hides a tool from the model, from errors and from calls", async () => {
    const secret = vi.fn();
    const hide = (turn) => ({ ...turn, tools: { ...turn.tools, secret: undefined } });
    const tools = { open: act(() => "ok"), secret: act(secret) };
    const { bot, model } = scripted([calling("secret", "other"), "ok"], { tools, ...preparing(hide) });
    const result = await bot.run("Go");

    expect(model.requests[0].tools.map(({ name }) => name)).toEqual(["open"]);
    expect(resultTexts(result)[1]).toMatch(/The tools are: open\]$/);
    expect([statusesOf(result), secret.mock.calls]).toEqual([["error", "error"], []]);
  });

  test("is asked before answered calls run, so that a tool which it has since removed does not", async () => {
    const pay = vi.fn();
    const { bot } = scripted([calling("pay"), "ok"], { tools: { pay: act(pay, { needsApproval: true }) } });
    const prepareTurn = vi.fn((turn) => ({ ...turn, tools: {} }));
    const history = (await bot.run("Go")).messages;
    const result = await bot.resume([{ callId: "c0", approved: true }], { history, ...preparing(prepareTurn) });

    expect([statusesOf(result), pay.mock.calls]).toEqual([["error"], []]);
    expect(prepareTurn.mock.calls.map(([turn]) => turn.messages.length)).toEqual([1, 3]);
  });

  test("may change its turn in place, and that reaches no later turn or run", async () => {
    const seen = [];
    function prepareTurn(turn) {
      seen.push([Object.keys(turn.tools), turn.settings.temperature]);
      turn.tools.extra = act(() => "E");
      turn.settings.temperature = 1;
      return turn;
    }
    const { bot } = scripted([calling("extra"), "ok", "ok"], preparing(prepareTurn));

    expect(resultTexts(await bot.run("Go"))).toEqual(["E"]);
    await bot.run("Again");
    expect(seen).toEqual(Array(3).fill([[], undefined]));
  });

  test.each([
    ["nothing", () => undefined, /Return the turn/],
    ["null", () => null, /prepareTurn/],
    ["no model", (turn) => ({ ...turn, model: undefined }), /"model"/],
    ["a model's name", (turn) => ({ ...turn, model: "gpt-5" }), /"model"/],
    ["no tools", ({ tools: _, ...turn }) => turn, /"tools"/],
    ["a list of tools", (turn) => ({ ...turn, tools: [act()] }), /"tools"/],
    ["an illegal name", (turn) => ({ ...turn, tools: { "two words": act() } }), /two words/],
    ["a tool with no input", (turn) => ({ ...turn, tools: { bad: { description: "d" } } }), /"bad"/],
    ["a null tool", (turn) => ({ ...turn, tools: { bad: null } }), /"bad"/],
    ["a function as a tool", (turn) => ({ ...turn, tools: { bad() {} } }), /"bad"/],
    ["a wrong setting", (turn) => ({ ...turn, settings: { temperature: "hot" } }), /temperature/],
    ["instructions that are no text", (turn) => ({ ...turn, instructions: ["a"] }), /"instructions"/],
  ])("that returns %s is a config error, and no model is asked", async (_, prepareTurn, message) => {
    const { bot, model } = scripted(["ok"], preparing(prepareTurn));
    const error = await rejection(bot.run("Go"));

    expect([error.code, error.message, model.requests]).toEqual(["config", expect.stringMatching(message), []]);
  });

  test("that hangs does not outlast a stop", async () => {
    const stream = scripted(["ok"], preparing(never)).bot.stream("Go");
    await pass();
    stream.abort();

    expect((await finish(stream.result)).status).toBe("aborted");
  });
});

describe("onEvent", () => {
  test("sees what the caller's listener sees, with the run's context", async () => {
    const [hooked, heard] = [[], []];
    const onEvent = (event, { app }) => hooked.push([event, app]);
    const tools = { a: act((_, { emit }) => emit(1)) };
    const { bot } = scripted([calling("a"), "ok"], { tools, middleware: [{ onEvent }] });
    await bot.run("Go", { app: "ann", onEvent: (event) => heard.push([event, "ann"]) });

    expect(hooked).toEqual(heard);
    expect(hooked.at(-1)[0]).toMatchObject({ type: "end", status: "completed" });
  });

  test("is not waited for", async () => {
    expect((await scripted(["ok"], { middleware: [{ onEvent: never }] }).bot.run("Go")).text).toBe("ok");
  });
});

describe.each(["a plain run", "a session"])("in %s, a hook that throws", (kind) => {
  const hooks = ["prepareTurn", "onEvent", "onUsage"];
  const cases = hooks.flatMap((hook) => ["throws", "rejects"].map((how) => [hook, how]));

  test.each(cases)("fails the run with a valid history, at each of its calls: %s %s", async (hook, how) => {
    for (let at = 0; ; at++) {
      let calls = 0;
      let last;
      function failing(value) {
        if (calls++ !== at) return value;
        last = value;
        return how === "throws" ? broken() : Promise.reject(new Error("broken"));
      }
      const tools = { a: act(() => "A"), b: act(() => "B") };
      const { bot } = scripted([calling("a", "b"), "ok"], { tools, middleware: [{ [hook]: failing }] });
      const runner = kind === "a session" ? session(bot, { store: memoryStore(), id: "s" }) : bot;
      const outcome = await finish(runner.run("Go").catch((error) => error));
      if (calls <= at) return expect(at).toBeGreaterThan(1);
      // Nobody waits for `onEvent`, so a promise from the last event rejects once the run is over.
      if (last.type === "end" && how === "rejects") continue;

      expect([at, outcome.code, outcome.message]).toEqual([at, "hook", expect.stringContaining("broken")]);
      await expectSendable(outcome.result);
      if (runner !== bot) expect(await runner.messages()).toEqual(outcome.result.messages);
    }
  });
});

describe("onUsage", () => {
  const usage = { input: 10, output: 1 };
  const priced = (id, script) => scriptedModel(script, { id, price: { input: 1e6, output: 2e6 } });
  const busy = { usage, error: new AgentError("rate-limit", "Busy") };

  function meter(more = {}) {
    const seen = [];
    return { seen, models: () => seen.map(({ model }) => model), hook: { onUsage: (it) => seen.push(it), ...more } };
  }

  test("sees steps, failed tries, fallbacks and sub-agents at every depth once, and they add up", async () => {
    const { seen, models, hook } = meter();
    const deep = agent({ model: priced("deep", [busy, { text: "ok", usage }]) });
    const childScript = [
      { ...delegating("deep"), usage },
      { text: "ok", usage },
    ];
    const child = agent({ model: priced("child", childScript), tools: { deep: subagent(deep, about) } });
    const spare = priced("spare", [
      { ...delegating("child"), usage },
      { text: "ok", usage },
    ]);
    const model = fallback(priced("first", [busy]), spare);
    const result = await finish(
      agent({ model, tools: { child: subagent(child, about) }, middleware: [hook] }).run("Go"),
    );

    expect(models()).toEqual(["first", "spare", "child", "deep", "deep", "child", "spare"]);
    expect(seen.map((each) => each.usage)).toEqual(Array(7).fill({ ...usage, cost: 12 }));
    expect(result.usage).toEqual({ input: 70, output: 7, cost: 84 });
  });

  test.each([
    ["is the child's too", {}, true],
    ["reaches into sub-agents", { reach: "subagents" }, false],
  ])("sees a child's request once if the middleware %s", async (_, more, shared) => {
    const { models, hook } = meter(more);
    const child = agent({ model: priced("child", ["ok"]), middleware: shared ? [hook] : [] });
    const tools = { child: subagent(child, about) };
    await agent({ model: priced("top", [delegating("child"), "ok"]), tools, middleware: [hook] }).run("Go");

    expect(models()).toEqual(["top", "child", "top"]);
  });

  test("goes on through a handoff", async () => {
    const { models, hook } = meter();
    const tools = { over: handoff(agent({ model: priced("next", ["ok"]) }), about) };
    await agent({ model: priced("top", [calling("over")]), tools, middleware: [hook] }).run("Go");

    expect(models()).toEqual(["top", "next"]);
  });

  test("sees a reply that a stop cut off, and one that a model hook threw away", async () => {
    const { seen, hook } = meter({ model: (request, next) => next(request).then(() => next(request)) });
    const script = [
      { text: "first", usage },
      { text: "half", usage, stall: true },
    ];
    const stream = scripted(script, { middleware: [hook] }).bot.stream("Go");
    await pass();
    stream.abort();

    expect([(await finish(stream.result)).usage, seen.length]).toEqual([{ input: 20, output: 2 }, 2]);
  });

  test("is not called for a request that reported none", async () => {
    const { seen, hook } = meter();
    await agent({ model: { id: "m", generate: async () => ({ content: "Hi" }) }, middleware: [hook] }).run("Go");

    expect(seen).toEqual([]);
  });

  test("is waited for, and by throwing keeps the reply's tools from starting", async () => {
    const [charged, execute] = [gate(), vi.fn()];
    const middleware = [{ onUsage: () => charged.promise }];
    const failed = rejection(scripted([calling("a")], { tools: { a: act(execute) }, middleware }).bot.run("Go"));
    await pass(1000);
    charged.fail(new Error("out of credit"));
    const error = await finish(failed);

    expect([error.code, statusesOf(error.result), execute.mock.calls]).toEqual(["hook", ["interrupted"], []]);
  });

  test("that throws for a child's request fails the top run", async () => {
    const child = agent({ model: priced("child", ["ok"]) });
    const middleware = [{ onUsage: ({ model }) => model === "child" && broken() }];
    const { bot, model } = scripted([delegating("child"), "ok"], {
      tools: { child: subagent(child, about) },
      middleware,
    });

    expect([(await finish(rejection(bot.run("Go")))).code, model.requests.length]).toEqual(["hook", 1]);
  });

  test("sees the summary of compact(), whose real reply is what a model hook gets", async () => {
    const replies = [];
    const model = async (request, next) => replies[replies.push(await next(request)) - 1];
    const { seen, hook } = meter({ model });
    const { bot } = scripted((_, at) => ({ text: `reply ${at}`, usage }), { middleware: [hook] });
    const chat = session(bot, { store: memoryStore(), id: "s" });
    for (const text of ["a", "b"]) await chat.run(text);

    expect(await chat.compact()).toBe(true);
    expect(seen.map((each) => each.usage)).toEqual([usage, usage, usage]);
    expect([textOf(replies[2]), replies[2].usage]).toEqual(["reply 2", usage]);
  });

  test("sees a summary that a run makes on its way, and the run counts it", async () => {
    const { seen, hook } = meter();
    const overflow = new AgentError("context-overflow", "Too long");
    const { bot } = scripted((_, at) => (at === 2 ? overflow : { text: "ok", usage }), { middleware: [hook] });
    const chat = session(bot, { store: memoryStore(), id: "s" });
    for (const text of ["a", "b"]) await chat.run(text);
    seen.length = 0;

    expect([(await finish(chat.run("c"))).usage.input, seen.length]).toEqual([20, 2]);
  });
});
