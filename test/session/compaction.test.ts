import fc from "fast-check";
import { AgentError, agent, type Message, type ModelRequest, repair, textOf } from "isolane";
import { compaction, memoryStore, session } from "isolane/session";
import { skills } from "isolane/skills";
import { fakeProvider, scriptedModel } from "isolane/testing";
import { describe, expect, test } from "vitest";
import { adapters, does, elsewhere, expectValid, failure, gate, lines, payer, yes } from "./support.ts";

const tokens = (count: number) => "abcd".repeat(count);
const sizeOf = ({ messages, instructions = "" }: ModelRequest) =>
  Math.ceil((instructions + messages.map(textOf).join("")).length / 4);
const isSummary = ({ instructions }: ModelRequest) => instructions?.startsWith("Summarise") ?? false;
const summarised = (request: ModelRequest) => request.messages.some((each) => textOf(each).includes("GIST"));

/** A model that counts its tokens, and refuses more than `real` of them. */
function modelOf({ window, real = window, summary = () => "GIST", reply = () => ({ text: "ok" }) }: any) {
  const turns: ModelRequest[] = [];
  const summaries: ModelRequest[] = [];
  let overflows = 0;
  const model = scriptedModel(
    (request) => {
      if (sizeOf(request) > real) return ++overflows && (new AgentError("context-overflow", "Too long.") as any);
      (isSummary(request) ? summaries : turns).push(request);
      return isSummary(request)
        ? summary(request)
        : { usage: { input: sizeOf(request), output: 1 }, ...reply(turns.length) };
    },
    { contextWindow: window },
  );
  return { model, turns, summaries, overflows: () => overflows };
}

/** The two ways to have compaction, behind one face. */
const ways = {
  "a session": (options) => {
    const store = memoryStore();
    return (input) => session(agent(options), { store: elsewhere(store), id: "s" }).run(input);
  },
  "the middleware": (options) => {
    let history: readonly Message[] = [];
    return async (input) => {
      const result = await agent(options).run(input, { history, middleware: [compaction()] });
      history = JSON.parse(JSON.stringify(result.messages));
      return result;
    };
  },
  "both at once": (options) =>
    session(agent(options).with({ middleware: [compaction()] }), { store: memoryStore(), id: "s" }).run,
};

async function talk(run, count: number, size = 100) {
  let result;
  for (let turn = 0; turn < count; turn++) result = await run(`${turn} ${tokens(size)}`);
  return result;
}

describe.each(Object.entries(ways))("with %s", (_, open) => {
  const looping = (steps: number) => (turn: number) => (turn < steps ? { calls: [{ name: "read" }] } : { text: "ok" });

  test.each([2000, undefined])("a chat that fits a window of %s is sent as it is", async (window) => {
    const { model, turns, summaries } = modelOf({ window });
    const { messages } = await talk(open({ model }), 14);
    expect(summaries).toEqual([]);
    expect(turns.at(-1)!.messages).toEqual(messages.slice(0, -1));
  });

  test("a long chat is summarised now and then, before it overflows, and is kept whole", async () => {
    const { model, turns, summaries, overflows } = modelOf({ window: 2000 });
    const { messages } = await talk(open({ model, instructions: "Be brief." }), 40);
    expect(overflows()).toBe(0);
    expect([2, 3]).toContain(summaries.length);
    expect(textOf(summaries[1]!.messages[0])).toContain("GIST");
    expect(textOf(summaries[1]!.messages[0])).not.toContain("user: 0 ");
    expect(summarised(turns.at(-1)!)).toBe(true);
    expect(turns.at(-1)!.instructions).toBe("Be brief.");
    expect(messages.map(textOf)).toEqual(turns.flatMap((_, turn) => [`${turn} ${tokens(100)}`, "ok"]));
  });

  test("old results are shortened first, and the newest stays whole", async () => {
    const { model, turns, summaries } = modelOf({ window: 20_000, reply: looping(7) });
    const { messages } = await open({ model, tools: { read: does(() => tokens(3000)) } })("go");
    const lengths = (list) => list.filter(({ role }) => role === "tool").map((each) => textOf(each).length);
    expect(summaries).toEqual([]);
    expect(lengths(turns.at(-1)!.messages)).toEqual([...Array(5).fill(1029), 12_000]);
    expect(lengths(messages)).toEqual(Array(6).fill(12_000));
  });

  test.each([undefined, 100_000])("an overflow is compacted and sent again, with a window of %s", async (window) => {
    const { model, turns, overflows } = modelOf({ window, real: 1500 });
    expect((await talk(open({ model }), 20)).status).toBe("completed");
    expect(overflows()).toBe(1);
    expect(summarised(turns.at(-1)!)).toBe(true);
  });

  test("an input that can never fit fails with the overflow", async () => {
    const { model } = modelOf({ window: 1000 });
    expect((await failure(open({ model })(tokens(5000)))).code).toBe("context-overflow");
  });

  test("instructions that nearly fill the window do not cost a summary at each step", async () => {
    const { model, summaries } = modelOf({ window: 10_000, reply: looping(18) });
    await open({ model, instructions: tokens(8500), tools: { read: does(() => tokens(30)) } })("go");
    expect(summaries.length).toBeLessThan(3);
  });

  test.each([
    ["fails", () => new AgentError("provider", "down")],
    ["is blank", () => " "],
    ["is cut off", () => ({ text: "GIST", finish: "length" })],
  ])("a summary that %s loses nothing, and is not asked for at each step", async (_, summary) => {
    const { model, turns, summaries } = modelOf({
      window: 4000,
      summary,
      reply: (turn) => (turn > 10 ? looping(15)(turn) : { text: "ok" }),
    });
    const run = open({ model, tools: { read: does(() => "little") } });
    await talk(run, 10, 300);
    const { messages } = await run(tokens(300));
    expect(summaries).toHaveLength(1);
    expect(turns.at(-1)!.messages).toEqual(messages.slice(0, -1));
  });

  test.each(Object.keys(adapters))("%s takes the thinking that is left after each compaction", async (name) => {
    let [steps, summaries] = [0, 0];
    const provider = fakeProvider(
      ({ tools }) => {
        if (tools.length === 0) return `GIST ${++summaries}`;
        return ++steps % 4
          ? { reasoning: `thought ${steps}`, calls: [{ name: "read" }] }
          : { reasoning: "so", text: "ok" };
      },
      { bindThinking: true },
    );
    const id = { anthropic: "claude-opus-4-6", gemini: "gemini-3-pro" }[name] ?? "gpt-5";
    const model = adapters[name](id, { apiKey: "key", fetch: provider.fetch, contextWindow: 3000 });
    await talk(open({ model, settings: { reasoning: "low" }, tools: { read: does(() => tokens(300)) } }), 6);
    expect(provider.refusals).toEqual([]);
    expect(summaries).toBeGreaterThan(1);
    if (name === "anthropic") expect(JSON.stringify(provider.requests.map(({ body }) => body))).toContain("signature");
  });
});

describe("on demand", () => {
  async function chatted(more = {}, options = {}) {
    const rig = modelOf(more);
    const store = memoryStore();
    const chat = session(agent({ model: rig.model }), { store, id: "s", ...options });
    expect(await chat.compact()).toBe(false);
    return { ...rig, store, chat, messages: (await talk(chat.run, 3, 1)).messages };
  }

  test.each([{}, false])("it summarises all but the latest exchange, once (compaction: %j)", async (compaction) => {
    const { chat, turns, messages } = await chatted({}, { compaction });
    expect([await chat.compact(), await chat.compact()]).toEqual([true, false]);
    expect(await chat.messages()).toEqual(messages);
    await (await chat.fork("copy")).run("next");
    expect(lines(turns.at(-1)!.messages)).toEqual([
      expect.stringContaining("GIST"),
      "user:2 abcd",
      "assistant:ok",
      "user:next",
    ]);
  });

  test("a failed summary is reported, and writes nothing", async () => {
    const { chat, store } = await chatted({ summary: () => "" });
    const log = await store.read("s");
    expect((await failure(chat.compact())).code).toBe("provider");
    expect(await store.read("s")).toEqual(log);
  });

  test("a stop during a summary writes nothing", async () => {
    const asked = gate();
    const { chat, store } = await chatted({ summary: () => asked.open() ?? { stall: true } });
    const [log, controller] = [await store.read("s"), new AbortController()];
    const compacting = chat.compact({ signal: controller.signal });
    await asked.opened;
    controller.abort();
    expect(await compacting).toBe(false);
    expect(await store.read("s")).toEqual(log);
  });

  test("a rewind past a summary brings back what it stood for, and a later one keeps it", async () => {
    const { chat, turns, messages } = await chatted();
    await chat.compact();
    await chat.rewind((await chat.run("later")).newMessages[0]!.id);
    await chat.run("again");
    expect(summarised(turns.at(-1)!)).toBe(true);
    await chat.rewind(messages[2].id);
    await chat.run("edited");
    expect(lines(turns.at(-1)!.messages)).toEqual(["user:0 abcd", "assistant:ok", "user:edited"]);
  });

  test("a waiting approval outlasts it, and another model may write the summary", async () => {
    const { assistant, store, paid, model } = payer();
    const writer = scriptedModel(["GIST"]);
    const chat = session(assistant, { store, id: "s", compaction: { model: writer, instructions: "Keep sums." } });
    await chat.run("hello");
    await chat.run("pay");
    await chat.compact();
    await chat.resume(yes);
    expect(writer.requests[0]!.instructions).toBe("Keep sums.");
    expect(lines(model.requests.at(-1)!.messages).slice(1)).toEqual(["user:pay", "assistant:pay", "pay:ok"]);
    expect(paid).toHaveLength(1);
  });

  test("with `compaction: false` nothing is compacted unasked", async () => {
    const { chat, summaries } = await chatted({ window: 500 }, { compaction: false });
    expect((await failure(talk(chat.run, 9))).code).toBe("context-overflow");
    expect(summaries).toEqual([]);
  });
});

test("wherever the cut falls, calls keep their results, and system messages and the last turn stay", async () => {
  const aTurn = fc.record({
    calls: fc.integer({ min: 0, max: 10 }),
    size: fc.integer({ min: 1, max: 400 }),
    asks: fc.boolean(),
  });
  const cuts = new Set<string>();
  const holds = async (turns) => {
    const history = repair([
      { role: "system", content: "Rules." },
      { role: "user", content: "go" },
      ...[...turns, { calls: 10, size: 5 }].flatMap(({ calls, size, asks }, at) => {
        const ids = Array.from({ length: calls }, (_, n) => `c${at}x${n}`);
        return [
          ...(asks ? [{ role: "user", content: tokens(size) }] : []),
          { role: "assistant", content: [tokens(size), ...ids.map((id) => ({ type: "tool-call", id, name: "t" }))] },
          ...ids.map((callId) => ({ role: "tool", callId, name: "t", content: tokens(size) })),
        ];
      }),
    ] as any);
    // Growing by a tenth, the window moves the cut through the turns.
    for (let window = 100; window < 30_000; window = Math.ceil(window * 1.1)) {
      const { model, turns: sent } = modelOf({ window, real: Infinity });
      const result = await agent({ model, middleware: [compaction()] }).run([], { history });
      const { messages } = sent[0]!;
      expect(result.messages.slice(0, -1)).toEqual(history);
      // The loop repairs what it sends, so a parted pair would show as a lost or an abandoned result.
      const kept = messages.filter(({ id }) => !id.endsWith(".summary")).slice(1);
      expect(kept.map(({ id }) => id)).toEqual(history.slice(-kept.length).map(({ id }) => id));
      expect(kept.length).toBeGreaterThan(10);
      expect(messages[0]).toBe(history[0]);
      const from = (result.messages.at(-1) as any).state?.compacted.from;
      if (!from) continue;
      expect(kept[0]!.id).toBe(from);
      if (!cuts.has(`${kept[0]!.role}${kept.length}`)) await expectValid(messages);
      cuts.add(`${kept[0]!.role}${kept.length}`);
    }
  };
  await fc.assert(fc.asyncProperty(fc.array(aTurn, { minLength: 2, maxLength: 8 }), holds), { seed: 4, numRuns: 20 });
  expect(cuts.size).toBeGreaterThan(10);
});

test("a summary's tokens count towards the run, and wrong options are refused", async () => {
  const { model, summaries } = modelOf({
    window: 1000,
    summary: () => ({ text: "GIST", usage: { input: 0, output: 70 } }),
  });
  expect((await talk(ways["a session"]({ model }), 8)).usage.output).toBe(1 + 70 * summaries.length);
  expect(summaries).not.toEqual([]);
  expect(() => compaction({ modle: model } as any)).toThrow(/modle/);
});

describe.each(Object.entries(ways))("with %s, a skill", (_, open) => {
  const RULE = "Never round the totals.";
  const skill = (name: string, size: number) =>
    `---\nname: ${name}\ndescription: A skill.\n---\n${tokens(size / 2)} ${name}: ${RULE} ${tokens(size / 2)}`;
  const loading = (name: string) => ({ calls: [{ name: "load_skill", input: { name } }] });
  const sentText = (request: ModelRequest) => request.messages.map(textOf).join("\n");

  const withSkills = (model, sources: string[], tools = {}) => open({ model, tools, middleware: [skills(sources)] });

  test("stays whole while old results are shortened", async () => {
    const reply = (turn) =>
      turn === 1 ? loading("audit") : turn < 12 ? { calls: [{ name: "read" }] } : { text: "ok" };
    const { model, turns } = modelOf({ window: 16_000, reply });
    await withSkills(model, [skill("audit", 1000)], { read: does(() => tokens(1500)) })("go");
    expect(sentText(turns.at(-1)!)).toContain("characters left out");
    for (const turn of turns.slice(1)) expect(sentText(turn)).toContain(RULE);
  });

  test("stays through one summary after another, once, however often it was loaded", async () => {
    const reply = (turn) => (turn < 3 ? loading("audit") : { text: "ok" });
    const { model, turns, summaries, overflows } = modelOf({ window: 4000, reply });
    await talk(withSkills(model, [skill("audit", 600)]), 30, 300);
    expect([summaries.length > 1, overflows()]).toEqual([true, 0]);
    expect(sentText(turns.at(-1)!).split(RULE)).toHaveLength(2);
  });

  test("that there is no room for is named, for the model to load again, and the newest stays", async () => {
    const reply = (turn) => (turn < 3 ? loading(turn === 1 ? "old" : "new") : { text: "ok" });
    const { model, turns } = modelOf({ window: 4000, reply });
    await talk(withSkills(model, [skill("old", 1000), skill("new", 1000)]), 30, 300);
    for (const text of turns.slice(2).map(sentText)) {
      expect(text).toContain(`new: ${RULE}`);
      expect(text).toMatch(/old: Never|load it again/);
    }
    expect(sentText(turns.at(-1)!)).toMatch(/load_skill {"name":"old"}.*load it again/);
  });
});

test("a skill stays through a compaction on demand", async () => {
  const reply = (turn) => (turn === 1 ? { calls: [{ name: "load_skill", input: { name: "a" } }] } : { text: "ok" });
  const { model, turns } = modelOf({ reply });
  const middleware = [skills(["---\nname: a\ndescription: A skill.\n---\nNever round."])];
  const chat = session(agent({ model, middleware }), { store: memoryStore(), id: "s" });
  await talk(chat.run, 3);
  expect(await chat.compact()).toBe(true);
  await chat.run("And now?");
  expect(textOf(turns.at(-1)!.messages[0])).toMatch(/GIST.*Never round/s);
});

test.each([
  [{ contextTokens: 45_000 }, false],
  [{ contextTokens: 170_000 }, true],
  [{}, true],
])("a reply of several requests counts as the size of its last one: %j", async (fields, compacts) => {
  const { model, summaries } = modelOf({ window: 200_000 });
  const history: any = [
    ...Array.from({ length: 6 }, (_, at) => ({ role: at % 2 ? "assistant" : "user", content: tokens(5000) })),
    { role: "user", content: "Search the web." },
    { role: "assistant", content: "Found.", usage: { input: 180_000, output: 100 }, ...fields },
  ];
  await agent({ model, middleware: [compaction()] }).run("Go on.", { history });
  expect(summaries.length > 0).toBe(compacts);
});

describe.each(Object.entries(adapters))("behind a proxy that caps bodies, on %s", (_, adapter: any) => {
  test.each([
    "<html><title>413 Request Entity Too Large</title></html>",
    "Request Entity Too Large\n\nFUNCTION_PAYLOAD_TOO_LARGE",
    '{"message":"Request size limit exceeded"}',
    "",
  ])("a 413 that says %j starts a compaction, and each turn completes", async (words) => {
    const fake = fakeProvider(() => "Noted.");
    let refused = 0;
    const fetch = async (url, init) =>
      init.body.length > 20_000 && ++refused ? new Response(words, { status: 413 }) : fake.fetch(url, init);
    const model = adapter("big", { apiKey: "key", fetch, contextWindow: 1_000_000 });
    const chat = session(agent({ model }), { store: memoryStore(), id: "s" });
    for (let turn = 0; turn < 12; turn++) expect((await chat.run(tokens(800))).status).toBe("completed");
    expect([refused > 0, fake.refusals]).toEqual([true, []]);
  });
});
