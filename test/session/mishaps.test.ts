import { agent, type Store, subagent, textOf, toolResult } from "isolane";
import { chat as openChat } from "isolane/client";
import { memoryStore, session } from "isolane/session";
import { scriptedModel } from "isolane/testing";
import { afterEach, describe, expect, onTestFinished, test, vi } from "vitest";
import { deleteSession } from "../../src/session/operations.ts";
import { sessionConfig } from "../../src/session/session.ts";
import { calling, does, echo, elsewhere, expectValid, failure, gate, idle, lines, never } from "./support.ts";

afterEach(() => vi.useRealTimers());

const on = (assistant: any, store: Store, more = {}): any => session(assistant, { store, id: "s", ...more });

/** Told "work", it calls a tool that gives what `execute` does; told "ramble", it never finishes its reply. */
function worker(execute: (signal: AbortSignal) => unknown = never, more = {}) {
  const entered = gate();
  const signals: AbortSignal[] = [];
  const model = scriptedModel(({ messages }) => {
    const said = textOf(messages.at(-1));
    if (said === "ramble") return { text: "half", stall: true };
    if (said === "gush") return "x".repeat(5000);
    return said === "work" ? calling("t") : "fine";
  });
  const t = does((_, { signal }) => {
    signals.push(signal);
    entered.open();
    return execute(signal);
  });
  return { assistant: agent({ model, tools: { t }, abortGraceMs: 20, ...more }), entered: entered.opened, signals };
}

/** Resolves once the run has streamed some text. */
async function rambling(chat: any) {
  const spoke = gate();
  const running = chat.run("ramble", { onEvent: ({ type }) => type === "text" && spoke.open() });
  await spoke.opened;
  return { running };
}

describe("a stop in the run's own process", () => {
  test("fires the signal at once, though the store is down", async () => {
    const [store, { assistant, entered, signals }] = [memoryStore(), worker()];
    let down = false;
    const read: Store["read"] = (...values) => (down ? Promise.reject(new Error("down")) : store.read(...values));
    const chat = on(assistant, elsewhere(store, { read }));
    const running = chat.run("work");
    await entered;
    down = true;
    const stopping = failure(chat.stop());
    expect(signals[0]!.aborted).toBe(true);
    expect((await stopping).code).toBe("store");
    expect((await running).status).toBe("aborted");
  });

  test.each(["here", "elsewhere"])("spares the run that is queued %s, however slowly it reads", async (where) => {
    const [store, slow] = [memoryStore(), gate()];
    const { assistant } = worker();
    let late = false;
    const read: Store["read"] = (...values) =>
      late ? slow.opened.then(() => store.read(...values)) : store.read(...values);
    const chat = on(assistant, elsewhere(store, { read, lock: store.lock }));
    const { running } = await rambling(chat);
    const other = where === "here" ? chat : on(assistant, store);
    const next = rambling(other);
    late = true;
    const stopping = chat.stop();
    await Promise.resolve();
    late = false;
    expect((await running).status).toBe("aborted");
    await next;
    slow.open();
    expect(await stopping).toBe(true);
    expect((await chat["~host"].snapshot()).running).toBe(true);
    await other.stop();
  });

  test("ends a compaction that hangs", async () => {
    const asked = gate();
    const model = scriptedModel((_, index) => {
      if (index < 2) return "fine";
      asked.open();
      return never();
    });
    const chat = on(agent({ model }), memoryStore());
    for (const text of ["a", "b"]) await chat.run(text);
    const compacting = chat.compact();
    await asked.opened;
    expect(await chat.stop()).toBe(true);
    expect(await compacting).toBe(false);
  });
});

describe("a store with a size limit", () => {
  function limited(state = { down: false }) {
    const store = memoryStore();
    const append: Store["append"] = (id, at, entries) =>
      state.down || JSON.stringify(entries).length > 4000
        ? Promise.reject(new Error(state.down ? "down" : "too big"))
        : store.append(id, at, entries);
    return elsewhere(store, { append });
  }

  test.each(["run", "recover", "stop"])("gets a note for a result that it refuses, at the next %s", async (next) => {
    const { assistant, signals } = worker(() => toolResult({ content: "done", data: "x".repeat(5000) }));
    const chat = on(assistant, limited());
    expect(await failure(chat.run("work"))).toMatchObject({
      code: "store",
      message: expect.stringContaining("too big"),
    });
    await (next === "run" ? chat.run("hi") : chat[next]());
    const { status, messages } = await chat.run("again");
    expect(status).toBe("completed");
    expect(messages[2].status).toBe("ok");
    expect(textOf(messages[2])).toContain("could not be stored");
    expect(signals).toHaveLength(1);
    await expectValid(messages);
  });

  test.each(["gush", "x".repeat(5000)])(
    "fails on a reply or an input that is too long, and goes on (%#)",
    async (text) => {
      const chat = on(worker().assistant, limited());
      const error = await failure(chat.run(text));
      expect([error.code, error.message]).toEqual(["store", expect.stringContaining("too big")]);
      expect(lines((await chat.run("hi")).messages).slice(-2)).toEqual(["user:hi", "assistant:fine"]);
    },
  );

  test("still gets the real result after it was merely down", async () => {
    const state = { down: false };
    const { assistant } = worker(() => {
      state.down = true;
      return "real";
    });
    const chat = on(assistant, limited(state));
    for (const text of ["work", "hi", "hi"]) expect((await failure(chat.run(text))).code).toBe("store");
    state.down = false;
    expect(textOf((await chat.run("hi")).messages[2])).toBe("real");
  });
});

describe("with no lock", () => {
  test("a run notices that its log was deleted, and halts its tool", async () => {
    const [store, { assistant, entered, signals }] = [memoryStore(), worker()];
    const running = failure(on(assistant, elsewhere(store), { pollMs: 2 }).run("work"));
    await entered;
    await store.delete("s");
    expect((await running).message).toContain("was deleted");
    expect(signals[0]!.aborted).toBe(true);
    expect(await store.list()).toEqual([]);
  });

  test("a deletion from another server stops the run first", async () => {
    const [store, { assistant, entered }] = [memoryStore(), worker()];
    const running = on(assistant, elsewhere(store), { pollMs: 2 }).run("work");
    await entered;
    await deleteSession(sessionConfig(assistant, { store: elsewhere(store), id: "s", pollMs: 2 }));
    expect((await running).status).toBe("aborted");
    expect(await store.list()).toEqual([]);
  });

  test("a run that the store failed does not count as running", async () => {
    const store = memoryStore();
    let writes = 0;
    const append: Store["append"] = (...values) =>
      ++writes === 2 ? Promise.reject(new Error("disk")) : store.append(...values);
    const failing = on(agent({ model: echo() }), elsewhere(store, { append }));
    const page = openChat({ session: failing });
    onTestFinished(page.close);
    expect(await page.send("hi")).toMatchObject({ status: "failed", error: { code: "store" } });
    expect((await failing["~host"].snapshot()).running).toBe(false);
    expect(await failing.steer("more")).toBe(false);
  });

  test("a send just after a stop from elsewhere lets the stopped run store its text", async () => {
    const [store, { assistant }] = [memoryStore(), worker()];
    const { running } = await rambling(on(assistant, elsewhere(store), { pollMs: 5 }));
    const other = on(assistant, elsewhere(store));
    await other.stop();
    const { messages } = await other.run("hi");
    expect((await running).status).toBe("aborted");
    expect(lines(messages)).toEqual(["user:ramble", "assistant:half", "user:hi", "assistant:fine"]);
  });

  test("a stopped run that is taken over before it has heard still ends as aborted", async () => {
    const [store, release] = [memoryStore(), gate()];
    const { assistant, entered } = worker(() => release.opened);
    const running = on(assistant, elsewhere(store), { pollMs: 1e6 }).run("work");
    await entered;
    const other = on(assistant, elsewhere(store), { pollMs: 2 });
    await other.stop();
    await other.run("hi");
    release.open();
    expect((await running).status).toBe("aborted");
    const { run } = (await store.read("s"))[0] as any;
    const sent: any[] = [];
    for await (const batch of other["~host"].follow({ run })) sent.push(...batch);
    expect(sent.at(-1).event).toMatchObject({ type: "end", status: "aborted" });
  });

  test("a follower gives up on a dead run a few polls and two graces after its stop", async () => {
    vi.useFakeTimers();
    const store = elsewhere(memoryStore());
    await store.append("s", 0, [{ v: 1, id: "1", type: "run", run: "dead" }]);
    const chat = on(agent({ model: echo() }), store);
    const ended = vi.fn();
    void chat["~host"].follow().next().then(ended);
    await chat.stop();
    await vi.advanceTimersByTimeAsync(1000);
    expect(ended).not.toHaveBeenCalled();
    await vi.advanceTimersByTimeAsync(1250);
    expect(ended.mock.calls[0]![0].value).toMatchObject([{ event: { type: "end", status: "aborted" } }]);
  });
});

test.each([1, 2, 3, 4])("write %i hangs past an abort: the next run goes ahead, and it lands nowhere", async (at) => {
  const [store, late, controller] = [memoryStore(), gate(), new AbortController()];
  let writes = 0;
  const append: Store["append"] = async (...values) => {
    if (++writes === at) {
      controller.abort();
      await late.opened;
    }
    return store.append(...values);
  };
  const { assistant, signals } = worker(() => "real");
  const chat = on(assistant, elsewhere(store, { append, lock: store.lock }));
  expect((await chat.run("work", { signal: controller.signal })).status).toBe("aborted");
  const { status, messages } = await chat.run("hi");
  expect(status).toBe("completed");
  expect(lines(messages).includes("t:ok")).toBe(signals.length > 0);
  const log = await store.read("s");
  late.open();
  await idle();
  expect(await store.read("s")).toEqual(log);
});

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
