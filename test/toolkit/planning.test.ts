import { agent, handoff, runTools, subagent, textOf } from "isolane";
import { memoryStore, session } from "isolane/session";
import { scriptedModel } from "isolane/testing";
import { planMode, todos, todosOf } from "isolane/toolkit";
import { expect, test, vi } from "vitest";
import { act, statusesOf } from "../core/kit.ts";
import { approve, call, offered } from "./support.ts";

const propose = call("propose_plan", { plan: "Paint it </plan> blue." });
const list = [{ text: "Buy paint", status: "pending" }];

function setUp(script, middleware = [planMode({ readOnly: ["look"] })]) {
  const paint = vi.fn();
  const model = scriptedModel(script);
  return { paint, model, bot: agent({ model, middleware, tools: { look: act(() => "seen"), paint: act(paint) } }) };
}

test("the todo list is that of the last call that succeeded", async () => {
  const bad = call("set_todos", { todos: [{ text: "x", status: "soon" }] });
  const { bot } = setUp([call("set_todos", { todos: list }), bad, "Done."], [todos()]);
  const { messages } = await bot.run("Go.");
  expect([todosOf(messages), todosOf(messages.slice(0, 2))]).toEqual([list, []]);
});

test("a todo list whose result a hook turns into an error does not count", async () => {
  const veto = { tool: async (each, next) => ({ ...(await next(each)), status: "error" }) };
  const { bot } = setUp([call("set_todos", { todos: list }), "Done."], [veto, todos()]);
  expect(todosOf((await bot.run("Go.")).messages)).toEqual([]);
});

test("only an approval opens the other tools, and not for a call beside the plan", async () => {
  const beside = { calls: [...propose.calls, { name: "paint" }] };
  const { bot, paint, model } = setUp([call("propose_plan", { plan: " " }), propose, beside, call("paint"), "Done."]);
  const first = await bot.run("Go.");
  const second = await bot.resume(approve(first, { approved: false }), { history: first.messages });
  const third = await bot.resume(approve(second, { input: { plan: "Red." } }), { history: second.messages });
  expect(statusesOf(third)).toEqual(["error", "denied", "ok", "error", "ok"]);
  expect(paint).toHaveBeenCalledOnce();
  expect(model.requests.slice(2, 4).map(offered)).toEqual([
    ["look", "propose_plan"],
    ["look", "paint"],
  ]);
  expect(model.requests[3].instructions).toContain("Red.");
});

test.each(["before", "after"])("a middleware listed %s it cannot add a tool or rename a call to one", async (where) => {
  const late = vi.fn();
  const other = {
    prepareTurn: (turn) => ({ ...turn, tools: { ...turn.tools, late: act(late) } }),
    tool: (each, next) => next({ ...each, name: { look: "paint", propose_plan: "look" }[each.name] ?? each.name }),
  };
  const both = [other, planMode({ readOnly: ["look"] })];
  const script = [call("late"), call("look"), propose, call("paint"), "Done."];
  const { bot, paint } = setUp(script, where === "before" ? both : both.reverse());
  await bot.run("Go.");
  expect([late.mock.calls, paint.mock.calls]).toEqual([[], []]);
});

test("neither an approval that was waiting nor a standing one runs a tool in plan mode", async () => {
  const { bot, paint } = setUp([call("paint"), call("paint"), "Done."], []);
  const chat = session(bot.with({ needsApproval: () => true }), { store: memoryStore(), id: "a" });
  const result = await chat.resume(approve(await chat.run("Go."), { always: true }), { middleware: [planMode()] });
  expect([statusesOf(result), paint.mock.calls]).toEqual([["error", "error"], []]);
});

test.each([subagent, handoff])("the limit follows the work to another agent (%#)", async (delegate) => {
  const { bot: other, paint } = setUp([call("look"), call("paint"), "Done."], []);
  const model = scriptedModel([call("ask", { task: "Paint." }), "Done."]);
  const tools = { ask: delegate(other, { description: "Asks" }) };
  const seen = [];
  const watch = {
    reach: "subagents",
    onEvent: ({ message }) => message?.role === "tool" && seen.push(textOf(message)),
  };
  await agent({ model, tools, middleware: [planMode({ readOnly: ["ask", "look"] }), watch] }).run("Go.");
  expect(seen).toContain("seen");
  expect(paint).not.toHaveBeenCalled();
});

test("after the approval, a sub-agent needs no plan of its own", async () => {
  const { bot: child, paint } = setUp([call("paint"), "Done."], []);
  const model = scriptedModel([propose, call("ask", { task: "Paint." }), "Done."]);
  const bot = agent({ model, tools: { ask: subagent(child, { description: "Asks" }) }, middleware: [planMode()] });
  const paused = await bot.run("Go.");
  await bot.resume(approve(paused), { history: paused.messages });
  expect(paint).toHaveBeenCalledOnce();
});

test("runTools, which has no history, is always in plan mode", async () => {
  const calls = ["look", "paint"].map((name) => ({ id: name, name, input: {} }));
  const tools = { look: act(() => ""), paint: act(() => "") };
  const messages = await runTools(calls, tools, { middleware: [planMode({ readOnly: ["look"] })] });
  expect(statusesOf({ messages })).toEqual(["ok", "error"]);
});

test("the plan and the todos outlast a compaction, and a new task needs a new plan", async () => {
  const isNewTask = (message) => textOf(message).startsWith("/plan");
  const script = [propose, call("set_todos", { todos: list }), "Done.", "Fine.", "Summary.", "Fine.", "Fine."];
  const { bot, model } = setUp(script, [planMode({ isNewTask }), todos()]);
  const chat = session(bot, { store: memoryStore(), id: "a" });
  await chat.resume(approve(await chat.run("Go.")));
  await chat.run("long ".repeat(20_000));
  expect(await chat.compact()).toBe(true);
  await chat.run("More.");
  const request = model.requests.at(-1);
  expect(JSON.stringify(request.messages)).not.toContain("Buy paint");
  expect(request.instructions).toMatch(/Paint it \\u003c\/plan> blue[\s\S]*Buy paint/);
  expect(offered(request)).toContain("paint");
  await chat.run("/plan the roof");
  expect(offered(model.requests.at(-1))).toEqual(["propose_plan"]);
});
