import { agent, handoff, subagent } from "isolane";
import { memoryStore, session } from "isolane/session";
import { expect, test, vi } from "vitest";
import * as z from "zod";
import {
  about,
  act,
  calling,
  delegating,
  echoing,
  expectSendable,
  onWire,
  protocols,
  resultTexts,
  scripted,
  statusesOf,
  viaJson,
} from "./kit.ts";

const seen = ({ model }) =>
  model.requests.map(({ instructions, tools }) => [instructions, ...tools.map(({ name }) => name)]);
const approve = ({ call }) => ({ callId: call.id, approved: true });
const to = ({ bot }, more = {}) => handoff(bot, { ...about, ...more });

test("the next agent takes over, also on later turns after JSON, and in that history alone", async () => {
  const billing = scripted(() => "Billing here", {
    instructions: "Bill",
    tools: { refund: act() },
    settings: { temperature: 0 },
  });
  const triage = scripted([calling("billing"), "Triage here"], {
    instructions: "Sort",
    tools: { billing: to(billing) },
  });
  const first = await triage.bot.run("My bill");
  const second = await triage.bot.run("And?", { history: viaJson(first.messages) });
  expect([first.text, second.text]).toEqual(["Billing here", "Billing here"]);
  expect(seen(billing)).toEqual([
    ["Bill", "refund"],
    ["Bill", "refund"],
  ]);
  expect(billing.model.requests[0]).toMatchObject({
    settings: { temperature: 0 },
    messages: first.messages.slice(0, 3),
  });
  expect((await triage.bot.run("Someone else")).text).toBe("Triage here");
  await expectSendable(second);
});

test("agents may hand to each other, until the step limit", async () => {
  const a = scripted(() => calling("next"), {
    instructions: "A",
    tools: { next: handoff(() => b.bot, about) },
    maxSteps: 5,
  });
  const b = scripted(() => calling("next"), { instructions: "B", tools: { next: handoff(() => a.bot, about) } });
  expect(await a.bot.run("Go")).toMatchObject({ status: "limit", limit: "steps" });
  expect([a.model.requests.length, b.model.requests.length]).toEqual([3, 2]);
});

test("an agent made from the first by with() is another agent", async () => {
  const pay = vi.fn();
  const tools = { pay: act(pay), careful: handoff(() => careful, about) };
  const { bot } = scripted([calling("careful"), calling("pay")], { tools });
  const careful = bot.with({ needsApproval: () => true });
  expect((await bot.run("Go")).status).toBe("paused");
  expect(pay).not.toHaveBeenCalled();
});

test("handing back leads to the agent as it was made, under the run's guards, each once", async () => {
  const [own, perRun] = [vi.fn((request, next) => next(request)), vi.fn((request, next) => next(request))];
  const a = scripted([calling("b"), "Back"], {
    instructions: "A",
    tools: { b: handoff(() => b.bot, about) },
    middleware: [{ model: own }],
  });
  const b = scripted([calling("a")], { tools: { a: to(a) } });
  await a.bot.run("Go", { instructions: "Override", middleware: [{ model: perRun }] });
  expect(seen(a)).toEqual([
    ["Override", "b"],
    ["A", "b"],
  ]);
  expect([own.mock.calls.length, perRun.mock.calls.length]).toEqual([3, 3]);
});

test("of two handoffs in a reply the first counts, even if it must wait for approval", async () => {
  for (const needsApproval of [false, true]) {
    const tools = { one: to(scripted(["One"]), { needsApproval }), two: to(scripted(["Two"])) };
    const { bot } = scripted([calling("one", "two")], { tools });
    let result = await bot.run("Go");
    if (needsApproval) result = await bot.resume(result.pending.map(approve), { history: viaJson(result.messages) });
    expect([result.text, ...statusesOf(result)]).toEqual(["One", "ok", "error"]);
    expect(resultTexts(result)[1]).toContain('"one"');
  }
});

test("a call beside a handoff is the first agent's, also after a pause", async () => {
  const third = scripted([]);
  const next = scripted(["Next"], { tools: { pay: to(third) } });
  const { bot } = scripted([calling("next", "pay")], {
    tools: { next: to(next), pay: act(() => "paid", { needsApproval: true }) },
  });
  const paused = await bot.run("Go");
  expect(statusesOf(paused)).toEqual(["ok", "pending"]);
  const done = await bot.resume(paused.pending.map(approve), { history: viaJson(paused.messages) });
  expect([done.text, resultTexts(done)[1]]).toEqual(["Next", "paid"]);
});

test("a handoff that is denied, has bad input or leads nowhere changes nothing", async () => {
  const next = scripted([]);
  const tools = {
    gated: to(next, { needsApproval: true }),
    typed: to(next, { input: z.object({ why: z.string() }) }),
    lost: handoff(() => undefined as any, about),
  };
  const { bot } = scripted([calling("typed"), calling("lost"), calling("gated"), "Still me"], { tools });
  const paused = await bot.run("Go");
  const done = await bot.resume([{ callId: paused.pending[0].call.id, approved: false }], { history: paused.messages });
  expect([done.text, ...statusesOf(done)]).toEqual(["Still me", "error", "error", "denied"]);
  expect(() => handoff({} as any, about)).toThrow("must be an agent");
});

test("the first agent's guards, headers and output stay, beside the next one's", async () => {
  const order = [];
  const mark = (name) => ({
    tool: (call, next) => {
      if (call.name === "free") order.push(name);
      return next(call);
    },
  });
  const asksFor =
    (wanted) =>
    ({ name }) =>
      name === wanted;
  const tools = { x: act(() => ""), y: act(() => ""), free: act(() => "") };
  const next = scripted([calling("x", "y", "free"), '{"ok":true}'], {
    tools,
    needsApproval: asksFor("y"),
    middleware: [mark("next")],
    headers: { b: "2" },
  });
  const output = z.object({ ok: z.boolean() });
  const { bot } = scripted([calling("next")], {
    tools: { next: to(next) },
    needsApproval: asksFor("x"),
    middleware: [mark("root")],
    output,
  });
  const paused = await bot.run("Go", { headers: { a: "1" } });
  expect(paused.pending.map(({ call }) => call.name)).toEqual(["x", "y"]);
  expect(order).toEqual(["root", "next"]);
  expect(next.model.requests[0].headers).toEqual({ a: "1", b: "2" });
  expect((await bot.resume(paused.pending.map(approve), { history: paused.messages })).output).toEqual({ ok: true });
});

test("a session remembers it through an approval, and a rewind undoes it", async () => {
  const billing = scripted([calling("refund"), "Refunded", "Billing again"], {
    tools: { refund: act(() => "", { needsApproval: true }) },
  });
  const triage = scripted([calling("billing"), "Triage"], { tools: { billing: to(billing) } });
  const store = memoryStore();
  const open = () => session(triage.bot, { store, id: "s" });
  const paused = await open().run("Refund me");
  expect((await open().resume(paused.pending.map(approve))).text).toBe("Refunded");
  expect((await open().run("More")).text).toBe("Billing again");
  await open().rewind(paused.messages[0].id);
  expect((await open().run("Hello")).text).toBe("Triage");
});

test("a handoff inside a sub-agent stays inside it", async () => {
  const child = scripted([calling("expert")], { tools: { expert: to(scripted(["Expert"])) } });
  const top = echoing(delegating("child"), { tools: { child: subagent(child.bot, about) } });
  expect((await top.bot.run("Go")).text).toBe("Expert");
  expect(top.model.requests).toHaveLength(2);
});

test.each(protocols)("%s accepts the handoff, and the history from an agent that has no tools", async (protocol) => {
  const { fake, model } = onWire(protocol, [{ calls: [{ name: "next" }] }, "Hello"]);
  const tools = { next: handoff(agent({ model, instructions: "Next" }), about) };
  const result = await agent({ model, tools, settings: { toolChoice: "required" } }).run("Go");
  expect([result.text, fake.refusals, fake.requests[1].tools]).toEqual(["Hello", [], []]);
});

test.each([
  ["required", undefined],
  ["required", "required"],
  [{ name: "refund" }, "required"],
])("the next agent's forced choice %j holds until it is met, after the first agent's %j", async (toolChoice, first) => {
  const billing = scripted([calling("refund"), "Refunded"], {
    tools: { refund: act(() => "done") },
    settings: { toolChoice },
  });
  const tools = { look: act(() => "seen"), billing: to(billing) };
  const triage = scripted([calling("look"), calling("billing")], { tools, settings: { toolChoice: first } });
  expect((await triage.bot.run("My bill")).text).toBe("Refunded");
  expect(billing.model.requests.map(({ settings }) => settings.toolChoice)).toEqual([toolChoice, undefined]);
});

test("an agent that met its forced choice by handing over may answer when it is handed back to", async () => {
  const back = handoff(() => triage.bot, about);
  const billing = scripted([calling("back")], { tools: { back } });
  const settings = { toolChoice: "required" };
  const triage = scripted([calling("billing"), "Not a bill"], { tools: { billing: to(billing) }, settings });
  await triage.bot.run("My bill");
  expect(triage.model.requests.map(({ settings }) => settings.toolChoice)).toEqual(["required", undefined]);
});

test("a forced choice that the next agent has no tool for lets it answer", async () => {
  const billing = scripted(["Billing here"], { settings: { toolChoice: "required" } });
  const triage = scripted([calling("billing")], { tools: { billing: to(billing) } });
  expect((await triage.bot.run("My bill")).text).toBe("Billing here");
});

test("an approval after a hand back holds though the resuming run has another model", async () => {
  const billing = scripted([calling("back")], { tools: { back: handoff(() => triage.bot, about) } });
  const pay = act(() => "paid", { needsApproval: true });
  const triage = scripted([calling("toBilling"), calling("pay"), "Done"], { tools: { toBilling: to(billing), pay } });
  const { pending, messages } = await triage.bot.run("Go");
  const done = await triage.bot.resume(pending.map(approve), { history: messages, model: scripted([]).model });
  expect(resultTexts(done).at(-1)).toBe("paid");
});
