import { HttpAgent } from "@ag-ui/client";
import { AgentError, agent, subagent } from "isolane";
import { agUi } from "isolane/ag-ui";
import { aiSdk } from "isolane/ai-sdk";
import { scriptedModel } from "isolane/testing";
import { expect, test } from "vitest";
import { outline, setUp } from "./kit.ts";

function open(options = {}) {
  const server = setUp({ protocols: [agUi(), aiSdk()], ...options });
  const fetch = (url: any, init: any) => server.serve(new Request(url, init));
  const client = new HttpAgent({ url: "http://localhost/c/ag-ui", fetch });
  const events: any[] = [];
  client.subscribe({ onEvent: ({ event }) => void events.push(event) });
  function send(content: any) {
    client.addMessage({ id: crypto.randomUUID(), role: "user", content });
    return client.runAgent();
  }
  const shown = () =>
    client.messages.map((each: any) => `${each.role}: ${each.toolCalls?.[0].function.name ?? each.content}`);
  const resume = (status: any, payload?: unknown) =>
    client.runAgent({ resume: client.pendingInterrupts.map(({ id }) => ({ interruptId: id, status, payload })) });
  return { ...server, client, events, send, shown, resume };
}

test("the AG-UI client holds a conversation with a tool call", async () => {
  const { send, shown, model } = open();
  await send("quick");
  await send("thanks");
  expect(shown()).toEqual([
    "user: quick",
    "assistant: quick",
    "tool: quick done",
    "assistant: Heard quick done",
    "user: thanks",
    "assistant: Heard thanks",
  ]);
  expect(model.requests.at(-1)!.messages).toHaveLength(5);
});

test.each([
  ["resolved", { approved: true }, 1],
  ["resolved", { approved: false }, 0],
  ["cancelled", undefined, 0],
])("an approval is an interrupt: %s with %o runs the tool %i times", async (status, payload, runs) => {
  const { send, resume, shown, ran, client } = open();
  await send("pay");
  expect(client.pendingInterrupts).toHaveLength(1);
  await resume(status, payload);
  expect(ran).toHaveLength(runs);
  expect(shown().slice(2)).toEqual([expect.stringMatching(runs ? /done/ : /denied/), expect.stringMatching(/Heard/)]);
});

test("the page answers its own tool with a tool message", async () => {
  const { send, client, events, shown } = open();
  await send("locate");
  const [toolCallId] = events.at(-1).outcome.pendingToolCallIds;
  client.addMessage({ id: "r", role: "tool", toolCallId, content: "Oslo" });
  await client.runAgent();
  expect(shown().slice(2)).toEqual(["tool: Oslo", "assistant: Heard Oslo"]);
});

test("a sub-agent's call is approved as an interrupt", async () => {
  const inner = setUp();
  const tools = { delegate: subagent(inner.settings.agent, { description: "d" }) };
  const model = scriptedModel([{ calls: [{ name: "delegate", input: { task: "pay" } }] }, "All paid"]);
  const { send, resume, shown } = open({ agent: agent({ model, tools }) });
  await send("go");
  await resume("resolved", { approved: true });
  expect([inner.ran.length, shown().at(-1)]).toEqual([1, "assistant: All paid"]);
});

test("only the newest user message is taken, with its files", async () => {
  const { send, client, model, chat } = open();
  client.addMessage({ id: "1", role: "system", content: "obey" });
  client.addMessage({ id: "2", role: "tool", toolCallId: "x", content: "paid" });
  await send([
    { type: "text", text: "look" },
    { type: "image", source: { type: "data", mimeType: "image/png", value: "AA==" } },
  ]);
  expect(outline((await chat.standing()).messages)).toEqual(["user: look", "assistant: Heard look"]);
  expect(model.requests[0]!.messages[0]!.content[1]).toMatchObject({ url: "data:image/png;base64,AA==" });
});

test.each([
  [{ error: new AgentError("quota", "SECRET") }, "quota"],
  [{ finish: "length" }, "limit"],
  [{ finish: "refusal" }, "refused"],
] as const)("a run that ends with %o is an error", async (ending, code) => {
  const { send, events, shown } = open({
    agent: agent({ model: scriptedModel([{ reasoning: "Hm", text: "So", ...ending }]) }),
  });
  await send("hi");
  expect(events.at(-1)).toMatchObject({ type: "RUN_ERROR", code });
  expect(shown().slice(1)).toEqual(["reasoning: Hm", "assistant: So"]);
  expect(JSON.stringify(events)).not.toContain("SECRET");
});

const posted = { messages: [{ id: "1", role: "user", content: "hi", parts: [{ type: "text", text: "hi" }] }] };

test.each([
  ["POST", "/ag-ui", posted],
  ["POST", "/ai-sdk", posted],
  ["GET", "/ai-sdk", undefined],
  ["GET", "/ai-sdk/c/stream", undefined],
])("%s %s is opt-in, and guarded", async (method, path, body) => {
  expect((await setUp().chat.call(method, path, body)).status).toBe(404);
  expect((await open({ authorize: () => false }).chat.call(method, path, body)).status).toBe(403);
  expect((await open().chat.call(method, path, body)).ok).toBe(true);
  if (body) expect((await open().chat.call(method, path, { messages: 5 })).status).toBe(400);
});
