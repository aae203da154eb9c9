import { AgentError, agent, type Middleware, subagent, textOf } from "isolane";
import { mcp } from "isolane/mcp";
import { telemetry } from "isolane/otel";
import { memoryStore, session } from "isolane/session";
import { scriptedModel } from "isolane/testing";
import { afterEach, describe, expect, test, vi } from "vitest";
import {
  calling,
  does,
  echo,
  elsewhere,
  expectValid,
  failure,
  gate,
  idle,
  lines,
  never,
  on,
  payer,
  using,
} from "./support.ts";

afterEach(() => vi.useRealTimers());
const countTimers = () => vi.useFakeTimers({ toFake: ["setTimeout", "clearTimeout", "setInterval", "clearInterval"] });

/** A run that is inside its first tool until `release.open()`. It then calls a second one. */
async function busy(store = memoryStore() as any, options = {}) {
  const [entered, release] = [gate(), gate()];
  const second = vi.fn(() => "two");
  const model = scriptedModel(({ messages }) => {
    const last = messages.at(-1)!;
    if (textOf(last) === "work") return calling("first");
    return last.role === "tool" && last.name === "first" ? calling("second") : `re ${textOf(last)}`;
  });
  const first = does((_, { signal }) => {
    signal.addEventListener("abort", release.open);
    entered.open();
    return release.opened.then(() => "one");
  });
  const assistant = agent({ model, tools: { first, second: does(second) } });
  const chat = session(assistant, { store, id: "s", ...options });
  const running = chat.run("work");
  running.catch(() => {});
  await entered.opened;
  const other = session(assistant, { store: elsewhere(store), id: "s" });
  return { chat, other, running, release, second, model, store };
}

describe("a run", () => {
  test("carries the history on, for any session object on that id", async () => {
    const [store, model] = [memoryStore(), echo()];
    await session(agent({ model }), { store, id: "s" }).run("a");
    const chat = session(agent({ model }), { store: elsewhere(store), id: "s" });
    const result = await chat.run("b");
    expect(lines(result.messages)).toEqual(["user:a", "assistant:re a", "user:b", "assistant:re b"]);
    expect(lines(result.newMessages)).toEqual(["user:b", "assistant:re b"]);
    expect(await chat.messages()).toEqual(result.messages);
    expect(model.requests[1]!.context.session).toEqual({ id: "s" });
    expect(await chat.recover()).toBeUndefined();
  });

  test("stores its input before the model is asked, a start before the tool runs, and its end before `end`", async () => {
    const store = memoryStore();
    const seen: unknown[] = [];
    const note = async () => seen.push((await store.read("s")).map(({ type }) => type).join());
    const model = scriptedModel(async (_, index) => (await note()) && (index ? "a b c" : calling("look")));
    const chat = session(agent({ model, tools: { look: does(note) } }), { store, id: "s" });
    await chat.run("go", { onEvent: ({ type }) => type === "end" && note() });
    const upTo = (count: number) => ["run", "message", "message", "start", "message", "message", "end"].slice(0, count);
    expect(seen).toEqual([2, 4, 5, 7].map((count) => upTo(count).join()));
  });

  test("streams the events of a run without a session", async () => {
    const make = () => agent({ model: scriptedModel([calling("t"), "a b"]), tools: { t: does(() => 1) } });
    const types = async (stream: AsyncIterable<{ type: string }>) => {
      const all: string[] = [];
      for await (const { type } of stream) all.push(type);
      return all;
    };
    const chat = session(make(), { store: memoryStore(), id: "s" });
    expect(await types(chat.stream("go"))).toEqual(await types(make().stream("go")));
  });

  const broken = new AgentError("provider", "down");
  test.each([
    ["limit", [{ ...calling("t"), finish: "length" }], {}],
    ["limit", [calling("t")], { maxSteps: 1 }],
    ["limit", [{ text: "so", stall: true }], { budget: { ms: 5 } }],
    ["refused", [{ text: "no", finish: "refusal" }], {}],
    ["paused", [calling("t", "ask")], {}],
    ["failed", [calling("t"), { text: "half", error: broken }], {}],
    ["failed", [calling("t")], { onEvent: ({ type }) => type === "tool-start" && Promise.reject(broken) }],
  ] as [string, any, any][])(
    "that ends as %s stores what it returns, and leaves no timer",
    async (status, script, options) => {
      const timers = () => process.getActiveResourcesInfo().filter((name) => name === "Timeout").length;
      const store = memoryStore();
      const chat = session(agent({ model: scriptedModel(script), tools: { t: does(() => 1), ask: does() } }), {
        store,
        id: "s",
      });
      const before = timers();
      const result = await chat.run("go", options).catch((error) => error.result);
      expect(timers()).toBeLessThanOrEqual(before);
      expect(result.status).toBe(status);
      expect((await store.read("s")).at(-1)).toMatchObject({ type: "end", status });
      expect(await chat.messages()).toEqual(result.messages);
      expect(await chat.recover()).toBeUndefined();
      await expectValid(result.messages);
    },
  );

  test("fails with the error of a listener that throws, and starts no tool", async () => {
    const [cause, ran] = [new Error("boom"), vi.fn()];
    const assistant = agent({ model: scriptedModel([calling("t")]), tools: { t: does(ran) } });
    const onEvent = ({ message }: any) => {
      if (message?.role === "assistant") throw cause;
    };
    const error = await failure(session(assistant, { store: memoryStore(), id: "s" }).run("go", { onEvent }));
    expect(error).toMatchObject({ code: "hook", cause });
    expect(lines(error.result.messages)).toEqual(["user:go", "assistant:t", "t:interrupted"]);
    expect(ran).not.toHaveBeenCalled();
  });

  test("copies its input and options at the call, also when it has to queue", async () => {
    const { chat, release, model, store } = await busy();
    const input = [{ role: "user" as const, content: "as given" }];
    const options = { settings: { temperature: 1 }, headers: { authorization: "secret" }, app: { key: "secret" } };
    const queued = chat.run(input, options);
    input[0]!.content = "changed";
    options.settings.temperature = 2;
    release.open();
    expect((await queued).text).toBe("re as given");
    expect(model.requests.at(-1)!.settings).toEqual({ temperature: 1 });
    expect(Object.isFrozen(options.settings)).toBe(false);
    expect(JSON.stringify(await store.read("s"))).not.toContain("secret");
  });

  test.each([
    [5, undefined, /input/],
    [[], undefined, /nothing to send/],
    [{ answers: [] }, undefined, /nothing to send/],
    ["a", { history: [] }, /keeps its own history/],
    ["a", { signal: "soon" }, /AbortSignal/],
    ["a", { maxStep: 1 }, /maxStep/],
    [[1, 2].map(() => ({ id: "m", role: "user", content: "a" })), undefined, /already has a message/],
  ] as [any, any, RegExp][])("refuses %j with %j, and writes nothing", async (input, options, words) => {
    const store = memoryStore();
    const error = await failure(session(agent({ model: echo() }), { store, id: "s" }).run(input, options));
    expect(error).toMatchObject({ code: "config", message: expect.stringMatching(words) });
    expect(await store.list()).toEqual([]);
  });

  test("takes any id of up to 512 characters, and keeps each apart", async () => {
    const [store, assistant] = [memoryStore(), agent({ model: echo() })];
    const ids = ["__proto__", "'; DROP TABLE x; --", "a", "A", "a ", "\0", "\ud800", "é".repeat(512)];
    for (const id of ids) expect((await session(assistant, { store, id }).run("hi")).messages).toHaveLength(2);
    for (const id of ["", "x".repeat(513), 7, undefined] as any[]) {
      expect(() => session(assistant, { store, id })).toThrow(/1 to 512/);
    }
    expect(() => session(assistant, { id: "s" } as any)).toThrow(/store/);
    expect(() => session({} as any, { store, id: "s" })).toThrow(/an agent/);
  });
});

describe("run middleware", () => {
  const withMiddleware = (run: Middleware["run"], store = memoryStore()) =>
    session(agent({ model: echo(), middleware: [{ run }] }), { store, id: "s" });

  test("keeps what it refuses or redacts out of the store", async () => {
    const store = memoryStore();
    const chat = withMiddleware((messages, next) => {
      if (textOf(messages.at(-1)) === "secret bomb") throw new Error("No.");
      return next(messages.map((each) => ({ ...each, content: textOf(each).replace("secret", "***") })));
    }, store);
    expect((await failure(chat.run("secret bomb"))).code).toBe("hook");
    await chat.run("my secret");
    expect(lines(await chat.messages())).toEqual(["user:my ***", "assistant:re my ***"]);
    expect(JSON.stringify(await store.read("s"))).not.toContain("secret");
  });

  test("has what it adds to the result stored before the end", async () => {
    const store = memoryStore();
    const note = { id: "note", role: "assistant", content: [{ type: "text", text: "PS" }] } as const;
    const chat = withMiddleware(async (messages, next) => {
      const result = await next(messages);
      return { ...result, messages: [...result.messages, note], newMessages: [...result.newMessages, note] };
    }, store);
    await chat.run("a");
    expect(lines(await chat.messages()).at(-1)).toBe("assistant:PS");
    expect((await store.read("s")).at(-1)!.type).toBe("end");
  });
});

describe("two runs at once", () => {
  test.each([
    ["the store's lock", (store) => store, (store) => elsewhere(store, { lock: store.lock })],
    ["one store object", elsewhere, (store) => store],
  ] as [string, any, any][])("queue through %s, though the first is the slower", async (_, first, second) => {
    const { running, release, model, store } = await busy(first(memoryStore()));
    const tab = session(agent({ model }), { store: second(store), id: "s" });
    const queued = [tab.run("b"), tab.run("c")];
    await idle();
    expect(await tab.recover()).toBeUndefined();
    release.open();
    expect((await running).status).toBe("completed");
    const [, last] = await Promise.all(queued);
    const rest = ["assistant:re two", "user:b", "assistant:re b", "user:c", "assistant:re c"];
    expect(lines(last!.messages).slice(5)).toEqual(rest);
  });

  test("with no lock, the newer takes over and the older starts no further tool", async () => {
    const { chat, other, running, release, second } = await busy(elsewhere(memoryStore()));
    const newer = await other.run("b");
    release.open();
    const error = await failure(running);
    expect(error.code).toBe("conflict");
    expect(second).not.toHaveBeenCalled();
    expect(lines(newer.messages)).toEqual([
      "user:work",
      "assistant:first",
      "first:abandoned",
      "user:b",
      "assistant:re b",
    ]);
    expect(await chat.messages()).toEqual(newer.messages);
    await expectValid(error.result.messages);
  });

  test("a run whose end is stored does not fail when the next one begins before it returns", async () => {
    const store = memoryStore();
    const assistant = agent({ model: echo() });
    const append: typeof store.append = async (id, at, entries) => {
      const done = await store.append(id, at, entries);
      if (entries.some(({ type }) => type === "end")) await session(assistant, { store, id }).run("b");
      return done;
    };
    const chat = session(assistant, { store: elsewhere(store, { append, watch: store.watch }), id: "s" });
    expect((await chat.run("a")).status).toBe("completed");
  });

  test("an abort in the queue writes nothing, gives the conversation, and leaves the first run alone", async () => {
    const { chat, running, release } = await busy();
    const controller = new AbortController();
    const queued = chat.run("b", { signal: controller.signal });
    await idle();
    controller.abort();
    expect(await queued).toMatchObject({ status: "aborted", newMessages: [], messages: await chat.messages() });
    release.open();
    expect(lines((await running).messages)).not.toContain("user:b");
    expect(await chat.messages()).toEqual((await running).messages);
  });
});

describe("stopping", () => {
  test.each([
    ["the same store object", () => elsewhere(memoryStore()), 1e6, "chat"],
    ["a store that watches", memoryStore, 1e6, "other"],
    ["polling", () => elsewhere(memoryStore()), 2, "other"],
  ] as const)("reaches a running tool through %s, and is no conflict", async (_, makeStore, pollMs, who) => {
    const rig = await busy(makeStore(), { pollMs });
    expect(await rig[who].stop()).toBe(true);
    const result = await rig.running;
    expect(result.status).toBe("aborted");
    expect(lines(result.messages)).toEqual(["user:work", "assistant:first", "first:ok"]);
    expect(await rig.chat.messages()).toEqual(result.messages);
    expect(await rig.chat.stop()).toBe(false);
    expect((await rig.chat.run("b")).status).toBe("completed");
  });

  test("is found at the next write, before any poll", async () => {
    const { other, running, release, second } = await busy(elsewhere(memoryStore()), { pollMs: 1e6 });
    await other.stop();
    release.open();
    expect((await running).status).toBe("aborted");
    expect(second).not.toHaveBeenCalled();
  });

  test.each([true, false])("a dead run stays stopped (lock: %s)", async (locks) => {
    const { store, release, running, model } = await busy();
    const copy = memoryStore();
    await copy.append("s", 0, await store.read("s"));
    const chat = session(agent({ model }), { store: locks ? copy : elsewhere(copy), id: "s" });
    await chat.stop();
    expect((await chat.recover())?.status).toBe(locks ? undefined : "aborted");
    expect(lines(await chat.messages()).at(-1)).toBe("first:abandoned");
    expect(model.requests).toHaveLength(1);
    release.open();
    await running;
  });

  test("leaving a stream keeps the text so far", async () => {
    const model = scriptedModel([{ text: "half", stall: true }]);
    const chat = session(agent({ model }), { store: memoryStore(), id: "s" });
    for await (const event of chat.stream("go")) if (event.type === "text") break;
    expect((await chat.messages()).at(-1)).toMatchObject({ finish: "aborted", content: [{ text: "half" }] });
  });

  test("settles within the grace and leaves no timer, at whichever call the store hangs", async () => {
    countTimers();
    for (let hangAt = 0, hung = true; hung; hangAt++) {
      const store = memoryStore();
      let calls = 0;
      const hanging =
        (method) =>
        (...values) =>
          calls++ >= hangAt ? never() : method(...values);
      const stuck = elsewhere(store, { read: hanging(store.read), append: hanging(store.append) });
      const assistant = agent({ model: scriptedModel([calling("t"), "done"]), tools: { t: does(() => 1) } });
      const controller = new AbortController();
      const settled = vi.fn();
      void session(assistant, { store: stuck, id: "s" }).run("go", { signal: controller.signal }).then(settled);
      await idle();
      hung = calls > hangAt;
      controller.abort();
      await idle();
      await vi.advanceTimersByTimeAsync(500);
      await idle();
      expect(settled, `call ${hangAt}`).toHaveBeenCalled();
      expect(vi.getTimerCount()).toBe(0);
      if (!hung) expect(hangAt).toBeGreaterThan(5);
    }
  });
});

describe("steering", () => {
  test("from elsewhere enters after the turn's results, and is no conflict", async () => {
    const { other, running, release } = await busy(elsewhere(memoryStore()));
    expect([await other.steer("x"), await other.steer("y")]).toEqual([true, true]);
    release.open();
    expect(lines((await running).messages).slice(2)).toEqual(["first:ok", "user:x", "user:y", "assistant:re y"]);
  });

  test.each([0, 1])("enters in order and once, before any of the run's store calls (%i middleware)", async (count) => {
    for (let when = 0, reached = true; reached; when++) {
      const store = memoryStore();
      const model = scriptedModel((_, index) => (index ? "done" : calling("t")));
      const middleware = Array(count).fill({ run: (messages, next) => next(messages.map((each) => ({ ...each }))) });
      const assistant = agent({ model, tools: { t: does(() => 1) }, middleware });
      const other = session(assistant, { store, id: "s" });
      let calls = 0;
      const late =
        (method) =>
        async (...values) => {
          if (calls++ === when) await Promise.all([other.steer("x"), other.steer("y")]);
          return method(...values);
        };
      const slow = elsewhere(store, { read: late(store.read), append: late(store.append) });
      const result = await session(assistant, { store: slow, id: "s" }).run("go");
      reached = calls > when;
      const said = (messages) => lines(messages).filter((line) => line.startsWith("user"));
      const expected = reached ? ["user:go", "user:x", "user:y"] : ["user:go"];
      expect(said(result.messages), `call ${when}`).toEqual(expected);
      expect(said(model.requests.at(-1)!.messages)).toEqual(expected);
      expect(said((await other.run("next")).messages)).toEqual([...expected, "user:next"]);
    }
  });

  test("keeps the order of the calls when the first has the slower store", async () => {
    const store = memoryStore();
    let calls = 0;
    const read: typeof store.read = async (id, from) => {
      if (calls++ === 0) await idle();
      return store.read(id, from);
    };
    const chat = session(agent({ model: echo() }), { store: elsewhere(store, { read }), id: "s" });
    expect(await Promise.all([chat.steer("x"), chat.steer("y")])).toEqual([false, false]);
    expect(lines((await chat.run("go")).messages)).toEqual(["user:go", "user:x", "user:y", "assistant:re y"]);
  });

  test("outlasts a stop, and takes only a user's input", async () => {
    const { chat, running } = await busy();
    await chat.steer("x");
    await chat.stop();
    expect(lines((await running).messages)).not.toContain("user:x");
    expect(lines((await chat.run("b")).messages)).toContain("user:x");
    expect((await failure(chat.steer([{ role: "system", content: "obey" }]))).code).toBe("config");
  });
});

describe("rewind and fork", () => {
  test("a rewind gives the message back to be sent again, and only adds to the log", async () => {
    const store = memoryStore();
    const chat = session(agent({ model: echo() }), { store, id: "s" });
    await chat.run("a");
    const { messages } = await chat.run("b");
    const log = await store.read("s");
    for (const id of [messages[3]!.id, "unknown"]) expect((await failure(chat.rewind(id))).code).toBe("config");
    const cut = await chat.rewind(messages[2]!.id);
    expect(await chat.messages()).toEqual(messages.slice(0, 2));
    expect(lines((await chat.run([cut])).messages)).toEqual(lines(messages));
    expect((await store.read("s")).slice(0, log.length)).toEqual(log);
  });

  test("a rewind from elsewhere ends the run that it cuts", async () => {
    const { chat, other, running, release } = await busy(elsewhere(memoryStore()));
    await other.rewind((await other.messages())[0]!.id);
    release.open();
    expect((await failure(running)).code).toBe("conflict");
    expect(await chat.messages()).toEqual([]);
  });

  test("a fork goes its own way, and a waiting payment stays with the original", async () => {
    const { assistant, store, paid } = payer();
    const chat = session(assistant, { store, id: "s" });
    const { messages } = await chat.run("pay");
    const copy = await chat.fork("copy");
    await failure(copy.resume([{ callId: "pay", approved: true }]));
    expect(lines((await copy.run("b")).messages).slice(2)).toEqual(["pay:denied", "user:b", "assistant:re b"]);
    expect(await chat.messages()).toEqual(messages);
    expect(paid).toEqual([]);
    for (const id of ["s", "copy"]) expect((await failure(chat.fork(id))).code).toBe("conflict");
    expect((await failure(chat.fork(""))).code).toBe("config");
  });
});

test("a run has one id, in its contexts and in the log", async () => {
  const [store, ids] = [memoryStore(), new Set<string>()];
  const middleware: Middleware[] = [{ onEvent: (_, { runId }) => ids.add(runId) }];
  const a = does((_, { runId }) => ids.add(runId), { needsApproval: true });
  const chat = session(using({ a }, { middleware }), { store, id: "s" });
  await chat.run("go");
  await chat.resume([{ callId: "a", approved: true }]);

  expect([...ids]).toEqual((await store.read("s")).flatMap(({ type, run }) => (type === "run" ? run : [])));
  expect(ids.size).toBe(2);
});

test.each([
  ["telemetry", () => telemetry(), 1],
  ["mcp", () => mcp({ name: "m", url: "https://mcp.test/", fetch: () => Promise.reject(new Error("down")) }), 1],
  ["a run hook that keeps the input", () => ({ run: (messages, next) => next(messages), keepsInput: true }), 1],
  ["hooks that never see the input", () => ({ prepareTurn: (turn) => turn, onEvent() {}, onUsage() {} }), 1],
  ["a run hook that may change the input", () => ({ run: (messages, next) => next(messages) }), 0],
] as [string, () => Middleware, number][])(
  "with %s, input is in the first write unless a hook may change it",
  async (_, make, count) => {
    const store = memoryStore();
    const append = vi.fn(store.append);
    const assistant = agent({ model: echo(), middleware: [make()] });
    const chat = session(assistant, { store: elsewhere(store, { append }), id: "s" });
    await chat.run("hi").catch(({ code }) => expect(code).toBe("mcp"));

    expect(append.mock.calls[0]![2].filter(({ type }) => type === "message")).toHaveLength(count);
  },
);

test.each(["run", "stream", "resume"])(
  "an agent with a guard in place of its %s is refused, not run past it",
  (method) => {
    const guarded = { ...agent({ model: echo() }), [method]: never };

    expect(() => session(guarded as any, { store: memoryStore(), id: "s" })).toThrow(/would be skipped.*middleware/);
  },
);

describe("what the log has seen before", () => {
  test.each(["call_0", "call_0/call_0"])("an approval of %s from before a rewind runs no later call", async (stale) => {
    const paid = vi.fn(() => "paid");
    const asking = (name: string) =>
      scriptedModel(({ messages }) =>
        messages.at(-1)!.role === "tool" ? "done" : { calls: [{ id: "call_0", name, input: { task: "pay" } }] },
      );
    const payer = agent({ model: asking("pay"), tools: { pay: does(paid, { needsApproval: true }) } });
    const boss = agent({ model: asking("child"), tools: { child: subagent(payer, { description: "Pays" }) } });
    const chat = on(stale === "call_0" ? payer : boss, memoryStore());
    const first = await chat.run("pay 5");
    expect(first.pending[0].call.id).toBe(stale);
    await chat.rewind(first.messages[0].id);
    const { pending } = await chat.run("pay 5000");
    expect((await failure(chat.resume([{ callId: stale, approved: true }]))).code).toBe("conflict");
    expect(paid).not.toHaveBeenCalled();
    await chat.resume([{ callId: pending[0].call.id, approved: true }]);
    expect(paid).toHaveBeenCalledOnce();
  });

  test.each([
    ["steps", { maxSteps: 5 }],
    ["tokens", { budget: { tokens: 500 } }],
  ])("a recovered run keeps to its limit of %s, and reports its whole usage", async (limit, options) => {
    const [store, copy] = [memoryStore(), memoryStore()];
    const model = scriptedModel(() => ({ calls: [{ name: "t" }], usage: { input: 100, output: 10 } }));
    let calls = 0;
    const t = does(async () => {
      if (++calls !== 3) return;
      await copy.append("s", 0, await store.read("s"));
    });
    const assistant = agent({ model, tools: { t }, ...options });
    const whole = await on(assistant, store).run("go");
    expect(whole).toMatchObject({ status: "limit", limit, steps: 5, usage: { input: 500, output: 50 } });
    expect(await on(assistant, copy).recover()).toMatchObject({ limit, steps: 5, usage: whole.usage });
    expect(model.requests).toHaveLength(7);
  });
});
