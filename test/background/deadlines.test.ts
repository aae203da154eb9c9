import { agent, subagent, textOf } from "isolane";
import { session, timerScheduler } from "isolane/session";
import { afterEach, beforeEach, describe, expect, test, vi } from "vitest";
import { approve, caller, does, elsewhere, failure, lines, noticesIn, outcomes, rig } from "./support.ts";

const DAY = 86_400_000;
beforeEach(() => vi.useFakeTimers({ toFake: ["Date", "setTimeout", "clearTimeout"] }));
afterEach(() => vi.useRealTimers());

function refunding(more = {}, sessionOptions = {}, agentOptions = {}) {
  const execute = vi.fn(() => "refunded");
  const refund = does(execute, { needsApproval: true, approvalTimeoutMs: DAY, ...more });
  return { execute, refund, ...rig({ refund }, agentOptions, sessionOptions) };
}

describe.each([[{}], [{ background: true }]])("an approval with a deadline, on a tool with %o", (more) => {
  const denial = async (chat) => (await chat.messages()).map(textOf).find((text) => text.includes("in time"));

  test("runs if it is answered in time", async () => {
    const { chat, execute } = refunding(more);
    const { pending } = await chat.run("call refund");
    expect(pending[0].expiresAt).toBe(Date.now() + DAY);
    vi.setSystemTime(Date.now() + DAY - 1);
    await chat.resume(pending.map(approve));
    await chat.idle();
    expect(execute).toHaveBeenCalledOnce();
  });

  test("holds with no scheduler: a late answer is a conflict, and the model is told", async () => {
    const { chat, execute, store } = refunding(more);
    const { pending } = await chat.run("call refund");
    expect(Math.max(...(await store.read("s")).map(({ v }) => v))).toBe(2);
    vi.setSystemTime(Date.now() + DAY);
    expect(await chat.pending()).toEqual([]);
    expect((await failure(chat.resume(pending.map(approve)))).code).toBe("conflict");
    await chat.idle();
    expect((await failure(chat.resume(pending.map(approve)))).code).toBe("conflict");
    expect([await denial(chat), (await chat.messages()).at(-1).role, execute.mock.calls]).toEqual([
      expect.any(String),
      "assistant",
      [],
    ]);
  });

  test("is known to the model in the first request after it", async () => {
    const { chat, model } = refunding(more);
    await chat.run("call refund");
    vi.setSystemTime(Date.now() + DAY);
    const before = model.requests.length;
    await chat.run("any news?");
    await chat.idle();
    expect(model.requests[before].messages.map(textOf).join()).toContain("denied");
    expect(model.requests).toHaveLength(before + 1);
  });

  test("is denied by the scheduler, with nobody watching", async () => {
    const { chat, model } = refunding(more, { scheduler: timerScheduler() });
    await chat.run("call refund");
    await vi.advanceTimersByTimeAsync(DAY - 1000);
    expect([await denial(chat), vi.getTimerCount()]).toEqual([undefined, 1]);
    await vi.advanceTimersByTimeAsync(30_000);
    expect(textOf(model.requests.at(-1).messages.at(-1))).toContain("in time");
    expect(vi.getTimerCount()).toBe(0);
  });

  test("holds inside a sub-agent", async () => {
    const { execute, refund } = refunding();
    const child = agent({ model: caller(), tools: { refund } });
    const ask = { ...subagent(child, { description: "d", ...more }) };
    const { chat } = rig({ ask: { ...ask, execute: (_, ctx) => ask.execute({ task: "call refund" }, ctx) } });
    await chat.run("call ask");
    await chat.idle();
    const pending = await chat.pending();
    vi.setSystemTime(pending[0].expiresAt);
    expect((await failure(chat.resume(pending.map(approve)))).code).toBe("conflict");
    await chat.idle();
    expect([(await chat.messages()).at(-1).role, await chat.pending(), execute.mock.calls]).toEqual([
      "assistant",
      [],
      [],
    ]);
  });
});

test("a background call is listed as denied from its deadline on", async () => {
  const { chat } = refunding({ background: true });
  const { pending } = await chat.run("call refund");
  vi.setSystemTime(Date.now() + DAY);
  const listed = await chat.background();
  expect(listed).toMatchObject([{ state: "ended", status: "denied" }]);
  expect(await chat.cancel(pending[0].call.id)).toBe(false);
  await chat.idle();
  expect(await chat.background()).toEqual(listed);
});

test("a run with no session keeps a deadline too", async () => {
  const { assistant, execute } = refunding();
  const { pending, messages: history } = await assistant.run("call refund");
  vi.setSystemTime(Date.now() + DAY);
  expect((await failure(assistant.resume(pending.map(approve), { history }))).code).toBe("conflict");
  expect(lines((await assistant.resume([], { history })).newMessages)).toEqual(["refund:denied", "assistant:started"]);
  expect(execute).not.toHaveBeenCalled();
});

test("carryOn does not use an approval whose deadline has passed", async () => {
  const { chat, execute } = refunding();
  const { pending } = await chat.run("call refund");
  await failure(chat.resume(pending.map(approve), { middleware: [{ run: () => Promise.reject(new Error("down")) }] }));
  vi.setSystemTime(Date.now() + DAY);
  expect(lines((await chat.carryOn()).messages).slice(-2)).toEqual(["refund:denied", "assistant:started"]);
  expect(execute).not.toHaveBeenCalled();
});

describe("scheduled input", () => {
  test("starts one run at its time, as its caller, unless it was replaced or taken back", async () => {
    const app = ({ caller }) => `app of ${caller}`;
    const { chat, model } = rig({}, {}, { scheduler: timerScheduler(), app });
    const at = Date.now() + DAY;
    await chat.schedule({ input: "old", at, name: "reminder" });
    await chat.schedule({ input: "new", at: at + 60_000, name: "reminder", caller: "ann" });
    expect(await chat.unschedule(await chat.schedule({ input: "never", at }))).toBe(true);
    await vi.advanceTimersByTimeAsync(DAY);
    expect(await chat.messages()).toEqual([]);
    await vi.advanceTimersByTimeAsync(DAY);
    expect(lines(await chat.messages())).toEqual(["user:new", "assistant:re new"]);
    expect([model.requests[0].context.app, await chat.unschedule("reminder")]).toEqual(["app of ann", false]);
  });

  test("as a notice denies nothing, and enters after the answer", async () => {
    const { chat } = refunding({ approvalTimeoutMs: undefined }, { scheduler: timerScheduler() });
    const { pending } = await chat.run("call refund");
    await chat.schedule({ input: "A day has passed.", at: Date.now() + DAY, name: "tick", notice: true });
    await vi.advanceTimersByTimeAsync(2 * DAY);
    expect([await chat.pending(), await outcomes(chat)]).toEqual([pending, []]);
    expect((await chat.resume(pending.map(approve))).text).toBe("noted tick");
    expect(noticesIn(await chat.messages())).toMatchObject([{ notice: { type: "scheduled", name: "tick" } }]);
  });

  test("that a run hook refuses is not tried for ever", async () => {
    const run = vi.fn(() => Promise.reject(new Error("no")));
    const { chat } = rig({}, { middleware: [{ run }] }, { scheduler: timerScheduler() });
    await chat.schedule({ input: "hello", at: 0 });
    await vi.advanceTimersByTimeAsync(DAY);
    expect([run.mock.calls.length, vi.getTimerCount()]).toEqual([1, 0]);
  });

  test("needs a scheduler", async () => {
    expect((await failure(rig({}).chat.schedule({ input: "hello", at: 0 }))).message).toContain("scheduler");
  });
});

test("a wake-up that comes twice, early or for a deleted id runs nothing", async () => {
  let wake;
  const scheduler = { wake: async () => {}, listen: (_, onWake) => (wake = onWake) };
  const { chat, model, store } = rig({}, {}, { scheduler });
  await chat.schedule({ input: "hello", at: Date.now() + DAY });
  await Promise.all([wake("s"), wake("gone")]);
  expect([model.requests, await store.list()]).toEqual([[], ["s"]]);
  vi.setSystemTime(Date.now() + DAY);
  await Promise.all([wake("s"), wake("s")]);
  await chat.idle();
  await wake("s");
  expect(model.requests).toHaveLength(1);
});

test("a run is refused, with nothing stored, if its wake-up cannot be asked for", async () => {
  const { assistant, store } = rig({});
  const scheduler = { wake: () => Promise.reject(new Error("down")), listen() {} };
  const error = await failure(session(assistant, { store: elsewhere(store), id: "s", scheduler }).run("hello"));
  expect([error.code, error.message, await store.list()]).toEqual(["store", "The scheduler failed: down", []]);
});
