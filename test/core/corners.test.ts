import { AgentError, agent, subagent, textOf, tool } from "isolane";
import { openaiChat } from "isolane/openai";
import { scriptedModel } from "isolane/testing";
import { expect, test, vi } from "vitest";
import * as z from "zod";

const anyTool = (more) => tool({ description: "A tool", input: z.object({}), ...more });
const calling = (...names) => ({ calls: names.map((name) => ({ id: name, name })) });
const results = ({ messages }) => messages.filter(({ role }) => role === "tool");

test("a stop during a resume keeps the results and denials that were given", async () => {
  const controller = new AbortController();
  const tools = {
    first: anyTool({ needsApproval: true, exclusive: true, execute: () => controller.abort() }),
    page: anyTool({}),
    wipe: anyTool({ needsApproval: true, execute() {} }),
  };
  const bot = agent({ model: scriptedModel([calling("first", "page", "wipe")]), tools });
  const answers = [
    { callId: "first", approved: true },
    { callId: "page", result: "paid" },
    { callId: "wipe", approved: false, reason: "Keep it" },
  ];
  const result = await bot.resume(answers, { history: (await bot.run("Go")).messages, signal: controller.signal });
  expect([result.status, ...results(result).map(({ status }) => status)]).toEqual(["aborted", "ok", "ok", "denied"]);
  expect(results(result).slice(1).map(textOf)).toEqual(["paid", expect.stringContaining("Keep it")]);
});

async function approvedThrough(run, script) {
  const execute = vi.fn(() => "paid");
  const bot = agent({
    model: scriptedModel([calling("pay"), ...script]),
    tools: { pay: anyTool({ needsApproval: true, execute }) },
  });
  const { messages } = await bot.run("Go");
  const result = await bot.resume([{ callId: "pay", approved: true }], { history: messages, middleware: [{ run }] });
  expect([result.status, execute.mock.calls.length]).toEqual(["completed", 1]);
  return result.messages.slice(2).map(textOf);
}

test("a message that a run middleware appends does not deny what is being approved", async () => {
  const run = (messages, next) => next([...messages, { role: "system", content: "It is Friday" }]);
  expect(await approvedThrough(run, ["Done"])).toEqual(["paid", "It is Friday", "Done"]);
});

test("a run middleware that tries again after a failure goes on from the tools that ran", async () => {
  const run = (messages, next) => next(messages).catch(() => next(messages));
  const script = [calling("other"), new AgentError("provider", "Down"), "Done"];
  expect(await approvedThrough(run, script)).toEqual(["paid", "", expect.stringContaining("other"), "Done"]);
});

test("a run middleware that starts over does not reopen an approval that was used", async () => {
  const run = (messages, next) => next(messages).then(() => next([...messages]));
  expect(await approvedThrough(run, ["Bad", "Good"])).toEqual(["paid", "Good"]);
});

test("new input on a paused sub-agent says that its earlier steps may have taken effect", async () => {
  const child = agent({
    model: scriptedModel([calling("pay")]),
    tools: { pay: anyTool({ needsApproval: true, execute() {} }) },
  });
  const model = scriptedModel([{ calls: [{ name: "child", input: { task: "t" } }] }, "Fine"]);
  const bot = agent({ model, tools: { child: subagent(child, { description: "A child" }) } });
  const [result] = results(await bot.run("No", { history: (await bot.run("Go")).messages }));
  expect([result.status, textOf(result)]).toEqual(["denied", expect.stringContaining("may have taken effect")]);
});

test.each([{ input: 10 }, { input: "10", output: "5" }, { input: 10, output: 5, cost: null }, { inputTokens: 1 }])(
  "the usage %j counts as unknown, and so ends a cost budget",
  async (usage) => {
    const generate = async () => ({ content: [{ type: "tool-call", id: "", name: "none", input: {} }], usage });
    const result = await agent({
      model: { id: "m", generate, price: { input: 1, output: 1 } },
      budget: { cost: 1 },
    }).run("Go");
    expect([result.limit, result.steps, result.usage]).toEqual(["cost", 1, { input: 0, output: 0 }]);
  },
);

test("a finish that is not one of ours is named, and is no status", async () => {
  const model = { id: "m", generate: async () => ({ content: "Hi", finish: "max_tokens" }) };
  await expect(agent({ model }).run("Go")).rejects.toMatchObject({
    code: "config",
    message: expect.stringContaining("length"),
  });
});

test("an answer that was not streamed gets a text event, also after streamed reasoning", async () => {
  async function generate(_, emit) {
    emit({ type: "reasoning", text: "Hm" });
    return { content: "Hi" };
  }
  const texts = [];
  await agent({ model: { id: "m", generate } }).run("Go", {
    onEvent: (event) => event.type === "text" && texts.push(event.text),
  });
  expect(texts).toEqual(["Hi"]);
});

function over(fetch, baseURL = "http://models.test/v1") {
  return agent({ model: openaiChat("m", { baseURL, fetch }), retries: 0 }).run("Go");
}
const ending = (finish_reason) =>
  `data: ${JSON.stringify({ choices: [{ delta: { content: "Hi" }, finish_reason }] })}\n\n`;

test.each([
  ["stop", "completed"],
  [null, "network"],
])("a connection that is reset after the finish reason %s gives %s", async (reason, outcome) => {
  const body = new ReadableStream(
    {
      start: (controller) => controller.enqueue(new TextEncoder().encode(ending(reason))),
      pull: (controller) => controller.error(new Error("reset")),
    },
    { highWaterMark: 0 },
  );
  expect(
    await over(async () => new Response(body)).then(
      ({ status }) => status,
      ({ code }) => code,
    ),
  ).toBe(outcome);
});

test("a reply that announces a call and makes none is no success", async () => {
  await expect(over(async () => new Response(ending("tool_calls")))).rejects.toMatchObject({
    code: "provider",
    retryable: true,
  });
});

test("a base URL that already ends in the endpoint is not given it twice", async () => {
  const fetch = vi.fn(async (_url) => new Response(ending("stop")));
  await over(fetch, "http://models.test/v1/chat/completions");
  expect(fetch.mock.calls[0][0]).toBe("http://models.test/v1/chat/completions");
});

test("a server that is down is named by its host, and a 404 points at the base URL", async () => {
  const down = over(() => Promise.reject(new Error("refused")), "http://models.test/secret-path");
  await expect(down).rejects.toThrow("The request to models.test failed: refused");
  await expect(over(async () => new Response("Not Found", { status: 404 }))).rejects.toThrow(/baseURL/);
});
