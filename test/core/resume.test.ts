import { AgentError, agent, subagent, textOf, tool } from "isolane";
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

test("answers with no history ask for it", async () => {
  const bot = agent({ model: scriptedModel(() => "Hi") });
  await expect(bot.resume([{ callId: "a", approved: true }], {})).rejects.toThrow(/as history/);
});
