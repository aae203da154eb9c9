import { agent, textOf, tool } from "isolane";
import { memoryStore, session } from "isolane/session";
import { scriptedModel } from "isolane/testing";
import { expect, test } from "vitest";
import * as z from "zod";

/** `lag` delays each read by that many microtasks, which moves a stop across the run's first write. */
function setUp(lag = 0) {
  const inner = memoryStore();
  let reads = 0;
  async function read(id, from) {
    const late = reads++ === 0;
    const entries = await inner.read(id, from);
    for (let n = 0; late && n < lag; n++) await null;
    return entries;
  }
  const wait = tool({
    description: "Waits for a stop",
    input: z.object({}),
    execute: (_, { signal }) => new Promise((_, reject) => signal.addEventListener("abort", reject)),
  });
  const model = scriptedModel(({ messages }) =>
    textOf(messages.at(-1)) === "work" ? { calls: [{ name: "wait" }] } : "ok",
  );
  return session(agent({ model, tools: { wait } }), { store: { ...inner, read }, id: "s" });
}

test.each([0, 3, 10, 30, 100])("a stop straight after run() stops that run, and no later one (lag %i)", async (lag) => {
  const chat = setUp(lag);
  const running = chat.run("work");
  expect(await chat.stop()).toBe(true);
  expect((await running).status).toBe("aborted");
  expect(await chat.stop()).toBe(false);
  expect((await chat.run("hello")).status).toBe("completed");
});

test("a steer straight after run() says that a run will take it", async () => {
  const chat = setUp();
  const running = chat.run("hello");
  expect(await chat.steer("and more")).toBe(true);
  expect((await running).messages.map(textOf)).toContain("and more");
});

test("a steer whose read outlasts the run that was arriving says that no run will take it", async () => {
  const inner = memoryStore();
  let slowRead: Promise<unknown> | undefined;
  let reads = 0;
  async function read(id, from) {
    // The run reads first, and then the steer.
    if (++reads === 2) await slowRead;
    return inner.read(id, from);
  }
  const chat = session(agent({ model: scriptedModel(["ok"]) }), { store: { ...inner, read }, id: "s" });
  slowRead = chat.run("hello");
  expect(await chat.steer("and more")).toBe(false);
});

test("a pause whose write is acknowledged late still lists its call, though another run has answered it", async () => {
  const inner = memoryStore();
  const pay = tool({ description: "Pays", input: z.object({}), needsApproval: true, execute: () => "paid" });
  const bot = agent({ model: scriptedModel([{ calls: [{ id: "c", name: "pay" }] }, "ok"]), tools: { pay } });
  const { read, delete: remove } = inner;
  async function append(id, at, entries) {
    const landed = await inner.append(id, at, entries);
    if (!entries.some(({ status }) => status === "paused")) return landed;
    await session(bot, { store: inner, id }).resume([{ callId: "c", approved: true }]);
    await chat.messages();
    return landed;
  }
  const chat = session(bot, { store: { read, append, delete: remove }, id: "s" });
  expect(await chat.run("Pay")).toMatchObject({ status: "paused", pending: [{ call: { id: "c" } }] });
});

test("steered input that still waits is taken back with the message before it", async () => {
  const chat = setUp();
  const { messages } = await chat.run("hello");
  expect(await chat.steer("and delete the old ones")).toBe(false);
  await chat.rewind(messages[0].id);
  expect((await chat.run("different")).messages.map(textOf)).toEqual(["different", "ok"]);
});
