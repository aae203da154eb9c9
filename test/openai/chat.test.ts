import { agent } from "isolane";
import { openaiChat } from "isolane/openai";
import { fakeProvider } from "isolane/testing";
import { expect, test } from "vitest";
import { apiKey, ask, chunk, echo, serve, sse } from "../wire/support.ts";

const read = (...events: unknown[]) => ask(openaiChat("m", { apiKey, fetch: serve(sse(...events)) }));
const call = (index: unknown, id: unknown, name: unknown, text: unknown) => ({
  index,
  id,
  function: { name, arguments: text },
});
const [one, two] = ['{"n":1}', '{"n":2}'];

test.each([
  ["both at index 0", [call(0, "a", "f", one), call(0, "b", "f", two)]],
  ["with no index", [call(undefined, "a", "f", one), call(undefined, "b", "f", two)]],
  [
    "with a null index, in pieces",
    [call(null, "a", "f", "{"), call(null, null, null, '"n":1}'), call(null, "b", "f", two)],
  ],
  ["with no id", [call(0, undefined, "f", one), call(1, undefined, "f", two)]],
  ["with no id and no index", [call(undefined, "", "f", one), call(undefined, "", "f", two)]],
  ["with one id", [call(0, "a", "f", one), call(1, "a", "f", two)]],
  ["with one id and one index", [call(0, "a", "f", one), call(0, "a", "f", two)]],
  ["interleaved by index", [call(0, "a", "f", ""), call(1, "b", "f", ""), call(0, "", "", one), call(1, "", "", two)]],
  ["interleaved by id", [call(0, "a", "f", ""), call(0, "b", "f", ""), call(0, "a", "", one), call(0, "b", "", two)]],
  ["with objects as arguments", [call(0, "a", "f", { n: 1 }), call(1, "b", "f", { n: 2 })]],
  ["with a null function", [{ index: 0, id: "a", function: null }, call(0, null, "f", one), call(1, "b", "f", two)]],
])("two calls %s are two calls", async (_, fragments) => {
  const { calls } = await read(...fragments.map((fragment) => chunk({ tool_calls: [fragment] })), chunk({}, "stop"));
  expect(calls).toMatchObject([1, 2].map((n) => ({ name: "f", input: { n } })));
  expect(new Set(calls.map(({ id }) => id)).size).toBe(2);
});

test("a name repeated on each fragment does not split a call at braces in a string", async () => {
  const fragments = ['{"code":"{}', '{}"}'].map((text) => chunk({ tool_calls: [call(0, "a", "f", text)] }));
  expect((await read(...fragments, "[DONE]")).calls).toEqual([{ id: "a", name: "f", input: { code: "{}{}" } }]);
});

test("half a call is no call at the output limit, and is kept as text otherwise", async () => {
  const half = chunk({ tool_calls: [call(0, "a", "f", '{"path":"hel')] });
  expect(await read(half, chunk({}, "length"))).toMatchObject({ calls: [], result: { limit: "length" } });
  expect((await read(half, chunk({}, "tool_calls"))).calls[0].input).toBe('{"path":"hel');
});

test.each([
  [["model_length"], "length"],
  [["length", "stop"], "length"],
  [["content_filter"], "refusal"],
  [["eos"], "stop"],
  [["error"], "error"],
  [["abort"], "error"],
  [["insufficient_system_resource"], "error"],
])("the finish reasons %j mean %s", async (reasons, finish) => {
  const { reply } = await read(chunk({ content: "Hi" }), ...reasons.map((reason) => chunk({}, reason)), "[DONE]");
  expect(reply.finish).toBe(finish);
});

test("an error beside a finish reason keeps its words", async () => {
  const { error } = await read({ ...chunk({}, "error"), error: { code: 402, message: "No credit" } });
  expect(error).toMatchObject({ code: "quota", message: expect.stringContaining("No credit") });
});

test("reasoning that comes only as details is shown", async () => {
  const details = ["a", "b"].map((text) => chunk({ reasoning_details: [{ type: "reasoning.text", index: 0, text }] }));
  expect((await read(...details, "[DONE]")).reasoning).toBe("ab");
});

test("reasoning_content goes back to the server that gave it, and to no other", async () => {
  const first = await read(chunk({ reasoning_content: "Hm", tool_calls: [call(0, "a", "echo", "{}")] }, "tool_calls"));
  expect(first.streamed("text")).toBe("");
  const sentTo = async (baseURL?: string) => {
    const fake = fakeProvider(["Done"]);
    const model = openaiChat("m", { apiKey, baseURL, fetch: fake.fetch });
    await agent({ model, tools: { echo } }).run("On", { history: JSON.parse(JSON.stringify(first.result.messages)) });
    return (fake.requests[0]!.body as any).messages[1];
  };
  expect(await sentTo()).toMatchObject({ content: null, reasoning_content: "Hm" });
  expect(JSON.stringify(await sentTo("https://other.test/v1"))).not.toContain("Hm");
});

const at = (index: number, delta: object, finish_reason?: string) => ({ choices: [{ index, delta, finish_reason }] });
const role = "assistant";

test("of several answers in one stream, the first is read", async () => {
  const got = await read(
    at(0, { role, content: "" }),
    at(1, { role, content: "" }),
    at(1, { content: "No" }),
    at(0, { content: "Yes" }),
    at(1, {}, "length"),
    at(0, {}, "stop"),
  );
  expect([got.text, got.reply.finish]).toEqual(["Yes", "stop"]);
});

test.each([
  ["counts the chunks", [0, 1, 2, 3]],
  ["is always 1", [1, 1, 1, 1]],
])("a choice's index that %s loses nothing", async (_, indexes) => {
  const deltas = [{ content: "A" }, { content: "" }, { content: "B" }, { tool_calls: [call(0, "a", "f", one)] }];
  const got = await read(...indexes.map((index, n) => at(index, { role, ...deltas[n] })), "[DONE]");
  expect(got).toMatchObject({ text: "AB", calls: [{ input: { n: 1 } }] });
});

test("text that the server parsed as JSON is text again", async () => {
  const got = await read(...["Room ", 1, 0, null, " ", { a: true }].map((content) => chunk({ content })), "[DONE]");
  expect([got.text, got.streamed("text")]).toEqual(['Room 10 {"a":true}', 'Room 10 {"a":true}']);
  expect(got.events.filter((event) => event.type === "text" && typeof event.text !== "string")).toEqual([]);
});

test("the transcript of a spoken reply is its text", async () => {
  const pieces = [{ transcript: "Good " }, { data: "AAAA" }, { transcript: "day" }];
  expect((await read(...pieces.map((audio) => chunk({ content: null, audio })), "[DONE]")).text).toBe("Good day");
});

test("a call in the older form is read, unless it is blank or repeats one in the newer form", async () => {
  const older = (name: string, text: string) => ({ function_call: { name, arguments: text } });
  const callsIn = async (...deltas: object[]) => (await read(...deltas.map((delta) => chunk(delta)), "[DONE]")).calls;
  expect(await callsIn(older("f", ""), older("", one))).toMatchObject([{ name: "f", input: { n: 1 } }]);
  expect(await callsIn({ content: "Hi", ...older("", "") })).toEqual([]);
  expect(await callsIn({ tool_calls: [call(0, "a", "f", one)], ...older("f", one) })).toHaveLength(1);
});

test.each([
  [{ num_cached_tokens: 8 }, { output: 5, cachedInput: 8 }],
  [{ cached_tokens: 8 }, { output: 5, cachedInput: 8 }],
  [{ reasoning_tokens: 3 }, { output: 5, reasoning: 3 }],
  [{ total_tokens: 65 }, { output: 45 }],
  [{ total_tokens: 0 }, { output: 5 }],
  [{ total_tokens: 65, prompt_tokens_details: { audio_tokens: 40 } }, { output: 5 }],
])("usage with %j is %j", async (more, expected) => {
  const usage = { prompt_tokens: 20, completion_tokens: 5, total_tokens: 25, ...more };
  expect((await read({ ...chunk({ content: "Hi" }, "stop"), usage })).reply.usage).toEqual({ input: 20, ...expected });
});

test("the pages that Groq searched are sources", async () => {
  const executed_tools = [{ search_results: { results: [{ url: "https://a.test", title: "A" }] } }, {}];
  const { sources } = await read(chunk({ executed_tools }), chunk({ content: "Hi" }, "stop"));
  expect(sources).toEqual([{ type: "source", url: "https://a.test", title: "A" }]);
});
