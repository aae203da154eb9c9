import { toStandardJsonSchema } from "@valibot/to-json-schema";
import { type } from "arktype";
import { AgentError, agent, jsonSchema, repair, runTools, textOf, tool, toolResult } from "isolane";
import * as v from "valibot";
import { describe, expect, test } from "vitest";
import * as z from "zod";
import * as mini from "zod/mini";
import * as z3 from "zod/v3";
import { act, calling, expectSendable, never, rejection, resultsOf, resultTexts, scripted, statusesOf } from "./kit.ts";

const assistant = (part) => ({ role: "assistant", content: [part] });

describe("bad input fails before any request, naming its cause", () => {
  async function expectRefused(input, options, words) {
    const { bot, model } = scripted(["ok"]);
    const error = await rejection(bot.run(input, options));
    expect(error).toBeInstanceOf(AgentError);
    expect([error.code, error.message, model.requests]).toEqual(["config", expect.stringMatching(words), []]);
  }

  test.each([
    [{ maxStep: 3 }, /Unknown key "maxStep".*maxSteps/],
    [{ maxStep: 3, signal: AbortSignal.abort() }, /Unknown key/],
    [{ maxSteps: 0 }, /"maxSteps".*1 or more/],
    [{ retries: 1.5 }, /whole number/],
    [{ concurrency: Number.NaN }, /"concurrency"/],
    [{ toolTimeoutMs: "5s" }, /above 0/],
    [{ model: "gpt-5" }, /openaiChat\(/],
    [{ model: () => undefined }, /must be a model/],
    [{ instructions: () => 3 }, /instructions must be a string/],
    [{ signal: new AbortController() }, /AbortSignal/],
    [{ onEvent: true }, /function/],
    [{ headers: new Headers({ a: "b" }) }, /object of strings/],
    [{ settings: { top_k: 1 } }, /adapter's body/],
    [{ settings: { toolChoice: { name: "gone" } } }, /matches no tool/],
    [{ budget: { dollars: 1 } }, /tokens, cost, ms/],
    [{ middleware: [() => {}] }, /run, model or tool/],
    [{ output: { type: "object" } }, /jsonSchema\(plain\)/],
    [{ output: z.object({ at: z.date() }) }, /no JSON Schema form/],
    [{ tools: [act()] }, /under its name/],
    [{ tools: { "files.read": act() } }, /Rename the tool "files.read"/],
    [{ tools: { ["a".repeat(65)]: act() } }, /up to 64/],
    [{ tools: { a: { input: z.string() } } }, /must describe an object/],
    [{ tools: { a: { parameters: z.object({}) } } }, /Unknown key "parameters".*input/],
    ["fast", /options must be an object/],
  ])("options, case %#", (options, words) => expectRefused("go", options, words));

  test.each([
    ["text", /array of messages/],
    [[null], /history\[0\] must be a message/],
    [[{ role: "model", parts: [] }], /role must be one of/],
    [[{ role: "user" }], /history\[0\].content/],
    [[{ role: "assistant", content: null, tool_calls: [{ id: "1" }] }], /tool_calls.*fromOpenAI/],
    [[{ role: "tool", content: "x", tool_call_id: "1" }], /tool_call_id.*fromOpenAI/],
    [[{ role: "tool", content: "x" }], /callId/],
    [[{ role: "user", content: [{ type: "image_url", image_url: {} }] }], /text, file/],
    [[assistant({ type: "tool_use", id: "1", name: "a" })], /type must be/],
    [[assistant({ type: "tool-call", toolCallId: "1", toolName: "a" })], /name must be/],
    [[assistant({ type: "tool-call", id: "1", name: "a", args: { n: 1 } })], /in "input"/],
  ])("the history %j", (history, words) => expectRefused("go", { history }, words));

  test.each([
    [undefined, /input must be/],
    [7, /input must be/],
    [[], /nothing to send/],
    [[{ type: "text" }], /text must be a string/],
    [[{ type: "file", url: "./cat.png" }], /data: or https:/],
    [[{ type: "file", url: "https://example.com/cat" }], /mediaType/],
  ])("the input %j", (input, words) => expectRefused(input, {}, words));

  test("a history nested past 500 levels", () => {
    const deep = JSON.parse("[".repeat(5000) + "]".repeat(5000));
    return expectRefused("go", { history: [{ role: "user", content: "hi", deep }] }, /more than 500 levels/);
  });

  test("agent, tool and runTools check their own arguments", async () => {
    expect(() => agent({})).toThrow(/"model"/);
    expect(() => agent()).toThrow(AgentError);
    expect(() => tool({ description: "x" })).toThrow(/"input"/);
    for (const call of [
      runTools({}, {}),
      runTools([{ name: "a" }], {}),
      runTools([{ id: "1", name: "a" }], {}, { answers: {} }),
    ]) {
      expect((await rejection(call)).code).toBe("config");
    }
  });
});

test("a history with strings and no ids is read, and an unanswered call at its end is abandoned", async () => {
  const history = [
    { role: "user", content: "hi", own: 1 },
    { ...assistant({ type: "tool-call", id: "1", name: "a" }), tool_calls: [] },
  ];
  const result = await scripted(["ok"], { tools: { a: act(never) } }).bot.run("go on", { history });
  expect(result.messages[0]).toEqual({
    id: expect.any(String),
    role: "user",
    content: [{ type: "text", text: "hi" }],
    own: 1,
  });
  expect(statusesOf(result)).toEqual(["abandoned"]);
  await expectSendable(result);
});

describe("files", () => {
  const png = Uint8Array.of(0x89, 0x50, 0x4e, 0x47, 13, 10);
  const image = { type: "file", mediaType: "image/png", url: "data:image/png;base64,iVBORw0K" };
  const remote = "https://example.com/a.pdf?v=1";

  test.each([
    ["bytes", png, image],
    ["an ArrayBuffer", png.buffer, image],
    ["a view into a larger buffer", Uint8Array.of(0, ...png, 0).subarray(1, 7), image],
    ["a Blob", new Blob([png]), image],
    [
      "a File",
      new File(["hi"], "a.txt", { type: "text/plain" }),
      { type: "file", name: "a.txt", mediaType: "text/plain", url: "data:text/plain;base64,aGk=" },
    ],
    ["a data: URL", { type: "file", url: image.url }, image],
    ["a URL", { type: "file", url: new URL(remote) }, { type: "file", mediaType: "application/pdf", url: remote }],
  ])("%s becomes plain JSON in input, results and answers", async (_, file, part) => {
    const bare = "url" in file ? toolResult({ content: [file] }) : file;
    const tools = { rich: act(() => toolResult({ content: [file] })), bare: act(() => bare), ask: act() };
    const { bot } = scripted([calling("rich", "bare", "ask"), "ok"], { tools });
    const { messages } = await bot.run([file]);
    const result = await bot.resume([{ callId: "c2", result: bare }], { history: messages });
    expect([result.messages[0], ...resultsOf(result)].map(({ content }) => content)).toEqual(Array(4).fill([part]));
    await expectSendable(result);
  });

  test("a file keeps its provider's data", () => {
    const signed = { ...image, native: { origin: "x", data: "signature" } };
    expect(repair([assistant(signed)])[0].content).toEqual([signed]);
  });

  test("a Blob that cannot be read is a config error, and leaves a valid history", async () => {
    const gone = Object.assign(new Blob([png]), { arrayBuffer: () => Promise.reject(new Error("deleted")) });
    const error = await rejection(scripted([]).bot.run(["see", gone]));
    expect([error.code, error.message]).toEqual(["config", expect.stringMatching(/input\[1\].*deleted/)]);
    await expectSendable(error.result);
  });
});

describe("the caller's values", () => {
  const objectsIn = (value) =>
    typeof value === "object" && value ? [value, ...Object.values(value).flatMap(objectsIn)] : [];

  test("are never changed or frozen, and later changes do not reach the run", async () => {
    const given = {
      history: [{ role: "user", content: [{ type: "text", text: "old" }], meta: { n: 1 } }],
      settings: { stop: ["x"] },
      headers: { one: "1" },
      budget: { tokens: 99 },
      middleware: [],
    };
    const [input, returned] = [[{ type: "text", text: "new" }], { rows: [1] }];
    const tools = {
      a: { description: "", input: z.object({}), execute: () => toolResult({ content: "A", data: returned }) },
    };
    const before = structuredClone([given, input]);
    const { bot, model } = scripted([calling("a"), "ok", calling("a"), "ok"]);
    await bot.run(input, { ...given, tools });
    expect([given, input]).toEqual(before);
    expect([...objectsIn([given, input, returned]), tools, tools.a].filter(Object.isFrozen)).toEqual([]);

    const run = bot.run(input, { ...given, tools });
    given.history[0].content[0].text = input[0].text = given.settings.stop[0] = given.headers.one = "changed";
    given.history.push({ role: "user", content: "changed" });
    given.middleware.push({ model: never });
    given.budget.tokens = 0;
    tools.a.execute = never;
    const result = await run;
    returned.rows.push("changed");
    expect(result.status).toBe("completed");
    expect(JSON.stringify([model.requests.map(({ model, ...sent }) => sent), result])).not.toContain("changed");
    expect(objectsIn(result.messages).every(Object.isFrozen)).toBe(true);
    expect([bot, model.requests[0], model.requests[0].context].every(Object.isFrozen)).toBe(true);
  });

  test("include answers", async () => {
    const { bot } = scripted([calling("ask", "ask"), "ok"], { tools: { ask: act() } });
    const part = { type: "text", text: "given" };
    const answers = [
      { callId: "c0", result: [part] },
      { callId: "c1", result: toolResult({ content: [part], data: part }) },
    ];
    const run = bot.resume(answers, { history: (await bot.run("go")).messages });
    part.text = "changed";
    expect(resultTexts(await run)[1]).toBe("given");
    expect(JSON.stringify(await run)).not.toContain("changed");
  });
});

describe("schemas", () => {
  const plain = { type: "object", properties: { n: { type: "number" } }, required: ["n"] };
  const bare = {
    mini: mini.object({ n: mini.number() }),
    v3: z3.object({ n: z3.number() }),
    valibot: v.object({ n: v.number() }),
  };

  test.each([
    ["mini", 'jsonSchema(z.toJSONSchema(schema, { io: "input" }), schema)'],
    ["v3", "jsonSchema(zodToJsonSchema(schema), schema)"],
    ["valibot", "toStandardJsonSchema(schema)"],
  ])("a bare %s schema is refused, with its wrapper named", (name, wrapper) => {
    expect(() => act(never, { input: bare[name] })).toThrow(wrapper);
  });

  test.each([
    ["zod", () => z.object({ n: z.number() })],
    ["arktype", () => type({ n: "number" })],
    ["wrapped valibot", () => toStandardJsonSchema(bare.valibot)],
    ["wrapped zod/mini", () => jsonSchema(mini.toJSONSchema(bare.mini, { io: "input" }), bare.mini)],
    ["wrapped zod 3", () => jsonSchema(plain, bare.v3)],
    ["plain JSON Schema", () => jsonSchema(plain)],
  ])("%s describes and checks a tool's input", async (_, make) => {
    const calls = [2, "two"].map((n) => ({ name: "a", input: { n } }));
    const { bot, model } = scripted([{ calls }, "ok"], { tools: { a: act(({ n }) => n * 2, { input: make() }) } });
    expect(resultsOf(await bot.run("go")).map(textOf)).toEqual(["4", expect.stringMatching(/invalid.* n: /)]);
    expect(model.requests[0].tools[0].inputSchema).toMatchObject({
      properties: { n: { type: "number" } },
      required: ["n"],
    });
  });
});
