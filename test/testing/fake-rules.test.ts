import { describe, expect, test } from "vitest";
import { fakeProvider } from "../../src/testing/fake/provider.ts";

const object = () => ({
  type: "object",
  properties: { a: { type: "string" } },
  required: ["a"],
  additionalProperties: false,
});
const user = (content: any = "Hi") => ({ role: "user", content });
const png = "data:image/png;base64,AAAA";
const anthropicHeaders = { "anthropic-version": "2023-06-01" };

async function send(url, body, { headers = anthropicHeaders, turn = "ok", ...options }: any = {}) {
  const fake = fakeProvider([turn], options);
  const response = await fake.fetch(url, { method: "POST", headers, body: JSON.stringify(body) });
  return { status: response.status, json: await response.json(), refusals: fake.refusals };
}

/** Each rule is one edit to a request that is accepted without it. */
function rules(url, valid, table: [name: string, edit: (body: any) => unknown, words: RegExp, status?: number][]) {
  test("accepts the request that the other cases spoil", async () => {
    expect(await send(url, await valid())).toMatchObject({ status: 200, refusals: [] });
  });
  for (const [name, edit, words, status = 400] of table) {
    test(`refuses ${name}`, async () => {
      const body = await valid();
      edit(body);
      expect(await send(url, body)).toMatchObject({ status, refusals: [expect.stringMatching(words)] });
    });
  }
}

const set = (path: string, value: unknown) => (body) => {
  const keys = path.split(".");
  const last = keys.pop()!;
  keys.reduce((parent, key) => parent[key], body)[last] = value;
};
const merge = (fields) => (body) => Object.assign(body, fields);

const chatBody = (model = "gpt-5", extra = {}) => ({
  model,
  messages: [
    user([
      { type: "text", text: "é😀" },
      { type: "image_url", image_url: { url: png } },
    ]),
    {
      role: "assistant",
      content: null,
      tool_calls: [{ id: "abcdefghi", type: "function", function: { name: "f", arguments: "{}" } }],
      ...extra,
    },
    { role: "tool", tool_call_id: "abcdefghi", content: "" },
  ] as any[],
  tools: [{ type: "function", function: { name: "f", parameters: object(), strict: true } }],
});

describe("chat", () => {
  const call = "messages.1.tool_calls.0";
  const schema = "tools.0.function.parameters";
  rules("https://api.openai.com/v1/chat/completions", chatBody, [
    ["a call with no result", (b) => b.messages.pop(), /did not have response messages: abcdefghi/],
    ["a result with no call", (b) => b.messages.splice(1, 1), /must be a response to/],
    ["two results for one call", (b) => b.messages.push(b.messages[2]), /must be a response to/],
    ["another role between call and result", (b) => b.messages.splice(2, 0, user()), /must be followed by tool/],
    ["a repeated id", (b) => b.messages.push(...b.messages), /duplicate tool call id/],
    ["an id over 40 characters", set(`${call}.id`, "x".repeat(41)), /maximum length 40/],
    ["an empty id", set(`${call}.id`, ""), /empty string/],
    ["an illegal name in a call", set(`${call}.function.name`, "a.b"), /does not match pattern/],
    ["an illegal tool name", set("tools.0.function.name", "a b"), /does not match pattern/],
    ["broken arguments", set(`${call}.function.arguments`, '{"a'), /JSON object/],
    ["arguments that are a list", set(`${call}.function.arguments`, "[]"), /JSON object/],
    ["arguments that are no string", set(`${call}.function.arguments`, {}), /JSON object/],
    ["an empty list of calls", set("messages.1.tool_calls", []), /empty array/],
    ["an empty list of tools", set("tools", []), /empty array/],
    ["no messages", set("messages", []), /empty array/],
    ["an empty assistant message", (b) => b.messages.push({ role: "assistant", content: "" }), /either 'content' or/],
    ["an unknown role", set("messages.0.role", "model"), /role/],
    ["a lone surrogate", set("messages.2.content", "\ud83d"), /surrogate/],
    ["a lone surrogate in a key", set(`${schema}.properties.\ude00`, {}), /surrogate/],
    ["an unknown field", merge({ maxTokens: 5 }), /Unknown parameter: 'maxTokens'/],
    ["a stored message's own field", set("messages.2.durationMs", 5), /messages\[2\].durationMs/],
    ["a value of the wrong type", set("messages.0.content", 5), /expected an array/],
    ["max_tokens on a reasoning model", merge({ max_tokens: 5 }), /max_completion_tokens/],
    ["temperature on a reasoning model", merge({ temperature: 0 }), /'temperature' is not supported/],
    ["stop on a reasoning model", merge({ stop: ["x"] }), /'stop' is not supported/],
    ["stream_options with no stream", merge({ stream_options: {} }), /only allowed when 'stream'/],
    ["tool_choice with no tools", merge({ tools: undefined, tool_choice: "none" }), /only allowed when 'tools'/],
    [
      "parallel_tool_calls with no tools",
      merge({ tools: undefined, parallel_tool_calls: true }),
      /parallel_tool_calls/,
    ],
    ["another server's tool_choice", merge({ tool_choice: "any" }), /Supported values/],
    [
      "forcing an absent tool",
      merge({ tool_choice: { type: "function", function: { name: "g" } } }),
      /no function named 'g'/,
    ],
    ["a schema root that is no object", set(schema, { type: "string" }), /type: "object"/],
    ["a union at the root", set(`${schema}.anyOf`, []), /top level/],
    ["an optional property when strict", set(`${schema}.required`, []), /Missing 'a'/],
    [
      "an open nested object when strict",
      set(`${schema}.properties.a`, { type: "object" }),
      /'properties', 'a'.*additionalProperties/,
    ],
    ["oneOf when strict", set(`${schema}.properties.a`, { oneOf: [] }), /'oneOf' is not permitted/],
    ["an untyped property when strict", set(`${schema}.properties.a`, {}), /'type' key/],
    ["an array with no items when strict", set(`${schema}.properties.a`, { type: "array" }), /missing items/],
    [
      "a loose strict output schema",
      merge({
        response_format: { type: "json_schema", json_schema: { name: "o", strict: true, schema: { type: "object" } } },
      }),
      /response_format 'o'/,
    ],
    ["json_object without the word", merge({ response_format: { type: "json_object" } }), /the word 'json'/],
    ["an SVG image", set("messages.0.content.1.image_url.url", "data:image/svg+xml;base64,AAAA"), /unsupported image/],
    [
      "a file that is no PDF",
      set("messages.0.content.1", { type: "file", file: { filename: "a", file_data: png } }),
      /application\/pdf/,
    ],
    ["an image in a result", (b) => set("messages.2.content", b.messages[0].content)(b), /role 'tool'/],
  ]);

  test("accepts sampling settings and max_tokens on other models, and fields that the test allows", async () => {
    const body = { ...chatBody("gpt-4o"), max_tokens: 5, temperature: 0, top_k: 1 };
    expect(
      (await send("https://api.openai.com/v1/chat/completions", body, { extraFields: ["top_k"] })).refusals,
    ).toEqual([]);
  });
});

describe("Mistral", () => {
  rules("https://api.mistral.ai/v1/chat/completions", () => ({ ...chatBody("mistral-large"), tool_choice: "any" }), [
    [
      "an id that is not nine alphanumerics",
      (b) => [set("messages.1.tool_calls.0.id", "call_1")(b), set("messages.2.tool_call_id", "call_1")(b)],
      /length of 9/,
    ],
    ["a user after a result", (b) => b.messages.push(user()), /'user' after role 'tool'/],
    ["ending on the assistant", (b) => b.messages.push({ role: "assistant", content: "x" }), /Expected last role/],
    ["stream_options", merge({ stream: true, stream_options: {} }), /stream_options: Extra inputs/, 422],
  ]);
});

describe("DeepSeek", () => {
  rules("https://api.deepseek.com/chat/completions", () => chatBody("deepseek-reasoner", { reasoning_content: "" }), [
    ["a tool turn without its reasoning", set("messages.1.reasoning_content", undefined), /must be passed back/],
    [
      "a JSON schema for output",
      merge({ response_format: { type: "json_schema", json_schema: { name: "o", schema: object() } } }),
      /unavailable/,
    ],
  ]);
});

describe("Groq", () => {
  rules("https://api.groq.com/openai/v1/chat/completions", () => chatBody("qwen"), [
    ["reasoning_content", set("messages.1.reasoning_content", "x"), /reasoning_content' is unsupported/],
  ]);
});

const thinkingTurn = { turn: { reasoning: "Hmm", text: "So", calls: [{ name: "f" }, { name: "g" }] } };

describe("OpenRouter", () => {
  const url = "https://openrouter.ai/api/v1/chat/completions";
  const valid = async () => {
    const { reasoning_details } = (await send(url, chatBody("a/b"), thinkingTurn)).json.choices[0].message;
    return chatBody("a/b", { reasoning_details });
  };
  rules(url, valid, [["reasoning that was not joined", set("messages.1.reasoning_details.0.text", "Hm"), /signature/]]);
});

describe("Responses", () => {
  const url = "https://api.openai.com/v1/responses";
  const valid = async () => {
    const body = {
      model: "gpt-5",
      store: false,
      input: [user()],
      tools: [{ type: "function", name: "f", parameters: object() }],
    };
    const { output } = (await send(url, body, thinkingTurn)).json;
    const results = output.slice(2).map(({ call_id }) => ({ type: "function_call_output", call_id, output: "" }));
    return { ...body, input: [user(), ...output, ...results] };
  };
  rules(url, valid, [
    ["a call with no output", (b) => b.input.pop(), /No tool output found/],
    ["an output with no call", (b) => b.input.splice(4, 1), /No tool call found/],
    ["a user between call and output", (b) => b.input.splice(5, 0, user()), /No tool output found/],
    ["a repeated call_id", (b) => set("input.4.call_id", b.input[3].call_id)(b), /Duplicate function call/],
    ["a repeated item id", (b) => b.input.push(b.input[2]), /Duplicate item/],
    ["a call_id over 64 characters", set("input.3.call_id", "x".repeat(65)), /maximum length 64/],
    ["a foreign item id", set("input.3.id", "toolu_1"), /begins with 'fc'/],
    ["broken arguments", set("input.3.arguments", ""), /JSON object/],
    ["an illegal name", set("input.3.name", "a.b"), /pattern/],
    ["reasoning at the end", (b) => b.input.splice(2), /required following item/],
    ["reasoning before a user", (b) => b.input.splice(2, 9, user()), /required following item/],
    ["an item id without its reasoning", (b) => b.input.splice(1, 1), /required 'reasoning' item/],
    ["reasoning with no summary", set("input.1.summary", undefined), /input\[1\].summary/],
    ["foreign encrypted content", set("input.1.encrypted_content", "x".repeat(48)), /could not be verified/],
    ["unstored reasoning with no content", set("input.1.encrypted_content", undefined), /not persisted/, 404],
    [
      "input_text from the assistant",
      set("input.2.content.0", { type: "input_text", text: "x" }),
      /output_text, refusal/,
    ],
    ["an unknown item", set("input.2", { type: "tool-call" }), /'tool-call'/],
    ["a stored message's own field", set("input.0.usage", {}), /input\[0\].usage/],
    ["an unknown field", merge({ max_tokens: 5 }), /Unknown parameter/],
    ["no input", merge({ input: [] }), /'input'/],
    ["temperature on a reasoning model", merge({ temperature: 0 }), /temperature/],
    ["a loose schema where strict is not stated", set("tools.0.parameters.required", []), /Missing 'a'/],
    ["tool_choice with no tools", merge({ tools: [], tool_choice: "required" }), /only allowed/],
    [
      "an unsupported image in an output",
      set("input.5.output", [{ type: "input_image", image_url: "data:image/bmp;base64,AA" }]),
      /unsupported image/,
    ],
  ]);

  test("accepts items that lost both their reasoning and their ids", async () => {
    const body = await valid();
    body.input = body.input.filter((item) => item.type !== "reasoning").map(({ id, ...item }) => item);
    expect((await send(url, body)).refusals).toEqual([]);
  });
});

describe("Anthropic", () => {
  const url = "https://api.anthropic.com/v1/messages";
  const valid = async () => {
    const body = {
      model: "claude-sonnet-4-6",
      max_tokens: 2000,
      system: "Be brief",
      messages: [user()],
      tools: [{ name: "f", input_schema: object() }],
    };
    const { content } = (await send(url, body, thinkingTurn)).json;
    const results = content.slice(2).map(({ id }) => ({ type: "tool_result", tool_use_id: id, content: "" }));
    return { ...body, messages: [user(), { role: "assistant", content }, user(results)] };
  };
  const text = (text, extra = {}) => ({ type: "text", text, ...extra });
  const image = (media_type, data) => [{ type: "image", source: { type: "base64", media_type, data } }];
  const budget = (budget_tokens) => ({ thinking: { type: "enabled", budget_tokens } });
  const dropBlock = { thinking: { type: "adaptive", block_binding: { prefix_mismatch_behavior: "drop_block" } } };
  rules(url, valid, [
    ["a missing result", (b) => b.messages[2].content.pop(), /without `tool_result`/],
    ["a call at the end", (b) => b.messages.pop(), /without `tool_result`/],
    ["results in two messages", (b) => b.messages.push(user([b.messages[2].content.pop()])), /without `tool_result`/],
    ["a result after text", (b) => b.messages[2].content.unshift(text("x")), /without `tool_result`/],
    ["an unmatched result", set("messages.2.content.0.tool_use_id", "x"), /unexpected `tool_use_id`/],
    ["an illegal id", set("messages.1.content.2.id", "functions.f:0"), /should match pattern/],
    ["a repeated id", (b) => b.messages[1].content.push(b.messages[1].content[2]), /must be unique/],
    ["input that is no object", set("messages.1.content.2.input", "{}"), /valid dictionary/],
    ["an empty message", set("messages.0.content", []), /non-empty content/],
    ["an empty text block", set("messages.1.content.1.text", ""), /be non-empty/],
    ["a blank text block", set("messages.0.content", "\n\n"), /non-whitespace/],
    ["a blank system block", set("system", [text(" ")]), /system.0.*non-whitespace/],
    ["an empty block in a result", set("messages.2.content.0.content", [text("")]), /be non-empty/],
    ["an empty error result", set("messages.2.content.0.is_error", true), /cannot be empty/],
    ["a system message", set("messages.0.role", "system"), /top-level `system`/],
    ["ending on the assistant", (b) => b.messages.push({ role: "assistant", content: "x" }), /prefill/],
    ["ending on thinking", (b) => [b.messages.pop(), b.messages[1].content.splice(1)], /final block/],
    ["edited thinking", set("messages.1.content.0.thinking", "Hm"), /Invalid `signature`/],
    ["a foreign signature", set("messages.1.content.0.signature", "x".repeat(48)), /Invalid `signature`/],
    ["a missing signature", set("messages.1.content.0.signature", undefined), /signature: Field required/],
    [
      "foreign redacted thinking",
      set("messages.1.content.0", { type: "redacted_thinking", data: "x" }),
      /Invalid `data`/,
    ],
    ["reordered thinking", (b) => b.messages[1].content.unshift(text("x")), /first block must be/],
    ["a small thinking budget", merge(budget(1023)), /1024/],
    ["a thinking budget that fills max_tokens", merge(budget(2000)), /must be greater than `thinking/],
    [
      "a forced tool with enabled thinking",
      merge({ ...budget(1024), tool_choice: { type: "any" } }),
      /forces tool use/,
    ],
    ["temperature with thinking", merge({ ...budget(1024), temperature: 0 }), /only be set to 1/],
    ["temperature on a recent model", merge({ model: "claude-opus-4-7", temperature: 1 }), /deprecated/],
    ["block_binding without its beta header", merge(dropBlock), /block_binding: Extra/],
    [
      "five cache marks",
      merge({ cache_control: {}, system: Array(4).fill(text("x", { cache_control: {} })) }),
      /Found 5/,
    ],
    ["no max_tokens", merge({ max_tokens: undefined }), /max_tokens: Field required/],
    ["an unknown field", merge({ stop: [] }), /stop: Extra inputs/],
    ["a stored message's own field", set("messages.0.id", "m"), /messages.0.id: Extra/],
    ["a stored message's own part", set("messages.1.content.1", { type: "reasoning", text: "x" }), /'reasoning'/],
    ["an illegal tool name", set("tools.0.name", "a.b"), /should match pattern/],
    ["a repeated tool name", (b) => b.tools.push(b.tools[0]), /names must be unique/],
    ["a schema root that is no object", set("tools.0.input_schema.type", "array"), /should be 'object'/],
    ["a union at the root", set("tools.0.input_schema.oneOf", []), /top level/],
    [
      "an open output schema",
      merge({ output_config: { format: { schema: { type: "object" } } } }),
      /additionalProperties/,
    ],
    [
      "bounds in a strict schema",
      (b) => [set("tools.0.strict", true)(b), set("tools.0.input_schema.properties.a.minimum", 1)(b)],
      /'minimum'/,
    ],
    ["tool_choice with no tools", merge({ tools: [], tool_choice: { type: "any" } }), /while providing tools/],
    ["forcing an absent tool", merge({ tool_choice: { type: "tool", name: "x" } }), /not found/],
    [
      "an image over 10 MB",
      (b) => set("messages.2.content.0.content", image("image/png", "A".repeat(10 * 2 ** 20 + 4)))(b),
      /exceeds 10 MB/,
    ],
    ["an image under a wrong type", set("messages.0.content", image("image/png", "/9j/4AAQ")), /does not match/],
    ["a schema of an older draft", set("tools.0.input_schema.properties.a.items", [{}]), /draft 2020-12/],
    ["an illegal property name", set("tools.0.input_schema.properties.ids[]", {}), /Property keys/],
    ["a forced tool on Claude 5.5", merge({ model: "claude-opus-5-5", tool_choice: { type: "any" } }), /"any" is not/],
    ["no thinking on Fable", merge({ model: "claude-fable-5", thinking: { type: "disabled" } }), /not supported/],
    [
      "a result for code, with no container",
      set("messages.1.content.2.caller", { type: "code_execution_20250825", tool_id: "s" }),
      /container_id is required/,
    ],
    ["an unsupported image", set("messages.0.content", image("image/heic", "AAAA")), /media_type/],
    ["a data URL as base64", set("messages.0.content", image("image/png", png)), /invalid base64/],
  ]);

  test("wants a version, and refuses sampling settings under the new one", async () => {
    const body = { ...(await valid()), top_k: 1 };
    expect((await send(url, body)).refusals).toEqual([]);
    expect((await send(url, body, { headers: {} })).refusals[0]).toMatch(/header is required/);
    expect((await send(url, body, { headers: { "anthropic-version": "2026-10-21" } })).refusals[0]).toMatch(/top_k/);
  });

  test.each([
    ["system", "Be long"],
    ["tools.0.name", "g"],
    ["messages.0.content", "Hello"],
  ])("bound thinking is refused after a change to %s, unless it may be dropped", async (path, value) => {
    const body = await valid();
    set(path, value)(body);
    const headers = { ...anthropicHeaders, "anthropic-beta": "thinking-binding-controls-2026-08-01" };
    expect((await send(url, body)).refusals).toEqual([]);
    expect((await send(url, body, { bindThinking: true })).refusals[0]).toMatch(/bound to a different conversation/);
    expect((await send(url, { ...body, ...dropBlock }, { bindThinking: true, headers })).refusals).toEqual([]);
  });

  test("bound thinking survives a moved cache mark", async () => {
    const body = await valid();
    body.messages[0].content = [text("Hi", { cache_control: { type: "ephemeral" } })];
    expect((await send(url, body, { bindThinking: true })).refusals).toEqual([]);
  });
});

describe("Gemini", () => {
  const urlFor = (model) => `https://generativelanguage.googleapis.com/v1beta/models/${model}:generateContent`;
  const url = urlFor("gemini-3-pro");
  const said = (role) => ({ role, parts: [{ text: "Hi" }] });
  const valid = async () => {
    const body = {
      contents: [said("user")],
      tools: [{ functionDeclarations: [{ name: "f", parametersJsonSchema: object() }] }],
    };
    const { content } = (await send(url, body, thinkingTurn)).json.candidates[0];
    const parts = ["f", "g"].map((name) => ({ functionResponse: { name, response: { output: 1 } } }));
    return { ...body, contents: [said("user"), content, { role: "user", parts }] };
  };
  const tool = "tools.0.functionDeclarations.0";
  const signature = "contents.1.parts.2.thoughtSignature";
  const openApi = (a) => set(tool, { name: "f", parameters: { type: "object", properties: { a } } });
  rules(url, valid, [
    ["too few results", (b) => b.contents[2].parts.pop(), /number of function response parts/],
    ["results out of order", (b) => b.contents[2].parts.reverse(), /name, id and order/],
    ["an id on the result alone", set("contents.2.parts.0.functionResponse.id", "x"), /name, id and order/],
    ["a repeated id", (b) => [2, 3].map((at) => set(`contents.1.parts.${at}.functionCall.id`, "x")(b)), /unique/],
    ["results with no calls", (b) => b.contents.splice(1, 1), /response turn comes immediately after/],
    ["calls after a model turn", (b) => b.contents.splice(1, 0, said("model")), /call turn comes immediately after/],
    ["calls that open the conversation", (b) => b.contents.shift(), /call turn comes immediately after/],
    ["a result that is no object", set("contents.2.parts.0.functionResponse.response", []), /Struct/],
    ["arguments that are no object", set("contents.1.parts.2.functionCall.args", "x"), /Struct/],
    ["a first call with no signature", set(signature, undefined), /missing a thought_signature/],
    ["a foreign signature", set(signature, "x".repeat(48)), /Corrupted/],
    [
      "a call's signature on text",
      (b) => set("contents.1.parts.1.thoughtSignature", b.contents[1].parts[2].thoughtSignature)(b),
      /Corrupted/,
    ],
    ["empty parts", set("contents.0.parts", []), /must not be empty/],
    ["a part with no data", set("contents.0.parts.0", {}), /oneof/],
    ["empty text", set("contents.0.parts.0.text", ""), /empty text/],
    ["an unknown role", set("contents.0.role", "assistant"), /valid role/],
    ["an unknown field", merge({ stream: true }), /Unknown name "stream"/],
    ["a stored part's own field", set("contents.0.parts.0.type", "text"), /Unknown name "type"/],
    [
      "an unsupported file",
      set("contents.0.parts.0", { inlineData: { mimeType: "application/zip", data: "AAAA" } }),
      /MIME type/,
    ],
    ["a data URL as base64", set("contents.0.parts.0", { inlineData: { mimeType: "image/png", data: png } }), /Base64/],
    ["a reference to nothing", set(`${tool}.parametersJsonSchema.properties.a`, { $ref: "#/x" }), /undefined schema/],
    ["keywords beside a reference", set(`${tool}.parametersJsonSchema.properties.a.$ref`, "#"), /alongside/],
    ["an illegal tool name", set(`${tool}.name`, "1st"), /Invalid function name/],
    ["both kinds of schema", set(`${tool}.parameters`, { type: "object" }), /must not be set/],
    ["a schema root that is no object", set(`${tool}.parametersJsonSchema.type`, "string"), /type OBJECT/],
    ["JSON Schema keys in parameters", openApi({ const: 1 }), /Unknown name "const"/],
    ["a list of types in parameters", openApi({ type: ["string", "null"] }), /cannot start list/],
    ["a numeric enum in parameters", openApi({ enum: [1] }), /TYPE_STRING/],
    [
      "a tool mode with no tools",
      merge({ tools: [], toolConfig: { functionCallingConfig: { mode: "ANY" } } }),
      /without function_declarations/,
    ],
    [
      "forcing an absent tool",
      merge({ toolConfig: { functionCallingConfig: { mode: "ANY", allowedFunctionNames: ["x"] } } }),
      /subset/,
    ],
    [
      "a thinking level and a budget",
      merge({ generationConfig: { thinkingConfig: { thinkingLevel: "low", thinkingBudget: 1 } } }),
      /only one of/,
    ],
  ]);

  test("needs no real signature with the placeholder, in an earlier turn, or on an older model", async () => {
    const body = await valid();
    set(signature, "skip_thought_signature_validator")(body);
    expect((await send(url, body)).refusals).toEqual([]);
    set(signature, undefined)(body);
    expect((await send(url, { ...body, contents: [...body.contents, said("user")] })).refusals).toEqual([]);
    expect((await send(urlFor("gemini-2.5-flash"), body)).refusals).toEqual([]);
  });

  test("only older models refuse JSON output beside tools", async () => {
    const body = { ...(await valid()), generationConfig: { responseMimeType: "application/json" } };
    expect((await send(url, body)).refusals).toEqual([]);
    expect((await send(urlFor("gemini-2.5-flash"), body)).refusals[0]).toMatch(/unsupported/);
  });
});

describe("OpenAI embeddings", () => {
  rules("https://api.openai.com/v1/embeddings", () => ({ model: "e", input: Array(2048).fill("a") }), [
    ["2049 inputs", (b) => b.input.push("a"), /2048 or less/],
    ["an empty string", set("input.3", ""), /empty string/],
    ["one long input", set("input.3", "a".repeat(40_000)), /8192 tokens/],
    ["too many tokens in all", (b) => b.input.fill("a".repeat(600)), /300000/],
  ]);
});

describe("Gemma on the Gemini API", () => {
  const parts = [{ text: "Hi" }];
  rules(
    "https://generativelanguage.googleapis.com/v1beta/models/gemma-3-27b-it:generateContent",
    () => ({ contents: [{ parts }] }),
    [
      ["instructions", merge({ systemInstruction: { parts } }), /Developer instruction/],
      ["JSON mode", merge({ generationConfig: { responseMimeType: "application/json" } }), /JSON mode/],
      ["thinking", merge({ generationConfig: { thinkingConfig: {} } }), /Thinking/],
    ],
  );
});

describe("Gemini embeddings", () => {
  const request = () => ({ model: "models/e", content: { parts: [{ text: "a" }] } });
  rules(
    "https://generativelanguage.googleapis.com/v1beta/models/e:batchEmbedContents",
    () => ({ requests: Array.from({ length: 100 }, request) }),
    [
      ["101 requests", (b) => b.requests.push(request()), /at most 100/],
      ["a bare model name", set("requests.0.model", "e"), /models\/e/],
      ["an empty text", set("requests.0.content.parts.0.text", ""), /empty Part/],
    ],
  );
});
