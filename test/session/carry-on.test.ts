import { AgentError, agent, type Store } from "isolane";
import { memoryStore, session } from "isolane/session";
import { scriptedModel } from "isolane/testing";
import { describe, expect, test, vi } from "vitest";
import {
  approving,
  calling,
  crashSite,
  delegate,
  does,
  echo,
  expectValid,
  failure,
  lines,
  payer,
  planned,
  using,
  yes,
} from "./support.ts";

const open = (assistant: any, store: Store = memoryStore()): any => session(assistant, { store, id: "s" });
const broken = () => Promise.reject(new Error("broken"));

describe("carryOn has nothing to do", () => {
  test("in a conversation that is empty, completed, paused or rewound", async () => {
    const { assistant, store } = payer();
    const chat = open(assistant, store);
    expect(await chat.carryOn()).toBeUndefined();
    for (const text of ["hi", "pay"]) {
      await chat.run(text);
      expect(await chat.carryOn()).toBeUndefined();
    }
    await failure(chat.run("again", { middleware: [{ model: broken }] }));
    await chat.rewind((await chat.messages()).at(-1).id);
    expect(await chat.carryOn()).toBeUndefined();
  });

  test("for input that a run hook refused, which was never stored", async () => {
    const chat = open(agent({ model: echo() }));
    await chat.run("hi");
    await failure(chat.run("forbidden", { middleware: [{ run: broken }] }));

    expect([await chat.carryOn(), (await chat.messages()).length]).toEqual([undefined, 2]);
  });
});

describe("after a failure, carryOn", () => {
  test("asks the model again, with no new input, and keeps the finished results", async () => {
    const look = vi.fn(() => "seen");
    const model = scriptedModel([calling("look"), new AgentError("auth", "No"), "done"]);
    const chat = open(agent({ model, tools: { look: does(look) } }));
    await failure(chat.run("go"));
    const result = await chat.carryOn();

    expect(lines(result.messages)).toEqual(["user:go", "assistant:look", "look:ok", "assistant:done"]);
    expect([lines(result.newMessages), look.mock.calls.length]).toEqual([["assistant:done"], 1]);
    expect(await chat.carryOn()).toBeUndefined();
  });

  test.each(["run", "prepareTurn"])("runs an approved call once, if a %s hook threw before it", async (hook) => {
    const { assistant, store, paid } = payer();
    const chat = open(assistant, store);
    await chat.run("pay");
    const middleware = [{ [hook]: broken }];
    await failure(chat.resume([{ ...yes[0], input: { sum: 3 } }], { middleware }));
    await failure(chat.carryOn({ middleware }));
    const results = await Promise.all([chat.carryOn(), chat.carryOn()]);

    expect([results[0].text, results[1], paid]).toEqual(["re paid", undefined, [{ sum: 3 }]]);
    expect(await chat.messages()).toEqual(results[0].messages);
  });

  test.each([0, 1, 2])("keeps an approval, a denial and an open question apart, %i deep", async (depth) => {
    const ran: string[] = [];
    const gated = (name: string) => does(() => ran.push(name), { needsApproval: true });
    let assistant: any = using({ yes: gated("yes"), no: gated("no"), later: gated("later") });
    for (let level = 0; level < depth; level++) assistant = using({ child: delegate(assistant) });
    const chat = open(assistant);
    const { pending } = await chat.run("go");
    const answers = [...approving([pending[0]]), ...approving([pending[1]], { approved: false })];
    await failure(chat.resume(answers, { middleware: [{ run: broken }] }));

    expect([(await chat.carryOn()).pending, ran]).toEqual([[pending[2]], ["yes"]]);
    expect([(await chat.resume(approving([pending[2]]))).text, ran]).toEqual(["done", ["yes", "later"]]);
  });

  test("does not run an approved call once new input has come after it", async () => {
    const { assistant, store, paid } = payer();
    const chat = open(assistant, store);
    await chat.run("pay");
    await failure(chat.resume(yes, { middleware: [{ run: broken }] }));
    await failure(chat.run("never mind", { middleware: [{ model: broken }] }));

    expect([(await chat.carryOn()).text, paid]).toEqual(["re never mind", []]);
  });

  test("does not give an approval to a tool of another kind that has taken the name", async () => {
    const [{ assistant, store }, inner] = [payer(), vi.fn()];
    await open(assistant, store).run("pay");
    await failure(open(assistant, store).resume(yes, { middleware: [{ run: broken }] }));
    const pay = delegate(using({ inner: does(inner) }), { input: does().input });
    const { messages } = await open(assistant.with({ tools: { pay } }), store).carryOn();

    expect([lines(messages)[2], inner.mock.calls]).toEqual(["pay:denied", []]);
  });
});

describe("after a limit, carryOn", () => {
  test.each([
    ["steps", { maxSteps: 1 }],
    ["tokens", { budget: { tokens: 11 } }],
  ])("starts the count of %s afresh", async (limit, options) => {
    const ran = vi.fn();
    const chat = open(agent({ model: planned(["a"], ["b"]), tools: { a: does(ran), b: does(ran) }, ...options }));
    const results = [await chat.run("go"), await chat.carryOn(), await chat.carryOn()];

    expect(results.map((each) => [each.limit, each.usage.input])).toEqual([
      [limit, 10],
      [limit, 10],
      [undefined, 10],
    ]);
    expect(ran).toHaveBeenCalledTimes(2);
  });

  test("never runs the calls of a reply that was cut short", async () => {
    const ran = vi.fn();
    const model = scriptedModel([{ ...calling("a"), finish: "length" }, "done"]);
    const chat = open(agent({ model, tools: { a: does(ran) } }));
    await chat.run("go");
    const { messages } = await chat.carryOn();

    expect([lines(messages).slice(2), ran.mock.calls]).toEqual([["a:interrupted", "assistant:done"], []]);
  });
});

describe.each([0, 1, 2])("after a stop, %i sub-agents deep, carryOn", (depth) => {
  /** `halt` stops the run and is cut off by that. `next` and `gated` had not started. */
  async function stopped(gatedToo: boolean) {
    const [store, controller, ran] = [memoryStore(), new AbortController(), [] as string[]];
    const work = (name: string, more = {}) => does(() => ran.push(name), more);
    const halt = does((_, { signal }) => {
      ran.push("halt");
      controller.abort();
      signal.throwIfAborted();
    });
    const tools = { first: work("first"), halt, next: work("next"), gated: work("gated", { needsApproval: gatedToo }) };
    let assistant: any = using(tools, { concurrency: 1 });
    for (let level = 0; level < depth; level++) assistant = using({ child: delegate(assistant) });
    expect((await open(assistant, store).run("go", { signal: controller.signal })).status).toBe("aborted");
    return { assistant, store, ran };
  }

  test("runs only what never started, and still asks for what needs an approval", async () => {
    const { assistant, store, ran } = await stopped(true);
    const chat = open(assistant, store);
    const { pending } = await chat.carryOn();
    expect([ran, pending.map(({ call }: any) => call.name)]).toEqual([["first", "halt", "next"], ["gated"]]);

    const { text, messages } = await chat.resume(approving(pending));
    expect([text, ran]).toEqual(["done", ["first", "halt", "next", "gated"]]);
    await expectValid(messages);
  });

  test("is itself recovered after a crash at any entry, and runs nothing twice", async () => {
    const { assistant, store, ran } = await stopped(false);
    const before = (await store.read("s")).length;
    await open(assistant, store).carryOn();
    const log: any[] = [...(await store.read("s"))];
    const begun = log.findLastIndex(({ type }) => type === "run");
    expect(begun).toBeGreaterThan(before);
    for (let length = begun + 1; length < log.length; length++) {
      const copy = memoryStore();
      await copy.append("s", 0, log.slice(0, length));
      const starts = log.slice(begun, length).map((each) => each.entry ?? each);
      const started = starts.filter(({ type, resumable }) => type === "start" && !resumable).length;
      ran.length = 0;
      const { messages } = await open(assistant, copy).recover();

      expect([lines(messages).at(-1), ran], `entry ${length}`).toEqual([
        "assistant:done",
        ["next", "gated"].slice(started),
      ]);
    }
  });
});

test("carryOn asks again for a child's reply that a stop cut off", async () => {
  const model = scriptedModel([{ text: "half", stall: true }, "whole"]);
  const chat = open(using({ child: delegate(agent({ model })) }));
  await chat.run("go", { onEvent: ({ data }: any) => void (data?.type === "text" && chat.stop()) });
  const { messages } = await chat.carryOn();

  expect(messages[2]).toMatchObject({ status: "ok", content: [{ text: "whole" }] });
});

test("carryOn recovers a run that was cut off", async () => {
  const { store, copy, crash } = crashSite();
  const assistant = using({ a: does(crash) });
  await open(assistant, store).run("go");

  expect(lines((await open(assistant, copy).carryOn()).messages).slice(2)).toEqual(["a:abandoned", "assistant:done"]);
});

test("a recovered carryOn does not ask again for an answer that is stored", async () => {
  const [store, copy, model] = [memoryStore(), memoryStore(), echo()];
  const chat = open(agent({ model }), store);
  await failure(chat.run("hi", { middleware: [{ run: (messages: any, next: any) => next(messages).then(broken) }] }));
  expect((await chat.carryOn()).status).toBe("completed");
  await copy.append("s", 0, (await store.read("s")).slice(0, -1));

  expect(lines((await open(agent({ model }), copy).recover()).messages)).toEqual(["user:hi", "assistant:re hi"]);
});
