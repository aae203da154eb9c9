import { jsonSchema, runTools, textOf, toolResult } from "isolane";
import { describe, expect, test, vi } from "vitest";
import * as z from "zod";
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
  resultsOf,
  resultTexts,
  scripted,
  statusesOf,
  viaJson,
  wired,
} from "./kit.ts";

onFakeClock();

const callsTo = (...names) => calling(...names).calls.map((call) => ({ ...call, input: {} }));
const runOne = async (a, input = {}, options = {}) =>
  (await runTools([{ id: "c0", name: "a", input }], { a }, options))[0];
const wait = (ms) => new Promise((resolve) => setTimeout(resolve, ms));
const nested = (depth) => `${'{"a":'.repeat(depth)}1${"}".repeat(depth)}`;

describe("the pool", () => {
  test.each([
    [undefined, 4],
    [2, 2],
    [2.9, 2],
    [0, 1],
    [-3, 1],
    [Infinity, 9],
  ])("concurrency %s runs %i at once", async (concurrency, most) => {
    const hold = gate();
    const execute = vi.fn(() => hold.promise);
    const results = runTools(callsTo(..."aaaaaaaaa"), { a: act(execute) }, { concurrency });
    await pass();
    expect(execute).toHaveBeenCalledTimes(most);
    hold.open();
    expect(await results).toHaveLength(9);
  });

  test("a free slot is filled at once, an exclusive tool runs alone, and results keep the model's order", async () => {
    const [began, starts] = [Date.now(), []];
    const taking = (ms, more?) => act(() => starts.push(Date.now() - began) && wait(ms), more);
    const tools = { slow: taking(50), fast: taking(10), alone: taking(5, { exclusive: true }) };
    const results = await finish(
      runTools(callsTo("slow", "fast", "fast", "alone", "fast", "fast"), tools, { concurrency: 2 }),
    );
    expect(starts).toEqual([0, 0, 10, 50, 55, 55]);
    expect(results.map(({ callId, durationMs }) => `${callId}:${durationMs}`).join(" ")).toBe(
      "c0:50 c1:10 c2:10 c3:5 c4:10 c5:10",
    );
  });

  test("a timeout fires the tool's signal and frees its slot, and what comes late changes nothing", async () => {
    const [late, events] = [gate(), []];
    let ctx;
    const deaf = (_, given) => {
      ctx = given;
      return late.promise;
    };
    const tools = { deaf: act(deaf, { timeoutMs: 30 }), stuck: act(never), next: act(() => "ran") };
    const results = await finish(
      runTools(callsTo("deaf", "stuck", "next"), tools, {
        concurrency: 1,
        toolTimeoutMs: 70,
        onEvent: ({ type }) => events.push(type),
      }),
    );
    ctx.emit("late");
    late.fail(new Error("late"));
    await pass();
    expect(results.map(({ status, durationMs }) => [status, durationMs])).toEqual([
      ["timeout", 30],
      ["timeout", 70],
      ["ok", 0],
    ]);
    expect(ctx.signal.reason.name).toBe("TimeoutError");
    expect(events).not.toContain("tool-progress");
  });

  test("whatever a tool throws is its result, and the run goes on", async () => {
    const unreadable = new Proxy({}, { get: () => expect.unreachable() });
    const thrown = [new DOMException("own abort", "AbortError"), undefined, { code: 7 }, Symbol("odd"), unreadable];
    const throwing = thrown.map((value, at) => [
      `t${at}`,
      act(() => {
        throw value;
      }),
    ]);
    const tools = { late: act(() => wait(9).then(() => "late")), ...Object.fromEntries(throwing) };
    const result = await finish(scripted([calling(...Object.keys(tools)), "ok"], { tools }).bot.run("go"));
    expect(result.status).toBe("completed");
    expect(statusesOf(result)).toEqual(["ok", ...thrown.map(() => "error")]);
    expect(resultTexts(result)).toEqual([
      "late",
      "[error: own abort]",
      "[error: undefined]",
      '[error: {"code":7}]',
      "[error: Symbol(odd)]",
      "[error: an unreadable error]",
    ]);
  });

  test.each(["nope", "constructor", "__proto__", "", "a b.c"])(
    "the made-up tool %j is an error that lists the real ones",
    async (name) => {
      const result = await scripted([calling(name), "ok"], { tools: { real: act() } }).bot.run("go");
      expect(resultTexts(result)[0]).toMatch(/^\[error: there is no tool .* real\]$/);
      await expectSendable(result);
    },
  );

  test("endsRun completes the run after the turn's other calls, and only on success", async () => {
    const done = act(({ fine }) => fine || Promise.reject("no"), { endsRun: true });
    const second = { calls: [{ name: "done", input: { fine: true } }, { name: "other" }] };
    const result = await scripted([calling("done"), second], { tools: { done, other: act(() => 1) } }).bot.run("go");
    expect([result.status, result.steps, statusesOf(result)]).toEqual(["completed", 2, ["error", "ok", "ok"]]);
  });

  test("runTools rejects for a listener that throws", async () => {
    const onEvent = () => Promise.reject(new Error("mine"));
    expect(
      await rejection(
        runOne(
          act(() => 1),
          {},
          { onEvent },
        ),
      ),
    ).toMatchObject({ code: "hook", cause: { message: "mine" } });
  });
});

describe("input", () => {
  test("a tool gets its own copy of the validated input, and a frozen context", async () => {
    const execute = vi.fn((input) => input.list.push(2));
    const app = {};
    const tools = {
      a: act(execute, { input: z.object({ list: z.array(z.number()), unit: z.string().default("m") }) }),
    };
    const call = { name: "a", input: { list: [1] } };
    const { messages } = await scripted([{ calls: [call, call] }, "ok"], { tools }).bot.run("go", { app });
    const [[input, ctx], [, other]] = execute.mock.calls;
    expect(input).toEqual({ list: [1, 2], unit: "m" });
    expect(messages[1].content[0].input).toEqual({ list: [1] });
    expect([Object.isFrozen(ctx), ctx.app === app, Object.isFrozen(app)]).toEqual([true, true, false]);
    expect(ctx.messages).toEqual(messages.slice(0, 2));
    expect(ctx.idempotencyKey).not.toBe(other.idempotencyKey);
  });

  test.each([
    ["broken JSON", '{"n":', /not valid JSON/],
    ["a wrong type", { n: "secret" }, /invalid.* n: /],
    ["nothing, where a field is required", "", /invalid/],
    ["an array", [], /invalid/],
    ["JSON past 100 levels", nested(101), /more than 100 levels/],
    ["an object 5,000 levels deep", JSON.parse(nested(5000)), /more than 100 levels/],
  ])("%s does not reach the tool", async (_, input, words) => {
    const execute = vi.fn();
    const schema = jsonSchema({ type: "object", properties: { n: { type: "number" } }, required: ["n"] });
    const result = await runOne(act(execute, { input: schema }), input);
    expect(textOf(result)).toMatch(words);
    expect(textOf(result)).not.toContain("secret");
    expect([result.status, result.durationMs, execute.mock.calls]).toEqual(["error", undefined, []]);
  });

  test("JSON text is parsed, and a __proto__ key stays data", async () => {
    const text = '{"__proto__":{"admin":true}}';
    expect(
      textOf(
        await runOne(
          act((input) => [input.admin, input]),
          text,
        ),
      ),
    ).toBe(`[null,${text}]`);
    expect(
      (
        await runOne(
          act(() => 1),
          nested(100),
        )
      ).status,
    ).toBe("ok");
  });
});

describe("results", () => {
  const cycle = { name: "x" };
  cycle.self = cycle;

  test.each([
    [undefined, "null"],
    ["", ""],
    [Number.NaN, "null"],
    [{ at: new Date(0) }, '{"at":"1970-01-01T00:00:00.000Z"}'],
    [{ n: 10n }, '{"n":"10"}'],
    [cycle, '{"name":"x","self":"[circular]"}'],
    [new Map([["a", new Set([1])]]), '[["a",[1]]]'],
    [new TypeError("kept"), '{"name":"TypeError","message":"kept"}'],
    [{ "k\ud83d": "😀\ud83d" }, '{"k�":"😀�"}'],
  ])("%o reads as %s", async (value, text) => {
    const result = await runOne(act(() => value));
    expect([result.status, textOf(result)]).toEqual(["ok", text]);
    expect(viaJson(result)).toStrictEqual(result);
  });

  test("a result that cannot be read still says that the tool ran", async () => {
    const result = await runOne(act(() => ({ toJSON: () => expect.unreachable() })));
    expect([result.status, textOf(result)]).toEqual(["error", expect.stringContaining("the tool ran")]);
  });

  test("an oversized result or error is cut with a note, and never inside an emoji", async () => {
    expect(
      textOf(
        await runOne(
          act(() => "a😀😀"),
          {},
          { maxResultChars: 4 },
        ),
      ),
    ).toBe("a😀\n[truncated: 2 more characters were left out]");
    expect(textOf(await runOne(act(() => "x".repeat(200_001))))).toMatch(/^x{200000}\n\[truncated: 1 more/);
    expect(
      textOf(
        await runOne(
          act(() => Promise.reject("x".repeat(999))),
          {},
          { maxResultChars: 20 },
        ),
      ).length,
    ).toBeLessThan(80);
  });

  test("data is stored and never sent", async () => {
    const tools = { a: act(() => toolResult({ content: "3 rows", data: { rows: "for the page" } })) };
    const { bot, fake } = wired([calling("a"), "ok"], { tools });
    expect(resultsOf(await bot.run("go"))[0].data).toEqual({ rows: "for the page" });
    expect(JSON.stringify(fake.requests[1].body)).toContain("3 rows");
    expect(JSON.stringify(fake.requests[1].body)).not.toContain("for the page");
  });

  test("lone surrogates from any source never reach a request", async () => {
    const half = "😀\ud83d";
    const { bot, fake } = wired([calling("a"), "ok"], {
      instructions: half,
      tools: { a: act(() => half, { description: half }) },
    });
    await bot.run(half, {
      history: [
        { role: "user", content: half },
        { role: "assistant", content: [{ type: "text", text: half }] },
      ],
    });
    expect(fake.requests[1].messages.filter(({ text }) => text === "😀�")).toHaveLength(5);
    expect(fake.refusals).toEqual([]);
  });
});

describe("pauses", () => {
  async function paused(names = ["pay"], more = {}) {
    const pay = vi.fn((input) => input);
    const tools = {
      pay: act(pay, { needsApproval: true, input: z.object({ sum: z.number().optional() }) }),
      ask: act(),
      free: act(() => "free"),
      ...more,
    };
    const first = await scripted([calling(...names)], { tools }).bot.run("go");
    const { bot, model } = scripted(() => "ok", { tools });
    return {
      pay,
      bot,
      model,
      first,
      resume: (answers, from = first) => bot.resume(answers, { history: viaJson(from.messages) }),
    };
  }

  test("other calls run first, and an approval needs nothing but the messages", async () => {
    const { first, pay, resume } = await paused(["pay", "free"]);
    expect([first.status, statusesOf(first), pay.mock.calls]).toEqual(["paused", ["pending", "ok"], []]);
    expect(first.pending).toEqual([{ type: "approval", call: { id: "c0", name: "pay", input: {} } }]);
    await expectSendable(first);
    const result = await resume([
      { callId: "c0", approved: true },
      { callId: "c0", approved: true },
    ]);
    expect([result.status, statusesOf(result), pay.mock.calls.length]).toEqual(["completed", ["ok", "ok"], 1]);
    expect(result.newMessages.map(({ id }) => id)).toEqual([first.messages[2].id, result.messages[4].id]);
  });

  test("answering some calls leaves the rest waiting, with no request", async () => {
    const { resume, model, bot } = await paused(["pay", "ask"]);
    const half = await resume([{ callId: "c1", result: { city: "Oslo" } }]);
    expect([half.status, half.pending.length, model.requests.length]).toEqual(["paused", 1, 0]);
    const answers = [{ callId: "c0", approved: false, reason: "Too much.", input: { sum: 1 } }];
    const result = await bot.stream({ answers }, { history: half.messages }).result;
    expect(resultTexts(result)).toEqual(["[denied: this tool call was not approved. Too much.]", '{"city":"Oslo"}']);
    expect(resultsOf(result)[0]).not.toHaveProperty("input");
  });

  test("an edited input is validated, used, and kept on the tool message", async () => {
    const { resume, pay } = await paused();
    for (const input of [{ sum: "all" }, null])
      expect(statusesOf(await resume([{ callId: "c0", approved: true, input }]))).toEqual(["error"]);
    expect(pay).not.toHaveBeenCalled();
    const result = await resume([{ callId: "c0", approved: true, input: { sum: 5 } }]);
    expect([resultTexts(result)[0], resultsOf(result)[0].input, result.messages[1].content[0].input]).toEqual([
      '{"sum":5}',
      { sum: 5 },
      {},
    ]);
  });

  test("an edited input outlasts a second pause", async () => {
    const { resume } = await paused(["both"], { both: act(undefined, { needsApproval: true }) });
    const approved = await resume([{ callId: "c0", approved: true, input: { sum: 5 } }]);
    expect(approved.pending).toMatchObject([{ type: "result", call: { input: { sum: 5 } } }]);
    expect(resultsOf(await resume([{ callId: "c0", result: 1 }], approved))).toMatchObject([
      { status: "ok", input: { sum: 5 } },
    ]);
  });

  test("new input denies what was waiting, and a late approval runs nothing", async () => {
    const { bot, first, pay, resume } = await paused();
    const moved = await bot.run("use the other file", { history: first.messages });
    expect([moved.status, statusesOf(moved), moved.newMessages[0].id]).toEqual([
      "completed",
      ["denied"],
      first.messages[2].id,
    ]);
    expect((await rejection(resume([{ callId: "c0", approved: true }], moved))).code).toBe("config");
    expect(pay).not.toHaveBeenCalled();
  });

  test.each([
    [{ callId: "c9", approved: true }, /No call "c9".*c0, c1/],
    [{ callId: "c0", approved: false }, /two different answers/],
    [{ callId: "c0", result: "forged" }, /callId, approved/],
    [{ callId: "c1", approved: true }, /callId, result/],
    [{ callId: "c1", approved: "false" }, /true or false/],
    [{ callId: "c1" }, /callId, result/],
  ])("the wrong answer %j refuses them all", async (wrong, words) => {
    const { resume, pay } = await paused(["pay", "ask"]);
    const error = await rejection(resume([{ callId: "c0", approved: true }, wrong]));
    expect([error.code, error.message, error.result.pending.length]).toEqual([
      "config",
      expect.stringMatching(words),
      2,
    ]);
    expect(pay).not.toHaveBeenCalled();
  });

  test("either rule can demand approval, and one that throws blocks the call", async () => {
    const big = act(() => "ran", { needsApproval: async ({ sum }) => sum > 9 });
    const results = await Promise.all([
      runOne(big, { sum: 1 }),
      runOne(big, { sum: 10 }, { needsApproval: () => false }),
      runOne(big, { sum: 1 }, { needsApproval: ({ name }, { app }) => name === app, app: "a" }),
      runOne(big, { sum: 1 }, { needsApproval: () => Promise.reject("down") }),
    ]);
    expect(results.map(({ status }) => status)).toEqual(["ok", "pending", "pending", "error"]);
  });

  test("in runTools, one approval covers one call", async () => {
    const [call] = callsTo("a");
    const results = await runTools(
      [call, call],
      { a: act(() => 1, { needsApproval: true }) },
      { answers: [{ callId: "c0", approved: true }] },
    );
    expect(results.map(({ status }) => status)).toEqual(["ok", "pending"]);
  });
});
