import { agent, jsonSchema, tool } from "isolane";
import { fakeProvider } from "isolane/testing";
import { describe, expect, test } from "vitest";
import { adapters, echo, protocols } from "./support.ts";

const taking = (schema) => tool({ description: "Odd", input: jsonSchema(schema), execute: () => "ran" });
const object = (properties, more) => ({ type: "object", properties, ...more });
const text = { type: "string" };

const schemasIn = ({ tools }) =>
  (tools[0].functionDeclarations ?? tools).map(
    (each) => each.input_schema ?? each.parametersJsonSchema ?? (each.function ?? each).parameters,
  );

async function offer(protocol, schema, input = {}) {
  const fake = fakeProvider([{ calls: [{ name: "odd", input }] }, "Done"]);
  const { messages } = await agent({ model: adapters[protocol](fake), tools: { odd: taking(schema), echo } }).run("Go");
  expect(fake.refusals).toEqual([]);
  return { sent: schemasIn(fake.requests[0].body)[0], reply: messages[1], result: messages[2], fake };
}

describe.each(protocols)("%s", (protocol) => {
  const kind = (name, more) => object({ kind: { const: name }, ...more }, { required: ["kind", ...Object.keys(more)] });
  test.each([
    [
      "a union at the root",
      { type: "object", oneOf: [kind("a", { x: text }), kind("b", { y: text })] },
      { kind: "b", y: "1" },
      {
        ...object({ kind: { anyOf: [{ const: "a" }, { const: "b" }] }, x: text, y: text }, { required: ["kind"] }),
        description: expect.stringContaining('"oneOf"'),
      },
    ],
    [
      "an intersection at the root",
      { type: "object", allOf: [{ $ref: "#/$defs/A" }, object({ y: text })], $defs: { A: kind("a", {}) } },
      { kind: "a" },
      object({ kind: { const: "a" }, y: text }, { required: ["kind"] }),
    ],
    ["no properties", { type: "object" }, { a: 1 }, object({})],
    ["an array with no items", object({ a: { type: ["array", "null"] } }), { a: [1] }, object({ a: { items: {} } })],
    [
      "an open object inside",
      object({ a: { type: "object" } }),
      { a: { b: 1 } },
      object({ a: { properties: {}, additionalProperties: true } }),
    ],
    [
      "a tuple of draft 7",
      object({ a: { type: "array", items: [text, text], additionalItems: false } }),
      { a: ["x", "y"] },
      object({ a: { prefixItems: [text, text], items: {}, maxItems: 2 } }),
    ],
    [
      "a bound of draft 4",
      object({ a: { type: "number", minimum: 0, exclusiveMinimum: true } }),
      { a: 2 },
      object({ a: { exclusiveMinimum: 0 } }),
    ],
    [
      "a pattern that only JavaScript reads",
      object({ a: { ...text, pattern: "^\\p{L}+$" } }),
      { a: "é" },
      object({ a: { description: expect.stringContaining("p{L}") } }),
    ],
    [
      "a reference to another property",
      object({ a: text, b: { $ref: "#/properties/a" } }),
      { b: "x" },
      object({ b: { $ref: "#/$defs/_ref0" } }, { $defs: { _ref0: text } }),
    ],
  ])("a tool with %s is offered with the same meaning, and runs", async (_, schema, input, expected) => {
    const { sent, reply, result } = await offer(protocol, schema, input);
    expect(sent).toMatchObject(expected);
    expect([reply.unsupported, result.status]).toEqual([undefined, "ok"]);
  });

  test("a call is still checked against the rules that the provider was not given", async () => {
    const schema = object({ a: text, b: text }, { anyOf: [{ required: ["a"] }, { required: ["b"] }] });
    expect((await offer(protocol, schema, {})).result.status).toBe("error");
  });

  test("a schema that needs no change is sent as it is", async () => {
    const schema = object(
      { type: { enum: ["a"], default: null }, items: { type: "array", items: { $ref: "#/$defs/A" }, minItems: 1 } },
      { required: ["type"], additionalProperties: false, $defs: { A: { ...text, pattern: "^a" } } },
    );
    expect((await offer(protocol, schema)).sent).toEqual(schema);
  });

  test("a tool whose schema points at nothing is marked unavailable, to the model and on the reply", async () => {
    const { sent, reply, fake } = await offer(protocol, object({ a: { $ref: "#/$defs/Gone" } }));
    expect([sent, reply.unsupported, fake.requests[0].tools]).toEqual([object({}), ["tools.odd"], ["odd", "echo"]]);
    expect(JSON.stringify(fake.requests[0].body)).toContain("Unavailable");
  });
});

test("a property whose name Anthropic refuses is described, and can still be written", async () => {
  const schema = object({ "ids[]": text, a: text }, { required: ["ids[]"], additionalProperties: false });
  const { sent, result } = await offer("anthropic", schema, { "ids[]": "1" });
  expect(sent).toMatchObject({ additionalProperties: true, description: expect.stringContaining("ids[]") });
  expect([Object.keys(sent.properties), result.status]).toEqual([["a"], "ok"]);
});

test("branches that share their definitions, 40 levels deep, are each read once", async () => {
  const level = (at) => ({ $ref: `#/$defs/${at}` });
  const $defs = Object.fromEntries(
    Array.from({ length: 40 }, (_, at) => [at, { allOf: [level(at + 1), level(at + 1)] }]),
  );
  const schema = { type: "object", ...level(0), $defs: { ...$defs, 40: object({ a: text }, { required: ["a"] }) } };
  const fake = fakeProvider(["Hi"]);
  await agent({ model: adapters.anthropic(fake), tools: { odd: taking(schema) } }).run("Go");
  expect(schemasIn(fake.requests[0].body)[0]).toMatchObject({ properties: { a: text }, required: ["a"] });
});

test("a tool with the name of one of the provider's own gives way to it", async () => {
  const fake = fakeProvider(["Hi"]);
  const model = adapters.anthropic({ ...fake, providerTools: [{ type: "web_search_20250305", name: "web_search" }] });
  const { messages } = await agent({ model, tools: { web_search: echo, echo } }).run("Go");
  expect([fake.requests[0].tools, messages[1].unsupported]).toEqual([["echo"], ["tools.web_search"]]);
});

describe("a refusal that could not be foreseen", () => {
  const tools = {
    echo,
    odd: taking(object({ cursed: text })),
    big: taking(object({ long: { description: "x".repeat(99) } })),
  };

  function refusing(protocol, sign, message, settings) {
    const fake = fakeProvider([{ calls: [{ name: "echo" }] }, "Done"]);
    const bodies = [];
    const fetch = async (url, init) =>
      bodies.push(init.body) && init.body.includes(sign)
        ? Response.json({ error: { message } }, { status: 400 })
        : fake.fetch(url, init);
    return { run: agent({ model: adapters[protocol]({ fetch }), tools, settings }).run("Go"), bodies, fake };
  }

  test.each([
    ["anthropic", "tools.1.custom.input_schema: JSON schema is invalid. It must match JSON Schema draft 2020-12", 1],
    ["chat", "Invalid schema for function 'odd': In context=('properties', 'output'), 'file' is not valid.", 1],
    ["responses", "Invalid 'tools[1].parameters': too many levels of nesting.", 1],
    ["gemini", "* GenerateContentRequest.tools[0].function_declarations[1].parameters: only allowed for OBJECT", 1],
    ["gemini", "reference to undefined schema at properties.cursed.anyOf.1", 1],
    ["gemini", "The specified schema produces a constraint that has too many states for serving.", 2],
  ])("on %s costs only its own tool, once in a run: %s", async (protocol, words, refusals) => {
    const { run, bodies } = refusing(protocol, "cursed", words);
    const { messages } = await run;
    const shown = { unsupported: ["tools.odd"] };
    expect(messages.slice(1)).toMatchObject([shown, { status: "ok" }, shown]);
    expect(bodies).toHaveLength(2 + refusals);
  });

  test("of one tool after another ends as an error", async () => {
    const many = Object.fromEntries(Array.from({ length: 30 }, (_, at) => [`tool${at}`, echo]));
    const fake = fakeProvider(() => ({ error: { status: 400, message: "tools.0.custom: Extra inputs" } }));
    const run = agent({ model: adapters.anthropic(fake), tools: many }).run("Go");
    await expect(run).rejects.toMatchObject({ code: "bad-request" });
    expect(fake.requests).toHaveLength(17);
  });

  test("of a tool's name takes that tool off the list", async () => {
    const { run, fake } = refusing("responses", '"odd"', "The function name 'odd' is reserved.");
    expect((await run).messages[1].unsupported).toEqual(["tools.odd"]);
    expect(fake.requests[0].tools).toEqual(["echo", "big"]);
  });

  test.each([
    ["the tool that must be called", "Invalid schema for function 'odd'", { toolChoice: { name: "odd" } }],
    ["the answer's schema", "Invalid schema for response_format 'output'", {}],
  ])("of %s is an error", async (_, words, settings) => {
    const { run, bodies } = refusing("responses", "cursed", words, settings);
    await expect(run).rejects.toMatchObject({ code: "bad-request", message: expect.stringContaining(words) });
    expect(bodies).toHaveLength(1);
  });
});
