import { agent, handoff, spawner, subagent, textOf } from "isolane";
import { mcp } from "isolane/mcp";
import { memoryStore, session } from "isolane/session";
import { scriptedModel } from "isolane/testing";
import { planMode, todos, todosOf, toolSearch } from "isolane/toolkit";
import { describe, expect, test } from "vitest";
import { doomed } from "../background/doomed.ts";
import { statusesOf } from "../core/kit.ts";
import { officialServer } from "../mcp/official.ts";
import { approving, asking, chatWith, elsewhere, idle, lists, obedient, spawning } from "../spawner/support.ts";
import { call, offered } from "./support.ts";

const propose = asking(["propose_plan", { plan: "Mail them." }]);
const both = asking(["search"], ["mail"]);

test.each(["before", "after"])("with mcp() %s it, only the read-only tools reach the server", async (where) => {
  const { fetch, log } = officialServer("stateless");
  const pair = [mcp({ url: "http://127.0.0.1/mcp", fetch }), planMode({ readOnly: ["add"] })];
  const chat = chatWith(agent({ model: obedient(), middleware: where === "before" ? pair : pair.reverse() }));
  const called = () => log.filter(({ method }) => method === "tools/call").map(({ params }) => params.name);
  await chat.run(asking(["add", { a: 1, b: 2 }], ["whoami"]));
  expect(called()).toEqual(["add"]);
  await chat.resume(approving((await chat.run(propose)).pending));
  await chat.run(asking(["whoami"]));
  expect(called()).toEqual(["add", "whoami"]);
});

const tools = ["search", "mail"];
const ways = {
  "a worker": spawning({ task: both, tools }),
  "a worker in the background": spawning({ task: both, tools, background: true }),
  "a worker's worker": spawning({ task: spawning({ task: both, tools }), tools: [...tools, "spawn_worker"] }),
  "a named agent": spawning({ task: both, agent: "clerk" }),
  "a named agent whose own plan mode is off": spawning({ task: both, agent: "free" }),
  "a sub-agent in the background": asking(["ask", { task: both }]),
  "a handoff inside a worker": spawning({ task: asking(["pass"]), agent: "desk" }),
};

describe.each(Object.entries(ways))("%s", (_, request) => {
  function setUp(readOnly: string[]) {
    const { tools, ran } = lists();
    const clerk = agent({ model: obedient(), tools });
    const taker = clerk.with({
      model: scriptedModel(({ messages }) => (messages.length > 3 ? "Done." : { calls: JSON.parse(both) })),
    });
    const agents = {
      clerk,
      free: clerk.with({ middleware: [planMode(false)] }),
      desk: agent({ model: obedient(), tools: { pass: handoff(taker, { description: "Passes" }) } }),
    };
    const ask = subagent(clerk, { description: "Asks", background: true });
    const own = { ...spawner({ tools, agents, maxDepth: 2 }), ask };
    return { ran, chat: chatWith(agent({ model: obedient(), tools: own, middleware: [planMode({ readOnly })] })) };
  }

  test("runs only read-only tools until the plan is approved", async () => {
    const { chat, ran } = setUp(["spawn_worker", "ask", "pass", "search"]);
    await chat.run(request);
    await chat.idle();
    expect(ran).toEqual(["search"]);
    await chat.resume(approving((await chat.run(propose)).pending));
    await chat.run(request);
    await chat.idle();
    expect(ran).toEqual(["search", "search", "mail"]);
  });

  test("does not start unless it is listed as read-only", async () => {
    const { chat, ran } = setUp(["search"]);
    expect(statusesOf(await chat.run(request))).toEqual(["error"]);
    expect([ran, await chat.background()]).toEqual([[], []]);
  });
});

test("a worker cannot approve a plan for its parent, by a call or by its report", async () => {
  const { tools, ran } = lists();
  const middleware = [planMode({ readOnly: ["spawn_worker"] })];
  const chat = chatWith(agent({ model: obedient(), tools: { ...tools, ...spawner() }, middleware }));
  const result = await chat.run(spawning({ task: propose }));
  expect([result.pending, result.text]).toEqual([[], expect.stringContaining('no tool "propose_plan"')]);
  await chat.run(both);
  expect(ran).toEqual([]);
});

test("the plan, the todos and the found tools outlast a crash at any write, and a compaction", async () => {
  const list = [{ text: "Mail", status: "pending" }];
  const turns = [
    call("mail"),
    call("propose_plan", { plan: "Mail them." }),
    call("set_todos", { todos: list }),
    call("find_tools", { query: "mail" }),
  ];
  for (let point = 0; ; point++) {
    const { tools, ran } = lists();
    const model = scriptedModel(({ messages }) => {
      const isFirstTask = textOf(messages.findLast(({ role }) => role === "user")) === "Go.";
      return (isFirstTask && turns[messages.filter(({ role }) => role === "assistant").length]) || "Done.";
    });
    const bot = agent({ model, tools, middleware: [toolSearch({ always: ["set_todos"] }), planMode(), todos()] });
    async function finish(chat) {
      await chat.recover();
      if ((await chat.messages()).length === 0) await chat.run("Go.");
      const pending = await chat.pending();
      if (pending.length > 0) await chat.resume(approving(pending));
    }
    const store = memoryStore();
    const { mortal, died, hasDied } = doomed(store, point >> 1, point % 2 === 1, true);
    await Promise.race([finish(session(bot, { store: mortal, id: "s", pollMs: 1e9 })), died]);
    if (!hasDied()) return expect(point).toBeGreaterThan(10);
    await idle();

    const chat = chatWith(bot, elsewhere(store, { lock: store.lock }));
    await finish(chat);
    await chat.run("long ".repeat(20_000));
    expect(await chat.compact()).toBe(true);
    await chat.run("More.");
    const request = model.requests.at(-1);
    expect(JSON.stringify(request.messages)).not.toMatch(/find_tools|set_todos|propose_plan/);
    expect([ran, todosOf(await chat.messages()), offered(request)], `point ${point}`).toEqual([
      [],
      list,
      ["find_tools", "mail", "set_todos"],
    ]);
    expect(request.instructions).toMatch(/Mail them[\s\S]*"text":"Mail"/);
  }
});
