import { agent, handoff, textOf } from "isolane";
import { memoryStore, session } from "isolane/session";
import { describe, expect, test, vi } from "vitest";
import { approving, crashSite, delegate, does, expectValid, lines, planned, using } from "./support.ts";

const about = { description: "Hands over" };
const gated = (execute: () => unknown) => does(execute, { needsApproval: true });

/** Pauses under the agent `before`, and answers under `after`. */
const ways: Record<string, (before: any, after: any, answer: object) => Promise<any>> = {
  async "a plain run"(before, after, answer) {
    const { pending, messages } = await before.run("go");
    return after.resume(approving(pending, answer), { history: JSON.parse(JSON.stringify(messages)) });
  },
  async "a session"(before, after, answer) {
    const options = { store: memoryStore(), id: "s" };
    const { pending } = await session(before, options).run("go");
    return session(after, options).resume(approving(pending, answer));
  },
};

type Deploy = (execute: () => unknown) => any;
const child: Deploy = (execute) => delegate(using({ pay: gated(execute) }));
const nested =
  (deploy: Deploy): Deploy =>
  (execute) =>
    delegate(using({ inner: deploy(execute) }));

const changes: [string, Deploy, Deploy][] = [
  ["a sub-agent becomes a tool that needs approval", child, gated],
  ["a sub-agent becomes a tool that needs none", child, (execute) => does(execute)],
  ["a sub-agent becomes an idempotent tool", child, (execute) => does(execute, { idempotent: true })],
  [
    "a sub-agent becomes a handoff",
    child,
    (execute) => handoff(using({ pay: does(execute) }).with({ model: planned() }), about),
  ],
  ["a sub-agent is removed", child, () => undefined],
  ["a tool becomes a sub-agent", gated, (execute) => delegate(using({ pay: does(execute) }))],
  ["a sub-agent's sub-agent becomes a tool", nested(child), nested(gated)],
  [
    "a sub-agent's tool becomes a sub-agent",
    nested(gated),
    nested((execute) => delegate(using({ pay: does(execute) }))),
  ],
];

describe.each(Object.entries(ways))("in %s, an answer runs nothing after a deploy in which", (_, answerAfter) => {
  test.each(changes)("%s", async (_, before, after) => {
    for (const approved of [true, false]) {
      const execute = vi.fn();
      const deployed = (deploy: Deploy) => using({ refund: deploy(execute) });
      const { status, messages } = await answerAfter(deployed(before), deployed(after), { approved });

      expect([status, execute.mock.calls]).toEqual(["completed", []]);
      await expectValid(messages);
    }
  });

  test("the handoff that led to the call's agent is gone, and the first agent has a tool of that name", async () => {
    const execute = vi.fn();
    const model = planned(["over"], ["send"]);
    const over = handoff(agent({ model, tools: { send: gated(execute) } }), about);
    const after = agent({ model, tools: { send: gated(execute) } });
    const { messages } = await answerAfter(after.with({ tools: { over } }), after, {});

    expect([lines(messages)[4], execute.mock.calls]).toEqual(["send:denied", []]);
  });
});

test.each([
  [
    "a sub-agent",
    (crash: any) => delegate(using({ crash: does(crash) })),
    (run: any) => does(run, { idempotent: true }),
  ],
  [
    "an idempotent tool",
    (crash: any) => does(crash, { idempotent: true }),
    (run: any) => delegate(using({ run: does(run) })),
  ],
])("%s that a crash cut off does not start again as the other kind of tool", async (_, before, after) => {
  const [{ store, copy, crash }, execute] = [crashSite(), vi.fn()];
  await session(using({ refund: before(crash) }), { store, id: "s" }).run("go");
  const { messages } = (await session(using({ refund: after(execute) }), { store: copy, id: "s" }).recover())!;

  expect([lines(messages)[2], execute.mock.calls]).toEqual(["refund:abandoned", []]);
});

describe("a standing approval covers one agent's tool", () => {
  /** Each agent has its own `send`. The model makes the call that the user names, and a child is told "send". */
  function office() {
    const sent: string[] = [];
    const generate = async ({ messages }: any) => {
      const last = messages.at(-1);
      const call = { type: "tool-call", id: "", name: textOf(last), input: { task: "send" } };
      return { content: last.role === "user" ? [call] : "done" } as any;
    };
    const member = (name: string, tools = {}) =>
      agent({ model: { id: "m", generate }, tools: { send: gated(() => sent.push(name)), ...tools } });
    const billing = member("billing", {
      back: handoff(() => front, about),
      helper: delegate(member("billing's helper")),
    });
    const front: any = member("front", {
      toBilling: handoff(billing, about),
      toSales: handoff(member("sales"), about),
      helper: delegate(member("helper")),
    });
    const chat = session(front, { store: memoryStore(), id: "s" });
    async function say(words: string) {
      let result: any;
      for (const word of words.split(" ")) result = await chat.run(word);
      return result;
    }
    return { sent, say, chat };
  }

  test.each([
    ["send", "toBilling send", "paused"],
    ["send", "helper", "paused"],
    ["helper", "send", "paused"],
    ["helper", "toBilling helper", "paused"],
    ["toBilling send", "back send", "paused"],
    ["toBilling send", "back toSales send", "paused"],
    ["toBilling helper", "back helper", "paused"],
    ["send", "toBilling back send", "completed"],
    ["helper", "helper", "completed"],
    ["toBilling send", "back toBilling send", "completed"],
    ["toBilling helper", "helper", "completed"],
  ])("given for %j, %j is %s", async (first, second, status) => {
    const { sent, say, chat } = office();
    await chat.resume(approving((await say(first)).pending, { always: true }));

    expect((await say(second)).status).toBe(status);
    expect(sent).toEqual(status === "paused" ? [sent[0]] : [sent[0], sent[0]]);
  });
});
