import { agent, subagent, textOf, toolResult } from "isolane";
import { scopeOf } from "isolane/extension";
import { session } from "isolane/session";
import { scriptedModel } from "isolane/testing";
import { describe, expect, test, vi } from "vitest";
import {
  approve,
  caller,
  calling,
  does,
  elsewhere,
  expectValid,
  failure,
  gate,
  lines,
  never,
  noticesIn,
  outcomes,
  rig,
  states,
  until,
} from "./support.ts";

const background = { background: true };

function held(more = {}) {
  const release = gate();
  const execute = vi.fn(async (_, { signal }) => {
    await Promise.race([release.opened, new Promise((_, reject) => signal.addEventListener("abort", reject))]);
    return "found";
  });
  return { release: release.open, execute, tool: does(execute, { ...background, ...more }) };
}

describe("a background call", () => {
  test("gets a result at once, lets the conversation go on, and reports once", async () => {
    const { release, execute, tool } = held();
    const { chat, model, store } = rig({ research: tool });
    const first = await chat.run("call research");
    expect(first.messages[2]).toMatchObject({ status: "ok", background: true });
    expect((await chat.run("any news?")).text).toBe("re any news?");
    expect(await states(chat)).toEqual(["running"]);
    release();
    await chat.idle();
    const messages = await chat.messages();
    const callId = first.messages[2].callId;
    expect(messages.at(-2)).toMatchObject({
      role: "user",
      notice: { type: "call", callId, name: "research", status: "ok" },
    });
    expect(textOf(model.requests.at(-1).messages.at(-1))).toMatch(/not the user's words.*\nfound\n\[end of notice/);
    expect([textOf(messages.at(-1)), execute.mock.calls.length]).toEqual(["noted research", 1]);
    expect(await chat.background()).toMatchObject([{ callId, state: "ended", status: "ok" }]);
    expect((await store.read("s")).find(({ background }) => background).v).toBe(2);
    await expectValid(messages);
  });

  test("is an ordinary call in a run with no session, and inside a sub-agent", async () => {
    const { assistant } = rig({ research: does(() => "found", background) });
    expect(textOf((await assistant.run("call research")).messages[2])).toBe("found");
    const child = agent({
      model: scriptedModel(({ messages }) => (messages.length > 1 ? textOf(messages.at(-1)) : calling("research"))),
      tools: { research: does(() => "found", background) },
    });
    const { chat } = rig({ child: subagent(child, { description: "d" }) });
    expect(textOf((await chat.run("call child")).messages[2])).toBe("found");
  });

  test.each([{ endsRun: true }, { exclusive: true }, { execute: undefined }])("cannot go with %o", (more) => {
    expect(() => does(() => "", { ...background, ...more })).toThrow(/"background"/);
  });

  test("reports at the next boundary of a run that is going on", async () => {
    const { release, tool } = held();
    const wait = does(async () => {
      release();
      await until(async () => (await states(chat))[0] === "ended");
    });
    const { chat } = rig({ research: tool, wait });
    await chat.run("call research");
    expect((await chat.run("call wait")).text).toBe("noted research");
    await chat.idle();
    expect((await chat.runs()).filter(({ callId }) => !callId)).toHaveLength(2);
  });

  test("waits behind a call that waits, and denies nothing", async () => {
    const { release, tool } = held();
    const { chat } = rig({ research: tool, pay: does(() => "paid", { needsApproval: true }) });
    await chat.run("call research");
    const { pending } = await chat.run("call pay");
    release();
    await chat.idle();
    expect([await outcomes(chat), await chat.pending()]).toEqual([[], pending]);
    await chat.resume(pending.map(approve));
    expect(lines(await chat.messages()).slice(-3)).toEqual([
      "pay:ok",
      expect.stringContaining("found"),
      "assistant:noted research",
    ]);
  });

  test("has the hooks, the app and the options of its run, and a state and clean-up of its own", async () => {
    const seen = [];
    const cleaned = [];
    const middleware = {
      prepareTurn(turn, ctx) {
        scopeOf(ctx).state(middleware, () => scopeOf(ctx).defer(() => cleaned.push(ctx.runId)));
        return turn;
      },
      tool: async (call, next) => {
        const result = await next(call);
        return result.background ? result : { content: textOf(result).toUpperCase() };
      },
    };
    const { chat } = rig({
      research: does((_, ctx) => seen.push(ctx.app, ctx.session.id, ctx.messages.length) && "found", background),
    });
    await chat.run("call research", { app: "ann", middleware: [middleware] });
    await chat.idle();
    expect(seen).toEqual(["ann", "s", 2]);
    expect(textOf(noticesIn(await chat.messages())[0])).toContain("FOUND");
    expect(cleaned.toSorted()).toEqual((await chat.runs()).map(({ id }) => id).sort());
  });

  test("does not start if a tool hook turns it down", async () => {
    const { execute, tool } = held();
    const refuse = { tool: async (call, next) => ({ ...(await next(call)), status: "denied" }) };
    const { chat } = rig({ research: tool }, { middleware: [refuse] });
    await chat.run("call research");
    await chat.idle();
    expect([await chat.background(), execute.mock.calls]).toEqual([[], []]);
  });

  test("shows its progress to another process, and gives the page its data", async () => {
    const release = gate();
    const research = does(async (_, { emit }) => {
      emit({ read: 3 });
      await release.opened;
      return toolResult({ content: [{ type: "source", url: "https://example.com/a" }], data: { rows: 2 } });
    }, background);
    const { chat, assistant, store } = rig({ research });
    await chat.run("call research");
    const other = session(assistant, { store: elsewhere(store), id: "s" });
    await until(async () => (await other.background())[0].progress);
    expect((await other.background())[0].progress).toEqual({ read: 3 });
    release.open();
    await chat.idle();
    const [notice] = noticesIn(await other.messages());
    expect([notice.notice.data, textOf(notice)]).toEqual([{ rows: 2 }, expect.stringContaining("example.com/a")]);
  });

  test("whose tool has gone ends with an error", async () => {
    const { chat, store } = rig({ refund: held({ needsApproval: true }).tool });
    const { pending } = await chat.run("call refund");
    const deployed = session(agent({ model: caller() }), { store, id: "s" });
    await deployed.resume(pending.map(approve));
    await deployed.idle();
    expect(await outcomes(chat)).toEqual(["refund:error"]);
  });
});

describe("its approval", () => {
  test("pauses no run, waits through new input, and is answered once", async () => {
    const refund = vi.fn((_, { app }) => `refunded by ${app}`);
    const { chat } = rig({ refund: does(refund, { ...background, needsApproval: true }) });
    const first = await chat.run("call refund");
    expect(first).toMatchObject({ status: "completed", pending: [{ type: "approval", background: true }] });
    await chat.run("any news?");
    await chat.idle();
    expect([await chat.pending(), await states(chat)]).toEqual([first.pending, ["waiting"]]);
    expect(await chat.resume(first.pending.map(approve), { app: "staff" })).toMatchObject({
      status: "completed",
      pending: [],
    });
    expect((await failure(chat.resume(first.pending.map(approve)))).code).toBe("conflict");
    await chat.idle();
    expect([await outcomes(chat), refund.mock.results.map(({ value }) => value)]).toEqual([
      ["refund:ok"],
      ["refunded by staff"],
    ]);
  });

  test("is answered while a run is going on", async () => {
    const { execute, tool } = held({ needsApproval: true });
    const { chat } = rig({ refund: tool, hang: does(never) });
    const { pending } = await chat.run("call refund");
    const running = chat.run("call hang");
    await chat.resume(pending.map(approve));
    await until(() => execute.mock.calls.length > 0);
    await chat.delete();
    expect((await running).status).toBe("aborted");
  });

  test("is denied with its reason, edited, or given for good", async () => {
    const refund = vi.fn(({ sum }) => `sum ${sum}`);
    const { chat } = rig({ refund: does(refund, { ...background, needsApproval: true }) });
    const [no, edited] = (await chat.run("call refund refund")).pending;
    await chat.resume([
      { callId: no.call.id, approved: false, reason: "Too old." },
      { ...approve(edited), input: { sum: 5 }, always: true },
    ]);
    await chat.idle();
    expect(noticesIn(await chat.messages()).map(textOf)).toEqual([
      expect.stringContaining("Too old."),
      expect.stringMatching(/"sum":5.*\nsum 5/),
    ]);
    expect((await chat.run("call refund")).pending).toEqual([]);
    await chat.idle();
    expect(refund).toHaveBeenCalledTimes(2);
  });

  test("inside a background sub-agent goes on from the pause, and its usage is counted", async () => {
    const [look, pay] = [vi.fn(() => "seen"), vi.fn(() => "paid")];
    const usage = { input: 7, output: 3 };
    const model = scriptedModel(({ messages }) => ({
      usage,
      ...(messages.length > 1 ? { text: "all done" } : calling("look", "pay")),
    }));
    const child = agent({ model, tools: { look: does(look), pay: does(pay, { needsApproval: true }) } });
    const onUsage = vi.fn();
    const { chat } = rig(
      { child: subagent(child, { description: "d", ...background }) },
      { middleware: [{ onUsage }] },
    );
    await chat.run("call child");
    await chat.idle();
    const pending = await chat.pending();
    expect(pending).toMatchObject([{ via: ["child"], call: { name: "pay" }, background: true }]);
    await chat.resume(pending.map(approve));
    await chat.idle();
    expect(textOf(noticesIn(await chat.messages())[0])).toContain("all done");
    expect([look.mock.calls.length, pay.mock.calls.length]).toEqual([1, 1]);
    expect((await chat.runs()).filter(({ callId }) => callId)).toMatchObject([
      { status: "paused", usage },
      { status: "completed", usage },
    ]);
    expect(onUsage.mock.calls.filter(([spent]) => spent.usage.input === 7)).toHaveLength(2);
  });
});

describe("ending one", () => {
  test("cancel stops a running call, from any process, and closes one that waits or queues", async () => {
    const { execute, tool } = held();
    const { chat, assistant, store } = rig(
      { research: tool, refund: held({ needsApproval: true }).tool },
      {},
      { background: { concurrency: 1 } },
    );
    await chat.run("call research research refund");
    await until(() => execute.mock.calls.length > 0);
    const [running, queued, waiting] = await chat.background();
    const other = session(assistant, {
      store: elsewhere(store, { lock: store.lock }),
      id: "s",
      background: { concurrency: 1 },
    });
    for (const { callId } of [waiting, queued, running]) expect(await other.cancel(callId)).toBe(true);
    await chat.idle();
    expect((await outcomes(chat)).sort()).toEqual(["refund:denied", "research:abandoned", "research:interrupted"]);
    expect([await chat.cancel(running.callId), await chat.cancel("unknown"), execute.mock.calls.length]).toEqual([
      false,
      false,
      1,
    ]);
  });

  test("stop spares it, and deleting ends it and leaves nothing", async () => {
    const { execute, tool } = held();
    const { chat, store } = rig({ research: tool });
    await chat.run("call research");
    await until(() => execute.mock.calls.length > 0);
    await chat.stop();
    const { signal } = execute.mock.calls[0][1];
    expect(signal.aborted).toBe(false);
    await chat.delete();
    await chat.idle();
    expect([signal.aborted, await store.list()]).toEqual([true, []]);
  });

  test("a rewind ends a call whose message it removes, and an outcome that it removes enters again", async () => {
    const [kept, removed] = [held(), held()];
    const { chat } = rig({ kept: kept.tool, removed: removed.tool });
    await chat.run("call kept");
    const [question] = (await chat.run("call removed")).newMessages;
    kept.release();
    await until(async () => textOf((await chat.messages()).at(-1)) === "noted kept");
    expect((await failure(chat.rewind(noticesIn(await chat.messages())[0].id))).message).toContain("notice");
    await chat.rewind(question.id);
    await chat.idle();
    await until(() => removed.execute.mock.calls[0][1].signal.aborted);
    expect([await outcomes(chat), kept.execute.mock.calls.length]).toEqual([["kept:ok"], 1]);
  });

  test("a fork closes it with a notice, and only the original runs it", async () => {
    const { release, execute, tool } = held({ needsApproval: true });
    const { chat } = rig({ refund: tool });
    const { pending } = await chat.run("call refund");
    const copy = await chat.fork("copy");
    expect([await outcomes(copy), await copy.pending()]).toEqual([["refund:abandoned"], []]);
    await failure(copy.resume(pending.map(approve)));
    await chat.resume(pending.map(approve));
    release();
    await Promise.all([chat.idle(), copy.idle()]);
    expect(execute).toHaveBeenCalledOnce();
  });

  test("a rewind in a fork keeps the notice for as long as its call", async () => {
    const { chat } = rig({ refund: held({ needsApproval: true }).tool });
    const first = await chat.run("call refund");
    const second = await chat.run("any news?");
    const copy = await chat.fork("copy");
    await copy.rewind(second.newMessages[0].id);
    expect(await outcomes(copy)).toEqual(["refund:abandoned"]);
    const third = await copy.run("hello");
    expectValid(third.messages);
    await copy.rewind(third.newMessages[0].id);
    expect(await outcomes(copy)).toEqual(["refund:abandoned"]);
    await copy.rewind(first.newMessages[0].id);
    expect(await copy.messages()).toEqual([]);
  });
});

describe("bounds", () => {
  test("four run at once, and the rest queue in order", async () => {
    const { release, execute, tool } = held();
    const { chat } = rig({ a: tool });
    await chat.run("call a a a a a a");
    await until(() => execute.mock.calls.length === 4);
    expect(await states(chat)).toEqual(["running", "running", "running", "running", "queued", "queued"]);
    release();
    await chat.idle();
    expect([(await outcomes(chat)).length, execute.mock.calls.length]).toEqual([6, 6]);
  });

  test("each has a budget", async () => {
    const model = scriptedModel(() => ({ calls: [{ name: "t" }], usage: { input: 100, output: 0 } }));
    const child = agent({ model, tools: { t: does(() => "") } });
    const { chat } = rig(
      { child: subagent(child, { description: "d", ...background }) },
      {},
      { background: { budget: { tokens: 250 } } },
    );
    await chat.run("call child");
    await chat.idle();
    expect([await outcomes(chat), model.requests.length]).toEqual([["child:error"], 3]);
  });

  test("outcomes that lead to more calls come to an end, until a person speaks", async () => {
    const again = vi.fn(() => "more");
    const model = scriptedModel(({ messages }) =>
      messages.at(-1).role === "user" ? { calls: [{ name: "again" }] } : "ok",
    );
    const { chat } = rig({ again: does(again, background) }, { model });
    await chat.run("go");
    await chat.idle();
    expect(again).toHaveBeenCalledTimes(5);
    expect(textOf((await chat.messages()).at(-2))).toContain("Ask the user");
    await chat.run("go on");
    await chat.idle();
    expect(again).toHaveBeenCalledTimes(10);
  });
});
