import { AgentError, repair } from "isolane";
import { fromOpenAI } from "isolane/openai";
import { expect, test } from "vitest";
import { forSeeds, mutate, orRefusal } from "./generate.ts";
import { expectSendable, protocols } from "./samples.ts";

const url = "data:image/png;base64,AAAA";
const call = (id: string, name: string) => ({ type: "tool-call", id, name, input: { a: 1 } });

const history = [
  { role: "system", content: "Be brief." },
  {
    role: "user",
    content: [
      { type: "text", text: "Hi" },
      { type: "file", mediaType: "image/png", url },
    ],
  },
  {
    role: "assistant",
    finish: "tool-calls",
    content: [{ type: "reasoning", text: "Hm" }, call("a", "look"), call("b", "pay")],
  },
  { role: "tool", callId: "b", name: "pay", status: "denied", content: "No" },
  { role: "tool", callId: "a", name: "look", status: "ok", content: "Seen", data: { b: 2 } },
  {
    role: "assistant",
    content: [{ type: "text", text: "So" }, { type: "source", url: "https://a.test" }, call("c", "pay")],
  },
  {
    role: "tool",
    callId: "c",
    name: "pay",
    status: "pending",
    content: "",
    state: { pending: [{ type: "approval", call: call("c", "pay") }] },
  },
];

const openai = [
  { role: "developer", content: "Be brief." },
  {
    role: "user",
    name: "ann",
    content: [
      { type: "text", text: "Hi" },
      { type: "image_url", image_url: { url } },
      { type: "input_audio", input_audio: { data: "AAAA", format: "mp3" } },
      { type: "file", file: { file_data: "AAAA", filename: "a.pdf" } },
    ],
  },
  {
    role: "assistant",
    content: null,
    reasoning_content: "Hm",
    tool_calls: [{ id: "a", type: "function", function: { name: "look", arguments: "{}" } }],
  },
  { role: "tool", tool_call_id: "a", content: "Seen" },
  { role: "assistant", function_call: { name: "look", arguments: "{}" } },
  { role: "function", name: "look", content: "Seen" },
  {
    role: "assistant",
    content: "So",
    refusal: null,
    audio: { transcript: "So" },
    annotations: [{ url_citation: { url: "https://a.test", title: "A" } }],
  },
];

test.each([
  ["history", history, repair],
  ["OpenAI history", openai, (given: any) => repair(fromOpenAI(given))],
])("a damaged %s is refused as config, or becomes one that a provider takes", async (_, sample, read) => {
  const outcomes = new Set<string>();
  await forSeeds(400, async (random, show) => {
    const messages = await orRefusal(() => read(show(mutate(random, sample))));
    outcomes.add(messages instanceof AgentError ? messages.code : "read");
    if (messages instanceof AgentError) return;
    expect(repair(messages)).toEqual(messages);
    await expectSendable(messages, random.pick(protocols));
  });
  expect([...outcomes].sort()).toEqual(["config", "read"]);
});
