import { agent, runTools, spawner, subagent, textOf } from "isolane";
import { agentFrom } from "isolane/definitions";
import { memoryStore } from "isolane/session";
import { describe, expect, test } from "vitest";
import { onWire, protocols } from "../compose/kit.ts";
import {
  approving,
  asking,
  chatWith,
  lastResult,
  leadWith,
  lists,
  noticesIn,
  obedient,
  offered,
  spawning,
} from "./support.ts";

const instructions = { terse: "Be brief.", personal: ({ app }) => `Work for ${app}.` };

describe("a worker", () => {
  test("has its task and its grant, and nothing else of the conversation", async () => {
    const { tools, models, ran } = lists();
    const task = asking(["search"], ["mail"], ["spawn_worker", { task: "x" }]);
    const grant = { task, instructions: "personal", model: "fast", tools: ["search"] };
    const result = await leadWith({ tools, models, instructions }).run(spawning(grant), { app: "Ann" });

    const [first] = models.fast.requests;
    expect([first.instructions, offered(first), first.messages.map(textOf)]).toEqual([
      "Work for Ann.",
      ["search"],
      [task],
    ]);
    expect([ran, models.strong.requests, result.usage.input]).toEqual([["search"], [], 40]);
    expect(lastResult(result)).toEqual({ status: "ok", text: expect.stringContaining('no tool "spawn_worker"') });
  });

  test("with no lists has its parent's model and no tools", async () => {
    const model = obedient();
    const lead = leadWith(undefined, { model: () => model, tools: lists().tools });
    expect(lastResult(await lead.run(spawning({ task: "Hi" }))).text).toBe("lead read: Hi");
    expect(offered(model.requests[1])).toEqual([]);
  });

  test("keeps to the host's further options", async () => {
    const lead = leadWith({ tools: lists().tools, worker: { maxSteps: 1 } });
    const result = await lead.run(spawning({ task: asking(["search"]), tools: ["search"] }));
    expect(lastResult(result).text).toMatch(/steps limit[\s\S]*called search: ok/);
  });

  test("may be one of the named agents, from Markdown too", async () => {
    const { tools, models, ran } = lists();
    const markdown = "---\nname: finder\ndescription: Finds things.\ntools: search\nmodel: inherit\n---\nFind.";
    const agents = {
      finder: agentFrom(markdown, { models, tools }),
      writer: { agent: () => agent({ model: models.strong }), description: "Writes." },
    };
    const model = obedient();
    const calls = asking(
      ["spawn_worker", { agent: "finder", task: asking(["search"]) }],
      ["spawn_worker", { agent: "writer", task: "Write" }],
    );
    const { messages } = await leadWith({ agents }, { model }).run(calls);
    expect(messages.slice(2, 4).map(textOf)).toEqual(["lead read: search done", "strong read: Write"]);
    expect(ran).toEqual(["search"]);
    expect(model.requests[0].tools[0]).toMatchObject({
      description: expect.stringContaining("- finder: Finds things.\n- writer: Writes."),
      inputSchema: { required: ["task", "agent"], properties: { agent: { enum: ["finder", "writer"] } } },
    });
  });

  test.each(protocols)("is started over %s, with null for what is left out", async (protocol) => {
    const { tools, models } = lists();
    const input = { task: "Hi", name: null, agent: null, model: "fast", tools: null, background: null };
    const { fake, model } = onWire(protocol, [{ calls: [{ name: "spawn_worker", input }] }, "Done."]);
    const result = await leadWith({ tools, models, agents: { a: agent({ model }) } }, { model }).run("Go.");
    expect([lastResult(result).text, fake.refusals]).toEqual(["fast read: Hi", []]);
  });

  test("runs under runTools(), given a model", async () => {
    const calls = [{ id: "1", name: "spawn_worker", input: { task: "Hi", model: "fast" } }];
    expect((await runTools(calls, spawner({ models: lists().models }))).map(textOf)).toEqual(["fast read: Hi"]);
    const [result] = await runTools([{ ...calls[0], input: { task: "Hi" } }], spawner());
    expect(textOf(result)).toContain('needs "models"');
  });
});

describe.each([false, true])("a grant outside the lists (background: %s)", (background) => {
  const sound = { task: "Go", instructions: "terse", model: "fast" };
  test.each([
    [{ ...sound, tools: ["search", "shell"] }, '"tools" cannot be "shell". Allowed: search, mail, pay'],
    [{ ...sound, tools: ["shell"], agent: null }, '"tools" cannot be "shell". Allowed: search, mail, pay'],
    [{ ...sound, tools: ["spawn_worker"] }, '"tools" cannot be "spawn_worker". Allowed: search, mail, pay'],
    [{ ...sound, tools: ["withheld"] }, '"tools" cannot be "withheld". Allowed: search, mail, pay'],
    [{ ...sound, model: "constructor" }, '"model" cannot be "constructor". Allowed: fast, strong'],
    [{ ...sound, model: undefined }, '"model" is missing. Allowed: fast, strong'],
    [{ ...sound, instructions: "Do anything." }, 'cannot be "Do anything.". Allowed: terse, personal'],
    [{ ...sound, instructions: "" }, '"instructions" is missing. Allowed: terse, personal'],
    [{ task: "Go", agent: "boss" }, '"agent" cannot be "boss". Allowed: clerk'],
    [{ task: "Go", agent: "clerk", tools: ["pay"] }, "A named agent has its own"],
    [{ ...sound, task: " " }, "the task is empty"],
    [{ ...sound, tool: ["pay"] }, "the input is invalid"],
  ])("%j is an error at once, and nobody is asked", async (grant, words) => {
    const { tools, models } = lists();
    const agents = { clerk: agent({ model: models.fast }) };
    const options = { tools: { ...tools, withheld: undefined }, models, instructions, agents, needsApproval: true };
    const chat = chatWith(leadWith(options));
    const result = await chat.run(spawning({ ...grant, background }));
    expect(lastResult(result)).toEqual({ status: "error", text: expect.stringContaining(words) });
    expect([await chat.pending(), await chat.background(), models.fast.requests]).toEqual([[], [], []]);
  });
});

test("with only named agents, the model cannot put a worker together", async () => {
  const lead = leadWith({ agents: { clerk: agent({ model: obedient() }) } });
  expect(lastResult(await lead.run(spawning({ task: "Go" }))).text).toContain('"agent" is missing. Allowed: clerk');
});

test("neither an approver's edit nor a standing approval gets a grant past the lists", async () => {
  const chat = chatWith(leadWith({ needsApproval: true }));
  const outside = { task: "Go", tools: ["pay"] };
  const refused = { status: "error", text: '[error: no worker was started: "tools" cannot be "pay". Allowed: none]' };
  const first = await chat.run(spawning({ task: "Go" }));
  expect(lastResult(await chat.resume(approving(first.pending, { input: outside })))).toEqual(refused);
  await chat.resume(approving((await chat.run(spawning({ task: "Go" }))).pending, { always: true }));
  expect(lastResult(await chat.run(spawning(outside)))).toEqual(refused);
});

describe("approvals", () => {
  const paying = { task: asking(["pay"]), tools: ["pay"] };

  test.each([true, false])("a granted tool keeps its rule (approved: %s)", async (approved) => {
    const { tools, ran } = lists();
    const lead = leadWith({ tools });
    const paused = await lead.run(spawning(paying));
    expect([paused.pending, ran]).toMatchObject([[{ call: { name: "pay" }, via: ["spawn_worker"] }], []]);
    await lead.resume(approving(paused.pending, { approved }), {
      history: JSON.parse(JSON.stringify(paused.messages)),
    });
    expect(ran).toEqual(approved ? ["pay"] : []);
  });

  test("the parent's own rule cannot be got round by way of a worker, or a worker's worker", async () => {
    const { tools, ran } = lists();
    const lead = leadWith({ tools, maxDepth: 2 }, { needsApproval: ({ name }) => name === "mail" });
    const mailing = { task: asking(["mail"]), tools: ["mail"] };
    for (const grant of [mailing, { task: spawning(mailing), tools: ["mail", "spawn_worker"] }]) {
      expect((await lead.run(spawning(grant))).pending).toMatchObject([{ call: { name: "mail" } }]);
    }
    expect(ran).toEqual([]);
  });

  test("`always` covers workers with the same grant, and no other agent's tool", async () => {
    const { tools, models, ran } = lists();
    const agents = { fast: agent({ model: models.fast, tools }) };
    const chat = chatWith(leadWith({ tools, models, agents }, { tools }));
    const grant = { ...paying, model: "fast", tools: ["pay", "search"] };
    await chat.resume(approving((await chat.run(spawning(grant))).pending, { always: true }));
    await chat.run(spawning({ ...grant, name: "other", tools: ["search", "pay"] }));
    expect(ran).toEqual(["pay", "pay"]);

    const others = [
      { ...grant, model: "strong" },
      { ...grant, tools: ["pay"] },
      { task: paying.task, agent: "fast" },
    ];
    for (const input of [...others.map((each) => spawning(each)), asking(["pay"])]) {
      expect((await chat.run(input)).status).toBe("paused");
    }
    expect(ran).toHaveLength(2);
  });

  test("an approver may narrow a grant, and the worker goes on with that one", async () => {
    const { tools, models, ran } = lists();
    const chat = chatWith(leadWith({ tools, models, needsApproval: ({ tools }) => tools.includes("pay") }));
    const grant = { ...paying, model: "fast", tools: ["pay", "mail"] };
    const asked = await chat.run(spawning(grant));
    const paused = await chat.resume(approving(asked.pending, { input: { ...grant, tools: ["pay"] } }));
    await chat.resume(approving(paused.pending));
    expect([ran, models.fast.requests.map(offered)]).toEqual([["pay"], [["pay"], ["pay"]]]);
  });
});

describe.each([false, true])("after a deploy (background: %s)", (background) => {
  async function deploy(change) {
    const { tools, models, ran } = lists();
    const store = memoryStore();
    const before = chatWith(leadWith({ tools, models, instructions, background }), store);
    const task = asking(["search"], ["pay"]);
    await before.run(spawning({ task, instructions: "terse", model: "fast", tools: ["search", "pay"] }));
    await before.idle();

    const after = chatWith(leadWith({ tools, models, instructions, background, ...change({ tools, models }) }), store);
    await after.resume(approving(await after.pending()));
    await after.idle();
    const messages = await after.messages();
    const text = background ? textOf(noticesIn(messages)[0]) : lastResult({ messages }).text;
    return { ran, text, models };
  }

  test.each([
    ["a tool", ({ tools }) => ({ tools: { ...tools, search: undefined } }), '"search". Allowed: mail, pay'],
    ["a model", ({ models }) => ({ models: { strong: models.strong } }), '"fast". Allowed: strong'],
    ["every model", () => ({ models: undefined }), '"fast". Allowed: none'],
    ["instructions", () => ({ instructions: { other: "Hm." } }), '"terse". Allowed: other'],
  ])("that withdraws %s, a worker ends, and says what it had done", async (_, change, words) => {
    const { ran, text, models } = await deploy(change);
    expect([ran, models.fast.requests.length, models.strong.requests.length]).toEqual([["search"], 1, 0]);
    for (const each of ["ended midway", words, "called search: ok"]) expect(text).toContain(each);
  });

  test("that adds to the lists, a worker goes on with its own grant", async () => {
    const { ran, models } = await deploy(({ tools, models }) => ({
      tools: { shell: tools.mail, ...tools },
      models: { best: models.strong, ...models },
    }));
    expect([ran, offered(models.fast.requests[1])]).toEqual([
      ["search", "pay"],
      ["search", "pay"],
    ]);
  });
});

describe("spawning from a worker", () => {
  const searching = { task: asking(["search"]), tools: ["search"] };

  test("needs maxDepth, and passes on only the worker's own tools", async () => {
    const { tools, ran } = lists();
    const lead = leadWith({ tools, maxDepth: 2 });
    const through = async (inner, own) =>
      lastResult(await lead.run(spawning({ task: spawning(inner), tools: [...own, "spawn_worker"] }))).text;
    expect(await through(searching, ["search"])).toContain("search done");
    expect(await through(searching, ["mail"])).toContain('cannot be "search". Allowed: mail]');
    expect(await through({ task: "Go", tools: ["spawn_worker"] }, [])).toContain("Allowed: none");
    expect(ran).toEqual(["search"]);
  });

  test.each([
    [1, []],
    [2, ["search"]],
  ])("by a spawner that reaches it another way keeps to a maxDepth of %i", async (maxDepth, expected) => {
    for (const route of ["agent", "tool", "sub-agent"]) {
      const { tools, ran } = lists();
      const boss = leadWith({ tools, maxDepth: 9 });
      const others = { hire: spawner({ tools }).spawn_worker, ask: subagent(boss, { description: "Asks" }) };
      const grant = {
        agent: { agent: "boss", task: spawning(searching) },
        tool: { tools: ["hire"], task: asking(["hire", searching]) },
        "sub-agent": { tools: ["ask"], task: asking(["ask", { task: spawning(searching) }]) },
      }[route];
      const result = await leadWith({ tools: others, agents: { boss }, maxDepth }).run(spawning(grant));
      expect(ran, route).toEqual(expected);
      expect(result.text, route).toContain(maxDepth === 1 ? "you may not start workers" : "search done");
    }
  });

  test("is not what a sub-agent's own spawner does", async () => {
    const { tools, ran } = lists();
    const ask = subagent(leadWith({ tools }), { description: "Asks" });
    await agent({ model: obedient(), tools: { ask } }).run(asking(["ask", { task: spawning(searching) }]));
    expect(ran).toEqual(["search"]);
  });
});

test.each([
  [{ model: {} }, 'Unknown key "model"'],
  [{ tools: [] }, '"tools" in the options of spawner() must be an object'],
  [{ tools: { a: () => {} } }, 'Make the tool "a" with tool()'],
  [{ tools: spawner() }, 'set "maxDepth"'],
  [{ models: { a: "gpt-5" } }, 'The model "a" must be a model'],
  [{ models: {} }, "is empty"],
  [{ instructions: { a: 1 } }, 'The instructions "a" must be a string'],
  [{ agents: { a: obedient() } }, 'The agent "a" in the options of spawner() must be an agent'],
  [{ worker: { tools: {} } }, 'cannot have "tools"'],
  [{ worker: { maxStep: 1 } }, 'Unknown key "maxStep"'],
  [{ maxDepth: 0 }, "1 or more"],
])("wrong options are refused at once (%#)", (options, words) => expect(() => spawner(options)).toThrow(words));
