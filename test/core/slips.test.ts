import fc from "fast-check";
import { agent, jsonSchema, runTools, textOf, tool } from "isolane";
import { anthropic } from "isolane/anthropic";
import { gemini } from "isolane/gemini";
import { openaiChat, openaiResponses } from "isolane/openai";
import { fakeProvider } from "isolane/testing";
import { describe, expect, test } from "vitest";
import * as z from "zod";
import { resultsOf, scripted, viaJson, wired } from "./kit.ts";

const LONG_ID = "1844674407370955161";
const object = (properties, required = []) => jsonSchema({ type: "object", properties, required });

async function call(input, given, options = {}) {
  const got = [];
  const act = tool({ description: "Acts", input, execute: (value) => got.push(value) });
  const { bot } = scripted([{ calls: [{ name: "act", input: given }] }, "done"], { tools: { act }, ...options });
  const [result] = resultsOf(await bot.run("go"));
  return { got, result };
}

const search = z.object({
  word: z.string(),
  max: z.number().int().optional(),
  exact: z.boolean().optional(),
  before: z.number().nullable().optional(),
  tags: z.array(z.string()).optional(),
  edits: z.array(z.object({ line: z.number(), note: z.string().optional() })).optional(),
  range: z.tuple([z.number(), z.number()]).optional(),
  counts: z.record(z.string(), z.number()).optional(),
  either: z.union([z.string(), z.array(z.string())]).optional(),
});

describe.each([
  ["zod", search],
  ["JSON Schema", jsonSchema(z.toJSONSchema(search))],
])("with %s", (_, schema) => {
  test.each([
    ["null for an absent key", { max: null }, {}],
    ["null beside a null that is allowed", { max: null, before: null }, { before: null }],
    ["null inside an array's item", { edits: [{ line: 1, note: null }] }, { edits: [{ line: 1 }] }],
    ["an array as text", { tags: '["任务A","b"]' }, { tags: ["任务A", "b"] }],
    // As in earendil-works/pi#9931, SWE-agent/SWE-agent#1475, Teamwork/mcp#383 and anthropics/claude-code#95239.
    ["objects in an array as text", { edits: '[{"line":"2","note":null}]' }, { edits: [{ line: 2 }] }],
    ["a tuple as text", { range: "[1, 50]" }, { range: [1, 50] }],
    ["a nullable number and a boolean as text", { before: "911218", exact: "false" }, { before: 911218, exact: false }],
    ["null as text", { before: "null", max: "null" }, { before: null }],
    ["a record's values as text", { counts: { a: "1" } }, { counts: { a: 1 } }],
    [
      "text that may be text, beside a slip",
      { word: "[1]", either: '["a"]', max: "3" },
      { word: "[1]", either: '["a"]', max: 3 },
    ],
  ])("%s runs as its plain reading, which the result shows", async (_, given, read) => {
    const { got, result } = await call(schema, { word: "otter", ...given });
    expect(got).toEqual([{ word: "otter", ...read }]);
    expect(result.repairedInput).toEqual({ word: "otter", ...read });
  });

  test.each([
    ['{"word":"otter"}'],
    [JSON.stringify('{"word":"otter"}')],
    ['```json\n{"word":"otter"}\n```'],
    ['```\n{"word":"otter","max":null}```'],
  ])("arguments sent as the text %j run", async (text) => {
    const { got, result } = await call(schema, text);
    expect([got, result.repairedInput]).toEqual([[{ word: "otter" }], { word: "otter" }]);
  });

  test.each([
    ["null for a required key", { word: null }],
    ["a list that is no JSON", { word: "a", tags: "red, big" }],
    ["an array with text after it", { word: "a", tags: '["red"]: and more' }],
    ["an array that is cut off", { word: "a", tags: '["red","b' }],
    ["one item for an array", { word: "a", tags: "red" }],
    ["a number with a leading zero", { word: "a", max: "007" }],
    ["a number with a comma", { word: "a", max: "1,000" }],
    ["an empty string for a number", { word: "a", max: "" }],
    ["a fraction for an integer", { word: "a", max: "1.5" }],
    ["a number for a boolean", { word: "a", exact: "1" }],
    ["more digits than a number holds", { word: "a", before: "1.844674407370955161e18" }],
    ["null in an array", { word: "a", tags: ["a", null] }],
    ["a slip beside a fault", { word: 5, max: "3" }],
    ["arguments that are cut off", '{"word":"otter","tags":["a"'],
    ["two sets of arguments", '{"word":"a"}{"word":"b"}'],
  ])("%s does not run", async (_, given) => {
    const { got, result } = await call(schema, given);
    expect([got, result.status, result.repairedInput]).toEqual([[], "error", undefined]);
  });
});

test("input that passes as it is stays as it is", async () => {
  const input = jsonSchema({ type: "object", properties: { n: { type: "number" } } }, z.object({ n: z.any() }));
  const { got, result } = await call(input, { n: "5" });
  expect([got, "repairedInput" in result]).toEqual([[{ n: "5" }], false]);
});

test("a union's tag decides the reading, and two readings that pass are not chosen between", async () => {
  const tagged = z.discriminatedUnion("kind", [
    z.object({ kind: z.literal("text"), value: z.string() }),
    z.object({ kind: z.literal("count"), value: z.number() }),
  ]);
  const { got } = await call(z.object({ item: tagged }), { item: { kind: "count", value: "5" } });
  expect(got).toEqual([{ item: { kind: "count", value: 5 } }]);

  const either = z.union([z.object({ a: z.number(), b: z.string() }), z.object({ a: z.string(), b: z.number() })]);
  expect((await call(z.object({ either }), { either: { a: "1", b: "2" } })).got).toEqual([]);
});

test("a schema that refers to itself in a union is followed to any depth", async () => {
  const branch = (tag) => ({ type: "object", properties: { next: { $ref: "#/$defs/node" }, tag: { const: tag } } });
  const $defs = { node: { anyOf: [branch("a"), branch("b"), { type: "number" }] } };
  const chain = (end) => Array.from({ length: 60 }).reduce((next) => ({ next, tag: "b" }), end);
  const plain = { type: "object", properties: { next: { $ref: "#/$defs/node" } }, $defs };
  const noText = z.any().refine((value) => !JSON.stringify(value).includes('"7"'));
  expect((await call(jsonSchema(plain, noText), chain("7"))).got).toEqual([chain(7)]);
});

test("a guard, an approver and the tool all get the same reading", async () => {
  const seen = [];
  const note = (input) => seen.push(input) > 0;
  const wipe = tool({ description: "", input: z.object({ force: z.boolean() }), needsApproval: note, execute: note });
  const middleware = [{ tool: (call, next) => note(call.input) && next(call) }];
  const script = [{ calls: [{ id: "c", name: "wipe", input: { force: "true" } }] }, "done"];
  const { bot } = scripted(script, { tools: { wipe }, middleware });
  const paused = await bot.run("go");
  expect(paused.pending[0].call.input).toEqual({ force: true });
  await bot.resume([{ callId: "c", approved: true }], { history: viaJson(paused.messages) });
  expect(seen).toEqual(Array(4).fill({ force: true }));
});

test("runTools takes JSON text as no slip, and repairs what is in it", async () => {
  const tools = { act: tool({ description: "", input: search, execute: (input) => input }) };
  const calls = ['{"word":"a"}', '{"word":"a","max":"2"}'].map((input, at) => ({ id: `c${at}`, name: "act", input }));
  const results = await runTools(calls, tools);
  expect(results.map(textOf)).toEqual(['{"word":"a"}', '{"word":"a","max":2}']);
  expect(results.map((result) => result.repairedInput)).toEqual([undefined, { word: "a", max: 2 }]);
});

test.each([openaiChat, openaiResponses, anthropic, gemini])(
  "arguments that came as text are replayed as the object that ran: adapter %#",
  async (adapter) => {
    const history = (await call(search, '```json\n{"word":"otter"}\n```')).result;
    const reply = {
      role: "assistant",
      content: [{ type: "tool-call", id: history.callId, name: "act", input: '```json\n{"word":"otter"}\n```' }],
    };
    const fake = fakeProvider(["ok"]);
    const tools = { act: tool({ description: "", input: z.object({ word: z.string() }) }) };
    const model = adapter("some-model", { apiKey: "key", fetch: fake.fetch });
    await agent({ model, tools }).run("And now?", { history: [{ role: "user", content: "go" }, reply, history] });
    expect(JSON.stringify(fake.requests[0].body).replaceAll("\\", "")).toMatch(
      /"(arguments|input|args)":"?{"word":"otter"}/,
    );
  },
);

test("any valid input is found again after any of its non-text values is sent as text", async () => {
  const values = fc.record({
    word: fc.oneof(fc.string(), fc.json()),
    max: fc.integer(),
    exact: fc.boolean(),
    tags: fc.array(fc.oneof(fc.string(), fc.json())),
    edits: fc.array(fc.record({ line: fc.nat() })),
  });
  const property = fc.asyncProperty(values, fc.subarray(["max", "exact", "tags", "edits"]), async (value, keys) => {
    const given = { ...value, ...Object.fromEntries(keys.map((key) => [key, JSON.stringify(value[key])])) };
    expect((await call(search, given)).got).toEqual([viaJson(value)]);
  });
  await fc.assert(property, { seed: 1, numRuns: 100 });
});

describe("an integer that a number cannot hold", () => {
  async function send(input, text) {
    const got = [];
    const act = tool({ description: "Acts", input, execute: (value) => got.push(value) });
    const { bot } = wired([{ calls: [{ name: "act", arguments: text }] }, "done"], { tools: { act } });
    return { got, said: textOf(resultsOf(await bot.run("go"))[0]) };
  }

  test.each([
    ["as a number", object({ id: { type: "integer" } }), `{"id":${LONG_ID}}`],
    ["as text", z.object({ id: z.number().nullable() }), `{"id":"${LONG_ID}"}`],
    ["in an array sent as text", z.object({ ids: z.array(z.number()) }), `{"ids":"[1,-${LONG_ID}]"}`],
    ["encoded twice", z.object({ id: z.number() }), JSON.stringify(`{"id":${LONG_ID}}`)],
    ["to a schema that coerces", z.object({ id: z.coerce.number() }), `{"id":${LONG_ID}}`],
  ])("is refused by name when it comes %s", async (_, input, text) => {
    const { got, said } = await send(input, text);
    expect(got).toEqual([]);
    expect(said).toMatch(new RegExp(`integer this long cannot be passed as a number.*${LONG_ID}`));
  });

  test("reaches a tool that takes a string with all its digits", async () => {
    const input = z.object({ id: z.union([z.number(), z.string()]), ids: z.array(z.string()) });
    const { got } = await send(input, `{"id":${LONG_ID},"ids":"[${LONG_ID}]"}`);
    expect(got).toEqual([{ id: LONG_ID, ids: [LONG_ID] }]);
  });

  test("keeps its digits in the JSON text given to runTools", async () => {
    const tools = { act: tool({ description: "", input: object({}), execute: ({ id }) => id }) };
    expect(textOf((await runTools([{ id: "c", name: "act", input: `{"id":${LONG_ID}}` }], tools))[0])).toBe(LONG_ID);
  });
});
