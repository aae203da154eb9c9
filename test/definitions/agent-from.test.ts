import { describe, expect, test } from "vitest";
import { z } from "zod";
import { agent, subagent, tool } from "../../src/core/index.ts";
import { agentFrom } from "../../src/definitions/index.ts";
import { optionsOf } from "../../src/extension/index.ts";
import { memoryStore, session } from "../../src/session/index.ts";
import { scriptedModel } from "../../src/testing/index.ts";

const stub = () => tool({ description: "A tool.", input: z.object({}), execute: () => "done" });
const tools = { Read: stub(), Grep: stub(), Write: stub(), mcp__git__log: stub(), mcp__git__diff: stub() };
const file = (front: string, body = "Review it.") => `---\n${front}\n---\n\n${body}\n`;
const says = (text: string) => scriptedModel(() => text);
const load = (text: string, more = {}) => agentFrom(text, { models: { sonnet: says("ok") }, tools, ...more });
const toolsOf = (text: string, more = {}) => Object.keys(optionsOf(load(text, more)).tools);

async function instructionsOf(body: string, variables?: any, app?: unknown) {
  const sonnet = says("ok");
  await agentFrom(file("name: a", body), { models: { sonnet }, variables }).run("Hi", { app });
  return sonnet.requests[0].instructions;
}

describe("front matter", () => {
  test("picks the model, the tools and the limit, and the body is the instructions", async () => {
    const models = { haiku: says("small"), opus: says("large") };
    const text = file("name: reviewer\ndescription: Reviews.\nmodel: opus\ntools: Grep\nmaxTurns: 3\ncolor: red");
    const reviewer = agentFrom(text, { models, tools });
    expect((await reviewer.run("Hi")).text).toBe("large");
    expect(models.opus.requests[0]).toMatchObject({ instructions: "Review it.", tools: [{ name: "Grep" }] });
    expect(reviewer).toMatchObject({ name: "reviewer", description: "Reviews." });
    expect(optionsOf(reviewer).maxSteps).toBe(3);
  });

  describe.each(["description: Reviews.", "description: Use when: asked"])("beside %j", (description) => {
    test.each([
      ["tools: Read, Grep", ["Read", "Grep"]],
      ["tools: Read,Grep, # the two", ["Read", "Grep"]],
      ['tools: ["Read", Grep]', ["Read", "Grep"]],
      ["tools:\n  - Read\n  - Grep", ["Read", "Grep"]],
      ["tools:\n- Read\n- Grep", ["Read", "Grep"]],
      ["tools: Read,\n  Grep", ["Read", "Grep"]],
      ["tools: []", []],
      ["tools:", []],
      ["", Object.keys(tools)],
      ["tools: *", Object.keys(tools)],
      ["tools: mcp__git__*", ["mcp__git__log", "mcp__git__diff"]],
      ["disallowedTools: Write, mcp__*", ["Read", "Grep"]],
      ["tools: Read, Write\ndisallowedTools:\n  - Write", ["Read"]],
    ])("%j grants %j", (line, granted) => {
      expect(toolsOf(file(`${description}\n${line}\ncolor: red`))).toEqual(granted);
    });
  });

  test("a description keeps the dialogue of its examples, and the fields after it still count", () => {
    const example = '<example>\nContext: a bug\nuser: "Fix it"\nassistant: "On it"\n</example>';
    const text = file(`description: Use it. Examples:\\n\\n${example}\n${example}\ncolor: red\ntools: Read`);
    expect(load(text).description.replace(/\n /g, "\n")).toBe(`Use it. Examples:\n\n${example}\n${example}`);
    expect(toolsOf(text)).toEqual(["Read"]);
  });

  test("a BOM and CRLF change nothing", () => {
    const saved = load(`\uFEFF${file("name: a\ntools: Read", "One.\nTwo.").replaceAll("\n", "\r\n")}`);
    expect(saved.name).toBe("a");
    expect(optionsOf(saved)).toMatchObject({ instructions: "One.\nTwo.", tools: { Read: {} } });
  });

  test.each(["Write:\n---\ntools: Grep\n---", "```\ntools: Grep\n---\n```", "tools: use few\n\n---\nMore."])(
    "the body may speak of tools: %j",
    (body) => expect(toolsOf(file("tools: Read", body))).toEqual(["Read"]),
  );

  test("a name that the host leaves undefined is accepted and grants nothing", () => {
    expect(toolsOf(file("tools: Read, Bash"), { tools: { ...tools, Bash: undefined } })).toEqual(["Read"]);
  });

  test.each([
    [file("name: a\ntools: Read, Bash, toString"), /"a" names an unknown tool: "Bash", "toString".*Read, Grep, Write/],
    [file("tools: Read, Glob"), /put "Glob": undefined in "tools"/],
    [file("tools: Read(a, b)"), /unknown tool: "Read\(a, b\)"/],
    [file("disallowedTools: Wirte"), /unknown tool: "Wirte". The known tools are: [^.]*\.$/],
    [file("model: constructor"), /unknown model: "constructor". The known models are: sonnet/],
    [file("allowed-tools: Read"), /"allowed-tools:". Write "tools:"/],
    [file("name: a\n  tools: Read"), /Write "tools:", at the start/],
    [file("disallowed-tools: Write"), /Write "disallowedTools:"/],
    [file("tools: Read\ntools: Write"), /"tools" is given a second time at line 3/],
    [file("tools:\n  Read: true"), /list of names/],
    [file("---\nname: a\ntools: Read"), /"tools:" after its front matter/],
    [file("description: One\n---\nTwo\ndisallowedTools:\n  - Write"), /"disallowedTools:" after its front matter/],
    [file("maxTurns: many"), /"maxTurns" as a whole number/],
    ["# Reviewer\n", /no front matter/],
    ["---\nname: a\n", /never ends/],
  ])("%j fails when it is loaded", (text, words) => {
    expect(() => load(text)).toThrow(
      expect.objectContaining({ code: "config", message: expect.stringMatching(words) }),
    );
  });
});

describe("as a sub-agent", () => {
  test("`inherit` is the calling agent's model, and alone the first of the models", async () => {
    const child = agentFrom(file("description: Reviews.\nmodel: inherit"), { models: { first: says("alone") } });
    const model = scriptedModel([{ calls: [{ name: "review", input: { task: "Look" } }] }, "inherited", "Done"]);
    await agent({ model, tools: { review: subagent(child, { description: child.description }) } }).run("Go");
    expect(model.requests[1].instructions).toBe("Review it.");
    expect((await child.run("Hi")).text).toBe("alone");
  });

  test("its tools keep their approval rule, in a session too", async () => {
    const models = { only: scriptedModel([{ calls: [{ name: "Write" }] }, "Written"]) };
    const writer = agentFrom(file("tools: Write"), { models, tools: { Write: { ...stub(), needsApproval: true } } });
    const chat = session(writer, { store: memoryStore(), id: "a" });
    const { pending } = await chat.run("Go");
    expect((await chat.resume([{ callId: pending[0].call.id, approved: true }])).text).toBe("Written");
  });
});

describe("templates", () => {
  test("with no variables the body is left as it is", async () => {
    expect(await instructionsOf("Use {{ name }} and {% if")).toBe("Use {{ name }} and {% if");
  });

  test("a value is neither escaped nor read as a template", async () => {
    const name = `<b>"A" & {{ secret }} {% include "x" %}`;
    expect(await instructionsOf("Hi {{ name }}", { name, secret: "s" })).toBe(`Hi ${name}`);
  });

  test("conditions, loops and filters work, and null, 0 and false are values to test", async () => {
    const body = '{% if vip %}VIP{% endif %}{% for x in xs %}{{ x }} {% endfor %}{{ tone | default: "plain" }}';
    expect(await instructionsOf(body, { vip: null, xs: [0, false], tone: null })).toBe("0 false plain");
  });

  test("variables may come from each run's app", async () => {
    expect(await instructionsOf("For {{ user }}", ({ app }) => ({ user: app }), "Ann")).toBe("For Ann");
  });

  test.each([
    ["{{ missing }}", /undefined variable: missing, line:5/],
    ["{{ user.missing }}", /undefined variable: user.missing/],
    ["{% if missing %}x{% endif %}", /undefined variable: missing/],
    ["{{ nothing }}", /no value, line:5/],
    ["{{ user }}", /object cannot be printed/],
    ["{{ user.constructor }}", /undefined variable/],
    ["{{ user.name | shout }}", /undefined filter: shout/],
    ["{% if user %}", /not closed/],
    ['{% include "package.json" %}', /Failed to lookup/],
    ["{% for i in (1..1000000000) %}x{% endfor %}", /limit exceeded/],
  ])("%s fails the run before the model is asked", async (body, words) => {
    const sonnet = says("ok");
    const variables = { user: { name: "Ann" }, nothing: null };
    const run = agentFrom(file("name: a", body), { models: { sonnet }, variables }).run("Hi");
    await expect(run).rejects.toMatchObject({ code: "config", message: expect.stringMatching(words) });
    expect(sonnet.requests).toEqual([]);
  });
});
