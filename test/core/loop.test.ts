import { AgentError, agent, textOf } from "isolane";
import { scriptedModel } from "isolane/testing";
import { describe, expect, test, vi } from "vitest";
import {
  act,
  calling,
  collect,
  expectSendable,
  finish,
  gate,
  onFakeClock,
  pass,
  rejection,
  resultTexts,
  scripted,
  statusesOf,
  viaJson,
  wired,
} from "./kit.ts";

onFakeClock();

describe("a run", () => {
  test("asks, runs tools and asks again, telling each thing in order", async () => {
    const usage = { input: 3, output: 2 };
    const { bot } = scripted(
      [
        { reasoning: "hm", ...calling("a"), usage },
        { text: "all done", usage },
      ],
      {
        tools: { a: act((_, { emit }) => emit({ at: 1 }) ?? "A") },
      },
    );
    const heard = [];
    const stream = bot.stream("go", {
      history: [{ role: "user", content: "before" }],
      onEvent: (event) => heard.push(event),
    });
    const events = await collect(stream);
    const result = await stream.result;

    expect(events.map(({ type }) => type).join(" ")).toBe(
      "message step reasoning tool-input message tool-start tool-progress message step text text message end",
    );
    expect(heard).toEqual(events);
    expect(viaJson(events)).toStrictEqual(events);
    expect(result).toMatchObject({
      status: "completed",
      text: "all done",
      steps: 2,
      usage: { input: 6, output: 4 },
      pending: [],
    });
    expect(result.newMessages).toEqual(result.messages.slice(1));
    expect(events.flatMap(({ message }) => message ?? [])).toEqual(result.newMessages);
    expect(events[1].messageId).toBe(result.newMessages[1].id);
  });

  test("completes on an empty reply, with no text from an earlier run", async () => {
    const { bot } = scripted(["first", ""]);
    const result = await bot.run("b", { history: (await bot.run("a")).messages });
    expect(result).toMatchObject({ status: "completed", text: "" });
    await expectSendable(result);
  });

  test("gives reused and missing call ids fresh ones, the same in events and messages", async () => {
    const turn = { calls: ["x", "x", ""].map((id) => ({ id, name: "a" })) };
    const stream = scripted([turn, turn, "ok"], { tools: { a: act(() => "A") } }).bot.stream("go");
    const events = await collect(stream);
    const started = events.filter(({ type }) => type === "tool-start").map(({ callId }) => callId);
    expect(new Set(started).size).toBe(6);
    expect(started[0]).toBe("x");
    for (const event of events) if (event.type === "tool-input") expect(started).toContain(event.callId);
    await expectSendable(await stream.result);
  });

  test("reports a refusal, and runs none of its calls", async () => {
    const execute = vi.fn();
    const result = await scripted([{ ...calling("a"), finish: "refusal" }], { tools: { a: act(execute) } }).bot.run(
      "go",
    );
    expect([result.status, ...statusesOf(result)]).toEqual(["refused", "interrupted"]);
    expect(execute).not.toHaveBeenCalled();
  });

  test("keeps a reply that hit the output limit, and runs none of its calls", async () => {
    const execute = vi.fn();
    const { bot } = wired([{ text: "The total is", ...calling("a"), finish: "length" }], {
      tools: { a: act(execute) },
    });
    const result = await bot.run("go");
    expect(result).toMatchObject({ status: "limit", limit: "length", text: "The total is" });
    expect(execute).not.toHaveBeenCalled();
    await expectSendable(result);
  });

  test.each([
    ["length", "limit"],
    ["tool-calls", "completed"],
  ])("runs no tool on half its arguments, with the finish %s", async (reason, status) => {
    const execute = vi.fn();
    const calls = [{ name: "a", arguments: '{"path":"a","text":"hel' }];
    const result = await wired([{ calls, finish: reason }, "ok"], { tools: { a: act(execute) } }).bot.run("go");
    expect(result.status).toBe(status);
    expect(resultTexts(result)).toEqual(reason === "length" ? [] : [expect.stringContaining("not valid JSON")]);
    expect(execute).not.toHaveBeenCalled();
    await expectSendable(result);
  });
});

describe("options", () => {
  test("tools, settings and headers merge by key, and the first agent stays as it was", async () => {
    const { bot, model } = scripted(() => "ok", {
      instructions: "base",
      tools: { a: act(), b: act() },
      settings: { temperature: 1, topP: 1 },
      headers: { one: "1", two: "2" },
    });
    await bot
      .with({ tools: { c: act() }, headers: { two: "II" } })
      .run("go", { instructions: "own", tools: { a: undefined }, settings: { topP: 0.5 } });
    await bot.run("go");
    const seen = model.requests.map(({ instructions, tools, settings, headers }) => [
      instructions,
      tools.map(({ name }) => name).join(),
      settings,
      headers,
    ]);
    expect(seen).toEqual([
      ["own", "b,c", { temperature: 1, topP: 0.5 }, { one: "1", two: "II" }],
      ["base", "a,b", { temperature: 1, topP: 1 }, { one: "1", two: "2" }],
    ]);
  });

  test("functions for model and instructions are asked once a run", async () => {
    const inner = scriptedModel([calling("a"), "ok", "again"]);
    const [model, instructions] = [vi.fn(() => inner), vi.fn(async ({ app }) => `for ${app}`)];
    const bot = agent({ model, instructions, tools: { a: act(() => "A") } });
    await bot.run("go", { app: "Ann" });
    await bot.run("go", { app: "Bo" });
    expect(inner.requests.map((request) => request.instructions)).toEqual(["for Ann", "for Ann", "for Bo"]);
    expect([model.mock.calls.length, instructions.mock.calls.length]).toEqual([2, 2]);
  });

  test.each(["required", { name: "a" }])(
    "the forced choice %j is released once it is met, also across a pause",
    async (toolChoice) => {
      const { bot, model } = scripted([calling("a"), "ok", "next"], { tools: { a: act() }, settings: { toolChoice } });
      const paused = await bot.run("go");
      const done = await bot.resume([{ callId: "c0", result: 1 }], { history: paused.messages });
      await bot.run("more", { history: done.messages });
      expect(model.requests.map(({ settings }) => settings.toolChoice)).toEqual([toolChoice, undefined, toolChoice]);
    },
  );
});

describe("limits", () => {
  const tools = { a: act(() => "A") };
  const busy = () => ({ ...calling("a"), usage: { input: 600_000, output: 400_000 } });

  test("the step limit is 20, and the last turn's calls are answered", async () => {
    const result = await scripted(busy, { tools }).bot.run("go");
    expect(result).toMatchObject({ status: "limit", limit: "steps", steps: 20 });
    expect(statusesOf(result)).toEqual(Array(20).fill("ok"));
  });

  test("an answer on the last allowed step completes", async () => {
    expect((await scripted(["ok"], { maxSteps: 1, budget: { tokens: 1 } }).bot.run("go")).status).toBe("completed");
  });

  test("answerAtLimit asks once more with tools off, and runs no call of that reply", async () => {
    const { bot, model } = scripted([busy(), { text: "so far", ...calling("a") }], {
      tools,
      maxSteps: 1,
      answerAtLimit: true,
    });
    const result = await bot.run("go");
    expect(result).toMatchObject({ status: "limit", limit: "steps", text: "so far" });
    expect(model.requests[1].settings.toolChoice).toBe("none");
    expect(statusesOf(result)).toEqual(["ok", "interrupted"]);
  });

  test.each([
    [{ tokens: 2_000_000 }, "tokens", 2],
    [{ cost: 3 }, "cost", 3],
  ])("the budget %j ends the run between steps", async (budget, limit, steps) => {
    const stream = scripted(busy, { tools, budget }, { price: { input: 1, output: 2 } }).bot.stream("go");
    expect((await collect(stream)).at(-1)).toMatchObject({ type: "end", status: "limit", limit });
    expect(await stream.result).toMatchObject({ status: "limit", limit, steps });
  });

  test("a time budget cuts into a reply and keeps its text", async () => {
    const began = Date.now();
    const result = await finish(scripted([{ text: "so far", stall: true }], { budget: { ms: 70 } }).bot.run("go"));
    expect(result).toMatchObject({ status: "limit", limit: "time", text: "so far" });
    expect(Date.now() - began).toBe(70);
  });

  test("a cost budget needs a price, and stops on a reply that reports no usage", async () => {
    const { bot, model } = scripted(busy, { tools, budget: { cost: 9 } });
    expect(await rejection(bot.run("go"))).toMatchObject({ code: "config", message: expect.stringContaining("price") });
    expect(model.requests).toEqual([]);
    const generate = async () => ({ content: [{ type: "tool-call", name: "a" }] });
    const result = await bot.run("go", { model: { id: "quiet", price: { input: 1, output: 1 }, generate } });
    expect(result).toMatchObject({ limit: "cost", steps: 1 });
  });

  test("a price gives a cost, with cached tokens at their own rate, and no price gives none", async () => {
    const turn = { text: "ok", usage: { input: 3e6, cachedInput: 2e6, output: 1e6 } };
    const priced = await scripted([turn], {}, { price: { input: 2, cachedInput: 0.5, output: 10 } }).bot.run("go");
    expect([priced.usage.cost, priced.messages[1].usage.cost]).toEqual([13, 13]);
    expect((await scripted([turn]).bot.run("go")).usage).not.toHaveProperty("cost");
  });
});

describe("failed requests", () => {
  test("a retry waits for Retry-After, and repeats the request but not the tool", async () => {
    const send = vi.fn(() => "sent");
    const limited = { error: { status: 429, headers: { "retry-after": "7" } } };
    const { bot, fake } = wired([calling("send"), limited, "ok"], { tools: { send: act(send) } });
    const run = bot.run("go");
    await pass(6999);
    expect(fake.requests).toHaveLength(2);
    await pass(1);
    expect(await run).toMatchObject({ status: "completed", steps: 2 });
    expect(fake.requests[2].body).toEqual(fake.requests[1].body);
    expect(fake.requests[2].messages.at(-1).text).toBe("sent");
    expect(send).toHaveBeenCalledOnce();
  });

  test("waits double, withdrawn text is not kept, and failed tries count towards usage", async () => {
    const usage = { input: 1, output: 1 };
    const cut = { text: "lost", usage, error: new AgentError("network", "cut") };
    const stream = scripted([cut, cut, { text: "kept", usage }]).bot.stream("go");
    const [first, second] = (await finish(collect(stream)))
      .filter(({ type }) => type === "retry")
      .map(({ delayMs }) => delayMs);
    expect(first >= 375 && first <= 500 && second >= 750 && second <= 1000).toBe(true);
    expect(await stream.result).toMatchObject({ text: "kept", usage: { input: 3, output: 3 } });
  });

  test("a stop ends the wait between tries", async () => {
    const { bot, fake } = wired([{ error: { status: 503 } }]);
    const stream = bot.stream("go");
    await pass(100);
    stream.abort();
    expect((await stream.result).status).toBe("aborted");
    expect(fake.requests).toHaveLength(1);
  });

  test("an error that cannot pass is not retried, and carries the work so far out of sight", async () => {
    const { bot, fake } = wired([calling("a"), { error: { status: 401 } }], { tools: { a: act(() => "private") } });
    const error = await rejection(bot.run("go"));
    expect(error).toMatchObject({ code: "auth", retryable: false, httpStatus: 401 });
    expect(fake.requests).toHaveLength(2);
    expect(resultTexts(error.result)).toEqual(["private"]);
    expect(JSON.stringify(error)).not.toContain("private");
    await expectSendable(error.result);
  });

  test("a stream that is cut every time fails, with its text kept once and marked", async () => {
    const { bot, fake } = wired(() => ({ text: "The total is", cutAfter: 99 }));
    const error = await finish(rejection(bot.run("go")));
    expect([error.code, fake.requests.length, error.result.text]).toEqual(["network", 3, "The total is"]);
    expect(error.result.messages.at(-1).finish).toBe("error");
    await expectSendable(error.result);
  });

  test("silence times out and cancels the fetch, while a slow stream finishes", async () => {
    const { bot, fake } = wired([{ text: ["a", "b"], stallAfter: 2 }], { idleTimeoutMs: 100, retries: 0 });
    expect((await finish(rejection(bot.run("go")))).code).toBe("timeout");
    expect([fake.requests[0].signal.aborted, fake.open]).toEqual([true, 0]);
    const slow = scriptedModel(["a b c d e"], { delayMs: 99 });
    expect((await finish(bot.run("go", { model: slow }))).text).toBe("a b c d e");
  });

  test("one error object thrown in two runs carries each run's own messages", async () => {
    const shared = new AgentError("quota", "empty");
    const { bot } = scripted(() => shared);
    const errors = await Promise.all(["one", "two"].map((input) => rejection(bot.run(input))));
    expect(errors.map(({ result }) => textOf(result.messages[0]))).toEqual(["one", "two"]);
    expect(shared.result).toBeUndefined();
  });

  test("instanceof holds across two copies of the package", async () => {
    vi.resetModules();
    const other = await import("isolane");
    class Own extends AgentError {}
    expect(other.AgentError).not.toBe(AgentError);
    expect(new other.AgentError("auth", "x") instanceof AgentError).toBe(true);
    expect([new Error("x"), null, "x"].some((value) => value instanceof AgentError)).toBe(false);
    expect([new Own("auth", "x") instanceof Own, new AgentError("auth", "x") instanceof Own]).toEqual([true, false]);
    const { bot } = scripted([new other.AgentError("network", "x"), calling("a"), "ok"], {
      tools: { a: act(() => other.toolResult({ content: "rich" })) },
    });
    expect(resultTexts(await finish(bot.run("go")))).toEqual(["rich"]);
  });
});

describe("streams and listeners", () => {
  test("a stream starts unread, and its failure is no unhandled rejection", async () => {
    const { bot, model } = scripted([new Error("down")]);
    bot.stream("go");
    await pass();
    expect(model.requests).toHaveLength(1);
  });

  test("a failure is thrown from the loop, after the end event", async () => {
    const events = [];
    const read = async () => {
      for await (const event of scripted([new Error("down")]).bot.stream("go")) events.push(event);
    };
    expect((await rejection(read())).code).toBe("provider");
    expect(events.at(-1)).toMatchObject({ type: "end", status: "failed", error: { code: "provider" } });
  });

  test("leaving the loop aborts the run and keeps its text", async () => {
    const { bot, fake } = wired([{ text: ["so far", "more"], stallAfter: 2 }]);
    const stream = bot.stream("go");
    for await (const event of stream) if (event.type === "text") break;
    expect(await stream.result).toMatchObject({ status: "aborted", text: "so far" });
    expect(fake.open).toBe(0);
  });

  test("an async listener gets one event at a time, and all before the run resolves", async () => {
    const log = [];
    const hold = gate();
    const onEvent = async ({ type }) => {
      log.push(type);
      await hold.promise;
      log.push("/");
    };
    const run = scripted(["ok"])
      .bot.run("go", { onEvent })
      .then(() => log.push("resolved"));
    await pass();
    expect(log).toEqual(["message"]);
    hold.open();
    await run;
    expect(log.join(" ")).toBe("message / step / text / message / end / resolved");
  });

  describe.each(["throws", "rejects"])("a listener that %s", (how) => {
    test.each(["message", "step", "text", "tool-input", "tool-start", "tool-progress", "end"])(
      "on %s fails the run as its cause",
      async (type) => {
        const cause = new Error("mine");
        const listen = (event) => {
          if (event.type === type) throw cause;
        };
        const { bot } = scripted([{ text: "hi", ...calling("a") }, "ok"], {
          tools: { a: act((_, { emit }) => emit(1)) },
        });
        const error = await rejection(
          bot.run("go", { onEvent: how === "throws" ? listen : async (event) => listen(event) }),
        );
        expect([error.code, error.cause]).toEqual(["hook", cause]);
        expect(statusesOf(error.result)).not.toContain("error");
        await expectSendable(error.result);
      },
    );
  });
});

test.each([{ input: 10 }, { input: "10", output: "5" }, { input: 10, output: 5, cost: null }, { inputTokens: 1 }])(
  "the usage %j counts as unknown, and so ends a cost budget",
  async (usage) => {
    const generate = async () => ({ content: [{ type: "tool-call", id: "", name: "none", input: {} }], usage });
    const result = await agent({
      model: { id: "m", generate, price: { input: 1, output: 1 } },
      budget: { cost: 1 },
    }).run("Go");
    expect([result.limit, result.steps, result.usage]).toEqual(["cost", 1, { input: 0, output: 0 }]);
  },
);

test("a finish that is not one of ours is named, and is no status", async () => {
  const model = { id: "m", generate: async () => ({ content: "Hi", finish: "max_tokens" }) };
  await expect(agent({ model }).run("Go")).rejects.toMatchObject({
    code: "config",
    message: expect.stringContaining("length"),
  });
});

test("an answer that was not streamed gets a text event, also after streamed reasoning", async () => {
  async function generate(_, emit) {
    emit({ type: "reasoning", text: "Hm" });
    return { content: "Hi" };
  }
  const texts = [];
  await agent({ model: { id: "m", generate } }).run("Go", {
    onEvent: (event) => event.type === "text" && texts.push(event.text),
  });
  expect(texts).toEqual(["Hi"]);
});
