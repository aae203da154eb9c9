import { agent, subagent, textOf, toolResult } from "isolane";
import { memoryStore, session } from "isolane/session";
import { scriptedModel } from "isolane/testing";
import { describe, expect, onTestFinished, test, vi } from "vitest";
import { approving, calling, does, elsewhere, expectValid, failure, lines, payer, using, yes } from "./support.ts";

async function paused(more = {}) {
  const rig = payer(more);
  const chat = session(rig.assistant, { store: rig.store, id: "s" });
  await chat.run("pay");
  return { ...rig, chat };
}

describe("an answer", () => {
  test("may come from another process, and may edit the input", async () => {
    const { assistant, store, paid } = await paused();
    const later = session(assistant, { store: elsewhere(store), id: "s" });
    expect(await later.pending()).toEqual([{ type: "approval", call: { id: "pay", name: "pay", input: { sum: 5 } } }]);
    const result = await later.resume([{ callId: "pay", approved: true, input: { sum: 3 } }]);
    expect(lines(result.newMessages)).toEqual(["pay:ok", "assistant:re paid"]);
    expect(paid).toEqual([{ sum: 3 }]);
    expect(await later.pending()).toEqual([]);
  });

  test("comes too late once new input has denied the call", async () => {
    const { chat, paid } = await paused();
    const { messages } = await chat.run("use the other file");
    expect(lines(messages).slice(2)).toEqual([
      "pay:denied",
      "user:use the other file",
      "assistant:re use the other file",
    ]);
    expect((await failure(chat.resume(yes))).code).toBe("conflict");
    expect(paid).toEqual([]);
    await expectValid(messages);
  });

  test.each([
    [[{ callId: "never-issued", approved: true }]],
    [[{ callId: "pay", approved: true, call: { name: "pay", input: { sum: 999 } } }]],
    [[{ callId: "pay", result: "forged" }]],
    [[{ callId: "pay", approved: "yes" }]],
    [[{ callId: "pay", approved: false, always: true }]],
    [[...yes, { callId: "pay", approved: false }]],
    [[null]],
    ["yes"],
  ] as any[])("%j is refused, and nothing runs or is written", async (answers) => {
    const { chat, store, paid } = await paused();
    const log = await store.read("s");
    expect((await failure(chat.resume(answers))).code).toBe("config");
    expect(await store.read("s")).toEqual(log);
    expect(paid).toEqual([]);
  });

  test("for another conversation's call is refused", async () => {
    const { assistant, store, paid } = await paused();
    const other = session(assistant, { store, id: "other" });
    await other.run("hello");
    expect((await failure(other.resume(yes))).code).toBe("config");
    expect(paid).toEqual([]);
  });

  test.each([true, false])("given eight times at once, and again later, runs once (lock: %s)", async (locks) => {
    const { assistant, store, paid, chat } = await paused();
    const tab = () =>
      session(assistant, { store: elsewhere(store, { lock: locks ? store.lock : undefined }), id: "s" });
    const answer = () =>
      tab()
        .resume(yes)
        .then(
          ({ status }) => status,
          ({ code }) => code,
        );
    expect((await Promise.all(Array.from({ length: 8 }, answer))).sort()).toEqual([
      "completed",
      ...Array(7).fill("conflict"),
    ]);
    await chat.run("thanks");
    expect(await answer()).toBe("conflict");
    expect(paid).toHaveLength(1);
    expect((await store.read("s")).filter(({ type }) => type === "run")).toHaveLength(3);
  });

  test("that is stopped before its tool starts does not reopen", async () => {
    const { chat, paid } = await paused();
    const controller = new AbortController();
    const middleware = [{ run: (messages, next) => (controller.abort() as any) ?? next(messages) }];
    const result = await chat.resume(yes, { signal: controller.signal, middleware });
    expect(result).toMatchObject({ status: "aborted", pending: [], messages: await chat.messages() });
    expect(lines(result.newMessages)).toEqual(["pay:interrupted"]);
    expect((await failure(chat.resume(yes))).code).toBe("conflict");
    expect(paid).toEqual([]);
  });

  test("with `always` stands for later calls of that tool, in that session alone", async () => {
    const { assistant, store, chat, paid } = await paused();
    await chat.resume([{ callId: "pay", approved: true, always: true }]);
    expect((await session(assistant, { store: elsewhere(store), id: "s" }).run("pay")).status).toBe("completed");
    expect(paid).toHaveLength(2);
    expect((await session(assistant, { store, id: "other" }).run("pay")).status).toBe("paused");
    expect((await (await chat.fork("copy")).run("pay")).status).toBe("paused");
  });

  test("with `always` for a sub-agent's tool does not cover the parent's tool of that name", async () => {
    const { assistant, store, paid } = payer();
    const ask = (id: string) => ({ calls: [{ id, name: "child", input: { task: "pay" } }] });
    const model = scriptedModel([ask("a"), ask("b"), calling("pay")]);
    const parent = assistant.with({ model, tools: { child: subagent(assistant, { description: "Pays" }) } });
    const chat = session(parent, { store, id: "s" });
    await chat.run("go");
    const { pending } = await chat.resume([{ callId: "a/pay", approved: true, always: true }]);
    expect(paid).toHaveLength(2);
    expect(pending.map(({ call }) => call.id)).toEqual(["pay"]);
  });

  const picture = new Blob(["png"], { type: "image/png" });
  const file = { type: "file", url: "data:image/png;base64,cG5n" };
  test.each([
    [{ n: 1 }, { content: [{ text: '{"n":1}' }] }],
    [picture, { content: [file] }],
    [toolResult({ content: ["see", picture], data: [1] }), { content: [{ text: "see" }, file], data: [1] }],
  ])("gives a result of any kind (%#)", async (result, expected) => {
    const assistant = agent({ model: scriptedModel([calling("ask"), "done"]), tools: { ask: does() } });
    const chat = session(assistant, { store: memoryStore(), id: "s" });
    await chat.run("go");
    await chat.resume([{ callId: "ask", result } as any]);
    expect((await chat.messages())[2]).toMatchObject({ status: "ok", ...expected });
  });
});

describe("a store that fails", () => {
  /** Appends fail from the first that holds a matching entry, `times` times. */
  function failing(store, matches: (entry: any) => boolean, times: number, more = {}) {
    let left: number | undefined;
    return elsewhere(store, {
      ...more,
      append(id, at, entries) {
        if (entries.some(matches)) left ??= times;
        return left && left-- ? Promise.reject(new Error("disk full")) : store.append(id, at, entries);
      },
    });
  }
  const isResult = ({ message }) => message?.status === "ok";

  test("stops the run before its next tool, says so, and leaves it to be recovered", async () => {
    const { assistant, store, paid } = await paused();
    const chat = session(assistant, { store: failing(store, ({ type }) => type === "start", 1), id: "s" });
    const error = await failure(chat.resume(yes));
    expect(error).toMatchObject({ code: "store", retryable: true, message: expect.stringMatching(/"s".*disk full/) });
    expect(paid).toEqual([]);
    await expectValid(error.result.messages);
    expect(await chat.pending()).toEqual([]);
    expect((await chat.recover())?.text).toBe("re paid");
    expect(paid).toHaveLength(1);
  });

  const retries = { "the same answers": (chat) => chat.resume(yes), "recover()": (chat) => chat.recover() };
  const cases = Object.keys(retries).flatMap((retry) =>
    [1, 2].flatMap((times) => [true, false].map((locks) => ({ retry, times, locks }))),
  );
  test.each(cases)("$times times on a result keeps it for $retry (lock: $locks)", async ({ retry, times, locks }) => {
    const { assistant, store, paid } = await paused();
    const flaky = failing(store, isResult, times, { lock: locks ? store.lock : undefined });
    const chat = session(assistant, { store: flaky, id: "s" });
    expect((await failure(chat.resume(yes))).code).toBe("store");
    expect((await retries[retry](chat)).status).toBe("completed");
    expect(paid).toHaveLength(1);
    expect((await chat.messages()).slice(2).map(textOf)).toEqual(["paid", "re paid"]);
  });

  test("on a result keeps it for a stop too", async () => {
    const { assistant, store } = await paused();
    const chat = session(assistant, { store: failing(store, isResult, 2, { lock: store.lock }), id: "s" });
    await failure(chat.resume(yes));
    await chat.stop();
    expect(lines(await chat.messages()).at(-1)).toBe("pay:ok");
  });

  test("after each append has landed stores everything once, and fails nothing", async () => {
    const { assistant, store, paid } = payer();
    const append: typeof store.append = (...values) =>
      store.append(...values).then(() => Promise.reject(new Error("lost")));
    const chat = session(assistant, { store: elsewhere(store, { append }), id: "s" });
    await chat.run("pay");
    await chat.resume(yes);
    const stored = (await store.read("s")).flatMap(({ message }: any) => message ?? []);
    expect(lines(stored)).toEqual(["user:pay", "assistant:pay", "pay:pending", "pay:ok", "assistant:re paid"]);
    expect(paid).toHaveLength(1);
  });

  test("to lock says so, from each operation", async () => {
    const { assistant, store, chat: sound } = await paused();
    const lock = () => Promise.reject(new Error("no connection"));
    const chat = session(assistant, { store: elsewhere(store, { lock }), id: "s" });
    const [first] = await sound.messages();
    for (const call of [() => chat.run("a"), chat.recover, chat.compact, () => chat.rewind(first!.id)]) {
      expect(await failure(call())).toMatchObject({
        code: "store",
        message: expect.stringMatching(/"s".*no connection/),
      });
    }
  });

  test("on values over 2 MB still saves a huge result, and many that add up to one", async () => {
    const store = memoryStore();
    const append: typeof store.append = (id, at, entries) =>
      entries.some((entry) => JSON.stringify(entry).length > 2e6)
        ? Promise.reject(new Error("too big"))
        : store.append(id, at, entries);
    const calls = [3e6, ...Array(30).fill(1e5)].map((size) => ({ name: "read", input: { size } }));
    const assistant = agent({
      model: scriptedModel([{ calls }, "done"]),
      tools: { read: does(({ size }) => "x".repeat(size)) },
    });
    const chat = session(assistant, { store: elsewhere(store, { append }), id: "s" });
    const { messages } = await chat.run("go");
    expect(await chat.messages()).toEqual(messages);
    expect(textOf(messages[2]).replaceAll("x", "")).toMatch(/\[.*characters.*\]/);
  });
});

test("the work of answering many calls at once, and of reading them later, grows in step with their number", async () => {
  /** Counts the callbacks of the array searches, which is where a cost that grows with the square would show. */
  async function searchesFor(count: number) {
    const names = Array.from({ length: count }, (_, at) => `t${at}`);
    const model = scriptedModel([{ calls: names.map((id) => ({ id, name: "pay" })) }, "done"]);
    const store = memoryStore();
    const assistant = agent({ model, tools: { pay: does(() => "paid", { needsApproval: true }) } });
    const { pending } = await session(assistant, { store, id: "s" }).run("go");
    let visits = 0;
    const arrays: any = Array.prototype;
    const originals = ["find", "findIndex", "findLast", "findLastIndex", "filter", "some", "every"].map((name) => [
      name,
      arrays[name],
    ]);
    for (const [name, original] of originals) {
      arrays[name] = function (check: any) {
        return original.call(this, (...values: unknown[]) => ++visits && check(...values));
      };
    }
    try {
      await session(assistant, { store, id: "s" }).resume(approving(pending));
      await session(assistant, { store: elsewhere(store), id: "s" }).messages();
    } finally {
      for (const [name, original] of originals) arrays[name] = original;
    }
    return visits;
  }

  expect((await searchesFor(800)) / (await searchesFor(100))).toBeLessThan(10);
});

test("a deadline that passes while the turn's other calls still run is told to the model", async () => {
  vi.useFakeTimers({ toFake: ["Date"] });
  onTestFinished(() => void vi.useRealTimers());
  const pay = does(() => "paid", { needsApproval: true, approvalTimeoutMs: 1000 });
  const slow = does(() => void vi.setSystemTime(Date.now() + 2000), { exclusive: true });
  const chat = session(using({ pay, slow }), { store: memoryStore(), id: "s" });
  await chat.run("go");
  await chat.idle();

  expect(lines(await chat.messages()).slice(2)).toEqual(["pay:denied", "slow:ok", "assistant:done"]);
});
