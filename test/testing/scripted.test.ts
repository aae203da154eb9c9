import { AgentError, agent, textOf, tool } from "isolane";
import { scriptedModel } from "isolane/testing";
import { expect, test } from "vitest";
import * as z from "zod";

async function piecesOf(turn) {
  const pieces = [];
  for await (const { type, text } of agent({ model: scriptedModel([turn]) }).stream("Hi"))
    if (type === "text" || type === "reasoning") pieces.push(`${type}:${text}`);
  return pieces;
}

test("a string streams word by word, and a list piece by piece", async () => {
  expect(await piecesOf(" One two")).toEqual(["text: ", "text:One ", "text:two"]);
  expect(await piecesOf({ reasoning: "Hm", text: ["a b", "c"] })).toEqual(["reasoning:Hm", "text:a b", "text:c"]);
});

test("calls run, and each request is kept", async () => {
  const double = tool({ description: "", input: z.object({ n: z.number() }), execute: ({ n }) => n * 2 });
  const model = scriptedModel([{ calls: [{ name: "double", input: { n: 2 } }] }, "Four"]);
  expect((await agent({ model, tools: { double } }).run("Hi")).text).toBe("Four");
  expect(model.requests.map(({ messages }) => textOf(messages.at(-1)))).toEqual(["Hi", "4"]);
});

test("a function answers each of many runs, and need keep no request", async () => {
  const model = scriptedModel(async ({ messages }) => textOf(messages[0]).toUpperCase(), { keepRequests: false });
  const results = await Promise.all(["a", "b"].map((input) => agent({ model }).run(input)));
  expect(results.map(({ text }) => text)).toEqual(["A", "B"]);
  expect(model.requests).toEqual([]);
});

test("finish, usage and price reach the result", async () => {
  const turn = { text: "So", finish: "length", usage: { input: 2e6, output: 1e6 } };
  const model = scriptedModel([turn], { price: { input: 1, output: 3 } });
  expect(await agent({ model }).run("Hi")).toMatchObject({ status: "limit", usage: { cost: 5 } });
});

test("a retryable error is retried, and any other fails the run", async () => {
  const error = new AgentError("rate-limit", "Slow down", { retryAfterMs: 0 });
  expect((await agent({ model: scriptedModel([{ text: "Half", error }, "Whole"]) }).run("Hi")).text).toBe("Whole");
  await expect(agent({ model: scriptedModel([new Error("Down"), "Never"]) }).run("Hi")).rejects.toThrow("Down");
});

test("a stall lasts until the stop", async () => {
  const stream = agent({ model: scriptedModel([{ text: "Half", stall: true }]) }).stream("Hi");
  for await (const { type } of stream) if (type === "text") stream.abort();
  expect(await stream.result).toMatchObject({ status: "aborted", text: "Half" });
});

test("a script that runs out says so", async () => {
  await expect(agent({ model: scriptedModel([]) }).run("Hi")).rejects.toThrow("no turn for request 1");
});
