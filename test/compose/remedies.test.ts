import { AgentError, agent, batch, fallback, subagent } from "isolane";
import { skills } from "isolane/skills";
import { scriptedModel } from "isolane/testing";
import { expect, test } from "vitest";

const model = scriptedModel(() => "Hi");
const bot = agent({ model });

test("when every model fails, the error names each with its reason", async () => {
  const first = scriptedModel([new AgentError("auth", "Wrong key")], { id: "first" });
  const second = scriptedModel([new AgentError("network", "Down")], { id: "second" });
  const failed = agent({ model: fallback(first, second), retries: 0 }).run("Go");
  await expect(failed).rejects.toMatchObject({ code: "network", message: '"first": Wrong key\n"second": Down' });
});

test("an agent or a middleware among the tools is told where it goes", () => {
  expect(() => agent({ model, tools: { bot } })).toThrow(/subagent\(\)/);
  const middleware = skills(["---\nname: tidy\ndescription: Tidies\n---\nTidy up."]);
  expect(() => agent({ model, tools: middleware })).toThrow(/go in middleware/);
  expect(() => agent({ model, tools: { middleware } })).toThrow(/go in middleware/);
});

test("a misspelt option of subagent lists its own options", () => {
  expect(() => subagent(bot, { description: "d", needApproval: true })).toThrow(
    /subagent\(\).*needsApproval.*maxDepth/,
  );
});

test("a batch of records with no input function names that option", async () => {
  const { value } = await batch(bot, [{ id: 1 }]).next();
  expect(value.error).toMatchObject({ code: "config", message: expect.stringContaining("input: (item)") });
});

test("answers with no history ask for it", async () => {
  await expect(bot.resume([{ callId: "a", approved: true }], {})).rejects.toThrow(/as history/);
});
