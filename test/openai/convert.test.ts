import { textOf } from "isolane";
import { fromOpenAI, toOpenAI } from "isolane/openai";
import { fakeProvider } from "isolane/testing";
import OpenAI from "openai";
import type { ChatCompletionMessageParam } from "openai/resources/chat/completions";
import { expect, test } from "vitest";

const call = (id: string, text: string) => ({
  id,
  type: "function" as const,
  function: { name: "f", arguments: text },
});

test("a history comes back from a round trip unchanged", () => {
  const history: ChatCompletionMessageParam[] = [
    { role: "system", content: "Be brief." },
    {
      role: "user",
      name: "buyer",
      content: [
        { type: "text", text: "Look" },
        { type: "image_url", image_url: { url: "https://example.test/photo?id=1" } },
        { type: "image_url", image_url: { url: "data:image/png;base64,iVBORw0KGgo=" } },
        { type: "file", file: { filename: "a.pdf", file_data: "data:application/pdf;base64,JVBERi0=" } },
      ],
    },
    { role: "assistant", content: null, tool_calls: [call("a", '{"n":1}'), call("b", "{}")] },
    { role: "tool", tool_call_id: "a", content: "1" },
    { role: "tool", tool_call_id: "b", content: "" },
    { role: "assistant", content: "Done" },
  ];
  const messages = fromOpenAI(history);
  expect(messages[3]).toMatchObject({ role: "tool", callId: "a", name: "f", status: "ok" });
  expect(toOpenAI(JSON.parse(JSON.stringify(messages)))).toEqual(history);
  expect([Object.isFrozen(messages[1]), Object.isFrozen(history[1])]).toEqual([true, false]);
});

test("the openai package takes what toOpenAI gives, and fromOpenAI its reply", async () => {
  const fake = fakeProvider([{ text: "Hi", calls: [{ id: "c", name: "f", input: { n: 1 } }] }]);
  const messages = toOpenAI([
    { role: "user", content: "Go" },
    {
      role: "assistant",
      content: [
        { type: "reasoning", text: "Hm" },
        { type: "tool-call", id: "a.b", name: "f", input: "{" },
      ],
    },
  ]);
  const { choices } = await new OpenAI({ apiKey: "k", fetch: fake.fetch }).chat.completions.create({
    model: "m",
    messages,
  });
  expect(fromOpenAI([choices[0]!.message])[0]?.content).toEqual([
    { type: "text", text: "Hi" },
    { type: "tool-call", id: "c", name: "f", input: { n: 1 } },
  ]);
});

test("reads the developer role, refusals, reasoning and audio", () => {
  const messages = fromOpenAI([
    { role: "developer", content: [{ type: "text", text: "Rules" }] },
    { role: "assistant", content: null, refusal: "No" },
    { role: "assistant", content: [{ type: "refusal", refusal: "Never" }] },
    { role: "assistant", content: "Yes", reasoning_content: "Hm" },
    { role: "user", content: [{ type: "input_audio", input_audio: { data: "AAAA", format: "mp3" } }] },
  ]);
  expect(messages.map(textOf)).toEqual(["Rules", "No", "Never", "Yes", ""]);
  expect(messages).toMatchObject([
    { role: "system" },
    { finish: "refusal" },
    { finish: "refusal" },
    { content: [{ type: "reasoning", text: "Hm" }, {}] },
    { content: [{ type: "file", mediaType: "audio/mpeg" }] },
  ]);
});

test("keeps broken arguments and a custom tool's input as text", () => {
  const custom = { id: "c", type: "custom", custom: { name: "sql", input: "1" } };
  const [reply] = fromOpenAI([{ role: "assistant", tool_calls: [call("a", '{"n":'), call("b", ""), custom] }]);
  expect(reply?.content).toMatchObject([{ input: '{"n":' }, { input: {} }, { name: "sql", input: "1" }]);
});

test("pairs each legacy function call with its own result", () => {
  const turn = (n: string): ChatCompletionMessageParam[] => [
    { role: "assistant", content: null, function_call: { name: "f", arguments: "{}" } },
    { role: "function", name: "f", content: n },
  ];
  const [a, first, b, second] = toOpenAI(fromOpenAI([...turn("1"), ...turn("2")])) as any[];
  expect(first).toEqual({ role: "tool", tool_call_id: a.tool_calls[0].id, content: "1" });
  expect(second).toEqual({ role: "tool", tool_call_id: b.tool_calls[0].id, content: "2" });
});

test.each([
  [null, "role"],
  [{ role: "model", content: "x" }, "role"],
  [{ type: "function_call", call_id: "a" }, "role"],
  [{ role: "user", content: 5 }, "content"],
  [{ role: "user", content: [{ type: "input_text", text: "x" }] }, "content[0].type"],
  [{ role: "user", content: [{ type: "file", file: { file_id: "file-1" } }] }, "file_data"],
  [{ role: "assistant", audio: { id: "a" } }, "transcript"],
  [{ role: "assistant", tool_calls: [{ id: "a" }] }, "name"],
  [{ role: "tool", content: "x" }, "tool_call_id"],
  [{ role: "function", name: "f", content: "x" }, "function_call"],
])("refuses %j", (message, words) => {
  const refusal = expect.objectContaining({ code: "config", message: expect.stringContaining(words) });
  expect(() => fromOpenAI([message as never])).toThrow(refusal);
});
