import { textOf } from "isolane";
import { handler } from "isolane/server";
import { memoryStore, session, timerScheduler } from "isolane/session";
import { workflow, workflowTool } from "isolane/workflow";
import { afterEach, describe, expect, test, vi } from "vitest";
import { z } from "zod";
import { viaJson } from "../core/kit.ts";
import { act, boom, calling, dyingAt, elsewhere, gate, moveClock, scripted, setUp, until, usingTools } from "./kit.ts";

const DAY = 86_400_000;
const usage = { input: 10, output: 1 };
afterEach(() => void vi.useRealTimers());

/** An agent that calls the workflow once, and then repeats the last thing that it was told. */
function assistant(definition, options = {}, input = {}) {
  const tools = { review: workflowTool(workflow(definition), { description: "Reviews", ...options }) };
  const call = { calls: [{ id: "c0", name: "review", input }] };
  return scripted(
    ({ messages }) => ({ usage, ...(messages.length === 1 ? call : { text: textOf(messages.at(-1)) }) }),
    {
      tools,
    },
  );
}

function signedOff(ran: string[], wait = {}) {
  return {
    async run(_, flow) {
      await flow.step("load", () => ran.push("load"));
      const by = await flow.wait("sign-off", { schema: z.string(), data: "draft", ...wait }).catch(({ code }) => code);
      await flow.step("post", () => ran.push("post"));
      return `signed: ${by}`;
    },
  };
}

const chatOf = (bot, store = memoryStore(), options = {}) => session(bot, { store, id: "chat", ...options });
const sign = (result) => [{ callId: "c0/sign-off", result }];

describe("a workflow as a tool", () => {
  test("offers its schema, gets its input parsed once, and returns its output", async () => {
    const input = z.object({ tags: z.string().transform((text) => text.split(",")) });
    const { bot, model } = assistant({ input, run: ({ tags }) => ({ tags }) }, {}, { tags: "a,b" });
    expect((await bot.run("go")).text).toBe('{"tags":["a","b"]}');
    expect(model.requests[0].tools[0].inputSchema).toMatchObject({ properties: { tags: { type: "string" } } });
  });

  test("tells the model of input that fails its schema, and runs nothing", async () => {
    const run = vi.fn();
    const { bot } = assistant({ input: z.object({ url: z.string() }), run });
    expect((await bot.run("go")).text).toContain("url:");
    expect(run).not.toHaveBeenCalled();
  });

  test("pauses a run with no session, and goes on from its messages", async () => {
    const ran = [];
    const { bot } = assistant(signedOff(ran));
    const { pending, messages } = await bot.run("go");
    const call = { id: "c0/sign-off", name: "sign-off", input: { data: "draft" } };
    expect(pending).toEqual([{ type: "result", call, via: ["review"] }]);
    const { text } = await bot.resume(sign("Ann"), { history: viaJson(messages) });
    expect([text, ran]).toEqual(["signed: Ann", ["load", "post"]]);
  });

  test("keeps its steps in the conversation's own log, and shows the model none of them", async () => {
    const [ran, store] = [[], memoryStore()];
    const { bot, model } = assistant(signedOff(ran));
    await chatOf(bot, store).run("go");
    const { text } = await chatOf(bot, elsewhere(store)).resume(sign("Ann"));
    expect([text, ran, await store.list()]).toEqual(["signed: Ann", ["load", "post"], ["chat"]]);
    expect(JSON.stringify(model.requests.map(({ messages }) => messages))).not.toContain("load");
  });

  test("is answered over HTTP, and no step's value or error reaches the page", async () => {
    async function run(_, flow) {
      await Promise.allSettled([flow.step("load", () => "secret"), flow.step("fails", boom("secret"))]);
      return flow.wait("sign-off");
    }
    const handle = handler({
      agent: assistant({ run }).bot,
      store: memoryStore(),
      basePath: "/chat",
      authorize: () => true,
    });
    const ask = async (path, body?) => {
      const init = body && {
        method: "POST",
        headers: { "content-type": "application/json" },
        body: JSON.stringify(body),
      };
      return (await handle(new Request(`https://app.test/chat/ann/${path}`, init))).text();
    };
    const seen = [await ask("runs", { input: "go" }), await ask("messages")];
    for (const text of seen) expect([text.includes("c0/sign-off"), text.includes("secret")]).toEqual([true, false]);
    await ask("runs", { answers: sign("Ann") });
    expect(textOf(JSON.parse(await ask("messages")).messages.at(-1))).toBe("Ann");
  });

  test("asks again, with the reason, each time a value fails the wait's schema", async () => {
    const chat = chatOf(assistant(signedOff([])).bot);
    await chat.run("go");
    for (const wrong of [1, 2]) {
      expect((await chat.resume(sign(wrong))).status).toBe("paused");
      expect((await chat.pending())[0].call.input.refused).toContain("expected string");
    }
    expect((await chat.resume(sign("Ann"))).text).toBe("signed: Ann");
  });

  test("has a wait reject when it is denied, or when its time is over", async () => {
    const [denied, late] = [0, 1].map(() => chatOf(assistant(signedOff([], { timeoutMs: DAY })).bot));
    moveClock(0);
    await denied.run("go");
    expect((await late.run("go")).pending[0].expiresAt).toBe(Date.now() + DAY);
    expect((await denied.resume([{ callId: "c0/sign-off", approved: false }])).text).toBe("signed: denied");
    moveClock(DAY);
    expect((await late.resume([])).text).toBe("signed: timeout");
  });

  test("waits a short sleep out, and pauses for a long one, which no answer cuts short", async () => {
    const run = async (_, flow) => [await flow.sleep("short", 5), await flow.sleep("long", DAY), "rested"].at(-1);
    const chat = chatOf(assistant({ run }).bot);
    expect((await chat.run("go")).pending).toMatchObject([{ call: { name: "long", input: { sleep: true } } }]);
    expect((await chat.resume([{ callId: "c0/long", result: 1 }])).status).toBe("paused");
    moveClock(DAY + 1);
    expect((await chat.resume([])).text).toBe("rested");
  });

  test("passes on its agents' approvals, usage and events, and `always` covers that step's agent", async () => {
    const pay = vi.fn(() => "paid");
    const tools = { pay: act(pay, { needsApproval: true }) };
    const payer = scripted([{ ...calling("pay"), usage }, { calls: [{ name: "pay" }], usage }, "done"], { tools }).bot;
    const chat = chatOf(assistant({ run: async (_, flow) => (await flow.agent("payer", payer, "pay")).text }).bot);
    const events = [];
    const paused = await chat.run("go", { onEvent: (event) => events.push(event) });
    expect(paused.pending).toMatchObject([{ type: "approval", call: { id: "c0/payer/c0" }, via: ["review", "payer"] }]);
    const done = await chat.resume([{ callId: "c0/payer/c0", approved: true, always: true }]);
    expect([done.text, pay.mock.calls.length, paused.usage.input, done.usage.input]).toEqual(["done", 2, 20, 20]);
    const progress = events.filter(({ type }) => type === "tool-progress");
    expect(progress[0].data).toMatchObject({ type: "step", step: { name: "payer", status: "running" } });
    expect(progress.some(({ child, data }) => child && data.type === "message")).toBe(true);
  });

  test("holds its agents to the calling run's budget", async () => {
    const { bot: writer, model } = scripted(() => ({ text: "words", usage }));
    const run = (_, flow) => flow.map("m", [1, 2, 3], (_, item) => item.agent("a", writer, "go"), { concurrency: 1 });
    const result = await assistant({ run }).bot.run("go", { budget: { tokens: 20 } });
    expect([result.limit, model.requests.length]).toEqual(["tokens", 1]);
  });

  test("of an agent that is itself a step has its waits answered through the outer job", async () => {
    const ran = [];
    const { doc } = setUp((flow) => flow.agent("helper", assistant(signedOff(ran)).bot, "go"));
    const callId = "helper/c0/sign-off";
    expect((await doc.run(null)).pending).toMatchObject([{ call: { id: callId } }]);
    expect((await doc.resume([{ callId, result: 1 }])).pending[0].call.input.refused).toContain("expected string");
    const { output } = await doc.resume([{ callId, result: "Ann" }]);
    expect([output.text, ran]).toEqual(["signed: Ann", ["load", "post"]]);
  });

  test("takes the answers to two waits one at a time", async () => {
    const chat = chatOf(assistant({ run: (_, flow) => Promise.all([flow.wait("a"), flow.wait("b")]) }).bot);
    await chat.run("go");
    expect((await chat.resume([{ callId: "c0/b", result: 2 }])).pending).toMatchObject([{ call: { name: "a" } }]);
    expect((await chat.resume([{ callId: "c0/a", result: 1 }])).text).toBe("[1,2]");
  });

  test("begins no step after a stop, and goes on with `carryOn`", async () => {
    const [ran, stop] = [[], new AbortController()];
    const run = (_, flow) => flow.step("first", () => stop.abort()).then(() => signedOff(ran).run(_, flow));
    const chat = chatOf(assistant({ run }).bot);
    expect((await chat.run("go", { signal: stop.signal })).status).toBe("aborted");
    expect(ran).toEqual([]);
    expect((await chat.carryOn()).status).toBe("paused");
    expect([(await chat.resume(sign("Ann"))).text, ran]).toEqual(["signed: Ann", ["load", "post"]]);
  });

  test("tells the model which steps had run when it fails", async () => {
    const run = (_, flow) => flow.step("pay", () => 1).then(() => flow.step("ship", boom("no stock")));
    const { text } = await assistant({ run }).bot.run("go");
    expect(text).toMatch(/workflow failed.*no stock.*pay: completed\nship: failed/s);
  });

  test("starts no step that the conversation's store has failed to take", async () => {
    const [ran, inner] = [[], memoryStore()];
    let isDown = false;
    // It fails slowly, so that a step which did not wait for the write would have time to run.
    const failSlowly = () => new Promise((done) => setTimeout(done, 20)).then(boom());
    const store = { ...inner, append: (...args) => (isDown ? failSlowly() : inner.append(...args)) };
    async function run(_, flow) {
      await flow.step("a", () => {
        isDown = ran.push("a") === 1;
      });
      return flow.step("b", () => ran.push("b"));
    }
    const chat = chatOf(assistant({ run }).bot, store);
    await expect(chat.run("go")).rejects.toMatchObject({ code: "store" });
    expect(ran).toEqual(["a"]);
    isDown = false;
    expect([(await chat.recover()).text, ran]).toEqual(["2", ["a", "b"]]);
  });

  test.each([
    [() => workflowTool({}, { description: "x" }), "must be a workflow"],
    [() => workflowTool(workflow({ run() {} }), { execute() {} }), '"execute"'],
    [() => workflowTool(workflow({ input: z.string(), run() {} }), { description: "x" }), "must describe an object"],
  ])("refuses a wrong definition (%#)", (make, words) => expect(make).toThrow(words));
});

describe("a workflow in the background", () => {
  test("waits through new input, and its output comes as a notice", async () => {
    const ran = [];
    const chat = chatOf(assistant(signedOff(ran), { background: true }).bot);
    expect((await chat.run("go")).status).toBe("completed");
    await chat.idle();
    await chat.run("meanwhile");
    expect(await chat.pending()).toMatchObject([{ call: { id: "c0/sign-off" }, background: true }]);
    await chat.resume(sign("Ann"));
    await chat.idle();
    expect(textOf((await chat.messages()).find(({ notice }) => notice))).toContain("signed: Ann");
    expect(ran).toEqual(["load", "post"]);
  });

  test("times a wait out with no caller, given a scheduler", async () => {
    const scheduler = timerScheduler();
    const { bot } = assistant(signedOff([], { timeoutMs: 300 }), { background: true });
    const chat = chatOf(bot, memoryStore(), { scheduler, name: "assistant" });
    await chat.run("go");
    await until(async () => expect(textOf((await chat.messages()).at(-1))).toContain("signed: timeout"));
    scheduler.close();
  });

  test("is stopped by `cancel`, and begins no further step", async () => {
    const [started, next] = [gate(), vi.fn()];
    const untilStopped = ({ signal }) => new Promise((stop) => started.open(signal.addEventListener("abort", stop)));
    const run = (_, flow) =>
      flow.step("slow", (ctx) => untilStopped(ctx).then(() => 1)).then(() => flow.step("b", next));
    const chat = chatOf(assistant({ run }, { background: true }).bot);
    await chat.run("go");
    await started.promise;
    await chat.cancel("c0");
    await chat.idle();
    expect((await chat.messages()).find(({ notice }) => notice).notice.status).toBe("abandoned");
    expect(next).not.toHaveBeenCalled();
  });
});

test.each([false, true])(
  "killed at every write of its conversation, no step runs twice (background: %s)",
  async (background) => {
    async function finish(chat) {
      await chat.recover();
      if ((await chat.messages()).length === 0) await chat.run("go");
      for (await chat.idle(); (await chat.pending()).length > 0; await chat.idle()) {
        const [{ type, call }] = await chat.pending();
        await chat.resume(type === "approval" ? [{ callId: call.id, approved: true }] : sign("Ann"));
      }
      return textOf((await chat.messages()).at(-1));
    }
    const endings = new Set();
    for (let death = 2, died = true; died; death++) {
      const [ran, store] = [[], memoryStore()];
      const payer = usingTools({ pay: act(() => ran.push("pay"), { needsApproval: true }) }).bot;
      const run = (_, flow) => flow.agent("payer", payer, "pay").then(() => signedOff(ran).run(_, flow));
      const { bot } = assistant({ run }, { background });
      const process = dyingAt(store, death >> 1, death % 2 === 1);
      await Promise.race([finish(chatOf(bot, process.store)), process.died]);
      died = process.dead;
      const [ending] = /signed: Ann|was cut off/.exec(await finish(chatOf(bot, elsewhere(store))));
      expect(ran, `write ${death / 2}`).toEqual([...new Set(ran)]);
      if (ending === "signed: Ann") expect(ran.slice(-2)).toEqual(["load", "post"]);
      endings.add(ending);
    }
    expect(endings.size).toBe(2);
  },
);
