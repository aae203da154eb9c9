import { AgentError, agent, subagent, tool } from "isolane";
import { toResponse } from "isolane/server";
import { memoryStore, session } from "isolane/session";
import { scriptedModel } from "isolane/testing";
import { expect, test } from "vitest";
import * as z from "zod";
import { eventsOf, listen, setUp } from "./kit.ts";

const native = { origin: "test", data: "SECRET signature" };
const raw = (retryable: boolean) => new AgentError("provider", "SECRET words", { retryable, retryAfterMs: 0 });

function calling(...names: string[]): any {
  const calls = names.map((name) => ({ type: "tool-call", id: name, name, input: { task: "go" }, native }));
  return {
    id: "test",
    generate: async () => ({ content: [{ type: "text", text: "visible", native }, ...calls], native }),
  };
}

/** Two levels down, one sub-agent is retried and fails, and another pauses. */
function secretive() {
  const broken = agent({ model: scriptedModel([raw(true), raw(false)]) });
  const ask = tool({ description: "Ask", input: z.object({}) });
  const asking = agent({ model: calling("ask"), instructions: "SECRET orders", tools: { ask } });
  const tools = { broken: subagent(broken, { description: "b" }), asking: subagent(asking, { description: "a" }) };
  const middle = subagent(agent({ model: calling("broken", "asking"), tools }), { description: "m" });
  const failing = subagent(agent({ model: scriptedModel(() => raw(false)) }), { description: "f" });
  return agent({ model: calling("middle", "failing"), instructions: "SECRET orders", tools: { middle, failing } });
}

const opening = [
  { role: "system", content: "SECRET note" },
  { role: "user", content: "hi" },
] as const;

function expectClean(seen: unknown) {
  const text = JSON.stringify(seen);
  expect(text).toContain("visible");
  expect(text).toContain("middle/asking/ask");
  expect(text).not.toMatch(/SECRET|"native"|"state"|"private"/);
}

test("no secret leaves by a run's stream, its replay or the history", async () => {
  const store = memoryStore();
  await session(agent({ model: scriptedModel(["ok"]) }), { store, id: "c" }).run(opening);
  const { chat } = setUp({ agent: secretive(), store });
  const events = await eventsOf(chat.send("go"));
  expect(JSON.stringify(events)).toMatch(/"type":"retry","error":\{"code":"provider"/);
  for (const seen of [events, await eventsOf(chat.follow()), await chat.standing()]) expectClean(seen);
  expect(JSON.stringify(await store.read("c"))).toMatch(/SECRET words/);
});

test("no secret leaves by toResponse", async () => {
  expectClean(await eventsOf(toResponse(secretive().stream(opening))));
});

test("a failure keeps its code, and only onError gets its words", async () => {
  const failing = agent({ model: scriptedModel(() => raw(false)) });
  const { chat, errors, idle } = setUp({ agent: failing });
  const single = toResponse(failing.stream("hi"), { onError: (error) => errors.push(error) });
  for (const events of [await eventsOf(chat.send("hi")), await eventsOf(single)]) {
    expect(events.at(-1).error).toEqual({ code: "provider", message: expect.stringMatching(/^The model's provider/) });
  }
  await idle();
  expect(errors.map(({ message }) => message)).toEqual(["SECRET words", "SECRET words"]);
});

test("an app that throws fails the run without its words, also if onError throws", async () => {
  const fail = () => Promise.reject(new Error("SECRET"));
  const events = await eventsOf(setUp({ app: fail, onError: fail }).chat.send("hi"));
  expect(events.at(-1)).toMatchObject({ status: "failed", error: { code: "hook" } });
  expect(JSON.stringify(events)).not.toContain("SECRET");
});

test("a tool's own progress passes, also where it looks like an event", async () => {
  const sent = [{ type: "message", message: "hello" }, { type: "end" }, { type: "message" }, [1], null];
  const report = tool({ description: "r", input: z.object({}), execute: (_, { emit }) => sent.forEach(emit) });
  const model = scriptedModel([{ calls: [{ name: "report" }] }, "ok"]);
  const events = await eventsOf(toResponse(agent({ model, tools: { report } }).stream("hi")));
  expect(events.filter(({ type }) => type === "tool-progress").map(({ data }) => data)).toEqual(sent);
});

test("a reader who leaves toResponse aborts its run", async () => {
  const run = agent({ model: scriptedModel([{ text: "So", stall: true }]) }).stream("hi");
  const stream = listen(toResponse(run));
  await stream.until("text");
  await stream.drop();
  expect((await run.result).status).toBe("aborted");
});
