import { agent, subagent, textOf, toolResult } from "isolane";
import { memoryStore, session } from "isolane/session";
import { scriptedModel } from "isolane/testing";
import { describe, expect, test } from "vitest";
import { calling, does, expectValid, payer } from "./support.ts";

const long = "x".repeat(50);
const tools = { ask: does(), pay: does(() => "paid", { needsApproval: true }) };
const model = scriptedModel(({ messages }) => (messages.length === 1 ? calling(textOf(messages[0])) : "done"));

/** A session whose process died just after it had stored the answer, and the result that a live run gave it. */
async function diedAfter(answer: any) {
  const assistant = agent({ model, tools, maxResultChars: 10 });
  const store = memoryStore();
  const live = session(assistant, { store, id: "live" });
  await live.run(answer.callId);
  const { length } = await store.read("live");
  const { messages } = await live.resume([answer]);
  await store.append("dead", 0, (await store.read("live")).slice(0, length + 1));
  return { chat: session(assistant, { store, id: "dead" }), result: messages[2] };
}

describe.each([
  ["a denial with a reason", { callId: "pay", approved: false, reason: "Too dear." }],
  ["a denial with none", { callId: "ask", approved: false }],
  ["a long text", { callId: "ask", result: long }],
  ["a long value", { callId: "ask", result: { long } }],
  ["null", { callId: "ask", result: null }],
  ["long parts with data", { callId: "ask", result: toolResult({ content: [long, new Blob(["a"])], data: [1] }) }],
])("%s, stored before a crash, has a live run's result", (_, answer) => {
  test.each<[string, (chat: any) => Promise<any>]>([
    ["when read", (chat) => chat.messages()],
    ["after new input", (chat) => chat.run("next").then(chat.messages)],
    ["after a stop", (chat) => chat.stop().then(chat.messages)],
    ["in a fork", async (chat) => (await chat.fork("copy")).messages()],
  ])("%s", async (_, close) => {
    const { chat, result } = await diedAfter(answer);
    expect((await close(chat))[2]).toEqual(result);
  });
});

test("an approval that is cut off keeps the input that it gave", async () => {
  const { chat } = await diedAfter({ callId: "pay", approved: true, input: { sum: 3 } });
  expect((await chat.messages())[2]).toMatchObject({ status: "interrupted", input: { sum: 3 } });
});

test("a run's own limit cuts the stored answers that it closes", async () => {
  const cut = "xxx\n[truncated: 47 more characters were left out]";
  const { chat } = await diedAfter({ callId: "ask", result: long });
  expect(textOf((await chat.run("next", { maxResultChars: 3 })).messages[2])).toBe(cut);

  const stopped = session(agent({ model, tools }), { store: memoryStore(), id: "s" });
  await stopped.run("ask");
  const controller = new AbortController();
  const middleware = [{ run: (messages, next) => (controller.abort() as any) ?? next(messages) }];
  const options = { signal: controller.signal, middleware, maxResultChars: 3 };
  const { messages } = await stopped.resume([{ callId: "ask", result: long }], options);
  expect([textOf(messages[2]), textOf((await stopped.messages())[2])]).toEqual([cut, cut]);
});

test("a fork warns of a waiting sub-agent's earlier steps as new input does, and of no other call", async () => {
  const { assistant, store } = payer();
  const calls = [
    { id: "child", name: "child", input: { task: "pay" } },
    { id: "pay", name: "pay" },
  ];
  const child = subagent(assistant, { description: "Pays" });
  const chat = session(assistant.with({ model: scriptedModel([{ calls }, "done"]), tools: { child } }), {
    store,
    id: "s",
  });
  await chat.run("go");
  const copied = await (await chat.fork("copy")).messages();
  expect(copied.slice(2).map(textOf)).toEqual([
    expect.stringContaining("may have taken effect"),
    "[denied: this tool call was left with the conversation that this one was copied from]",
  ]);
  expect(copied[2]).toEqual((await chat.run("never mind")).messages[2]);
  await expectValid(copied);
});
