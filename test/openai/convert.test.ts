import { handoff, subagent, textOf } from "isolane";
import { fromOpenAI, toOpenAI } from "isolane/openai";
import { fakeProvider } from "isolane/testing";
import OpenAI from "openai";
import type { ChatCompletionMessageParam } from "openai/resources/chat/completions";
import { expect, test } from "vitest";
import { about, act, calling, delegating, never, scripted, statusesOf } from "../compose/kit.ts";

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

const viaOpenAI = ({ messages }) => fromOpenAI(toOpenAI(messages));

test("a call that failed or waits has the same status after a round trip", async () => {
  const fail = () => Promise.reject(new Error("down"));
  const tools = {
    fine: act(() => "[errors: none]"),
    broken: act(fail),
    edited: act(fail, { needsApproval: true }),
    slow: act(never, { timeoutMs: 1 }),
    refused: act(fail, { needsApproval: true }),
    waiting: act(fail, { needsApproval: true }),
  };
  const { bot } = scripted([calling(...Object.keys(tools))], { tools });
  const answers = [
    { callId: "c2", approved: true, input: { a: 1 } },
    { callId: "c4", approved: false, reason: "No." },
  ];
  const result = await bot.resume(answers, { history: (await bot.run("Go")).messages });
  expect(statusesOf({ messages: viaOpenAI(result) })).toEqual(["ok", "error", "error", "timeout", "denied", "pending"]);
});

test("a handoff that was denied or never answered does not take place after a round trip, and an approved one does", async () => {
  const billing = scripted(() => "Billing");
  const tools = { billing: handoff(billing.bot, { ...about, needsApproval: true }) };
  const { bot } = scripted((_, at) => (at === 0 ? calling("billing") : "Triage"), { tools });
  const paused = await bot.run("My bill");
  const answer = (approved) => bot.resume([{ callId: "c0", approved }], { history: viaOpenAI(paused) });
  const speakers = [];
  for (const earlier of [paused, await answer(false), await answer(true)])
    speakers.push((await bot.run("And?", { history: viaOpenAI(earlier) })).text);
  expect(speakers).toEqual(["Triage", "Triage", "Billing"]);
});

test("a paused sub-agent, whose history a round trip loses, is not started again", async () => {
  const child = scripted([calling("pay")], { tools: { pay: act(() => "paid", { needsApproval: true }) } });
  const { bot } = scripted([delegating("child")], { tools: { child: subagent(child.bot, about) } });
  expect(statusesOf({ messages: viaOpenAI(await bot.run("Go")) })).toEqual(["abandoned"]);
});

test.each([
  ["ok", "[error: this is what the log file says]"],
  ["ok", "[pending: this tool call is waiting for an answer]"],
  ["ok", "[status: denied]\nsays the page"],
  ["error", "A middleware's own words"],
  ["denied", "Not today"],
] as const)("a result that is %s and reads %j comes back the same", (status, text) => {
  const messages = [
    { role: "assistant", content: [{ type: "tool-call", id: "a", name: "f", input: {} }] },
    { role: "tool", callId: "a", status, content: text },
  ];
  expect(viaOpenAI({ messages })[1]).toMatchObject({ status, content: [{ text }] });
});

test.each(["[error: 3] found in the log", "[denied: 4, allowed: 9]", "[timeout: 30s]", "[abandoned: carts] 12"])(
  "a result from elsewhere that reads %j is ok",
  (content) => {
    const history = [
      { role: "assistant", tool_calls: [call("a", "{}")] },
      { role: "tool", tool_call_id: "a", content },
    ] as const;
    expect(fromOpenAI(history)[1]).toMatchObject({ status: "ok" });
  },
);
