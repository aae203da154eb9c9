import { agent, textOf } from "isolane";
import { memoryStore, session } from "isolane/session";
import { expect, test } from "vitest";
import { doomed } from "../background/doomed.ts";
import { approve, asking, elsewhere, expectValid, idle, leadWith, lists, noticesIn, spawning } from "./support.ts";

const grant = (tools: string[], more = {}) => ({
  task: asking(...tools.map((name) => [name])),
  model: "fast",
  tools,
  ...more,
});
const request = asking(
  ["spawn_worker", grant(["search", "pay"], { background: true }), "composed"],
  ["spawn_worker", { agent: "clerk", task: asking(["file"]), background: true }, "named"],
  ["spawn_worker", grant(["mail", "spawn_worker"], { task: spawning(grant(["mail"])) }), "inline"],
);

function world() {
  const { ran, tools, models, counted } = lists();
  const agents = { clerk: agent({ model: models.strong, tools: { file: counted("file") } }) };
  const deployed = (change = {}) => leadWith({ tools, models, agents, maxDepth: 2, ...change }, { abortGraceMs: 5 });
  return { ran, tools, models, deployed };
}

/** Does whatever the log says is left, as a user who comes back would. */
async function finish(chat) {
  await chat.recover();
  if ((await chat.messages()).length === 0) await chat.run(request);
  for (await chat.idle(); (await chat.pending()).length > 0; await chat.idle()) {
    await chat.resume([approve((await chat.pending())[0])]);
  }
}

/** Kills a process before and after each of its writes, and gives `check` the way to finish in another. */
async function atEveryWrite(locks: boolean, check) {
  for (let point = 0; ; point++) {
    const now = world();
    const store = memoryStore();
    const { mortal, died, hasDied } = doomed(store, point >> 1, point % 2 === 1, locks);
    await Promise.race([finish(session(now.deployed(), { store: mortal, id: "s", pollMs: 1e9 })), died]);
    if (!hasDied()) return expect([point > 30, now.ran.sort()]).toEqual([true, ["file", "mail", "pay", "search"]]);
    await idle();
    async function finishWith(change) {
      const survivor = elsewhere(store, { lock: locks ? store.lock : undefined });
      const chat = session(now.deployed(change), { store: survivor, id: "s", pollMs: 2 });
      await finish(chat);
      return chat.messages();
    }
    await check({
      ...now,
      point,
      finishWith,
      where: `write ${point >> 1}, ${point % 2 ? "after" : "before"} it lands`,
    });
  }
}

test.each([true, false])("killed at every write, no tool runs twice and each worker reports once (lock: %s)", (locks) =>
  atEveryWrite(locks, async ({ ran, point, finishWith, where }) => {
    const messages = await finishWith({});
    const reports = noticesIn(messages).map(({ notice }) => `${notice.callId}:${notice.status}`);
    expect(ran, where).toEqual([...new Set(ran)]);
    expect(reports.sort(), where).toEqual(["composed:ok", "named:ok"]);
    expect(
      messages.filter(({ callId }) => callId === "inline"),
      where,
    ).toMatchObject([{ status: "ok" }]);
    expect(messages.at(-1).role, where).toBe("assistant");
    if (point % 16 === 0) await expectValid(messages);
  }),
);

test("killed at every write and recovered with its grants withdrawn, no worker goes on or hides its work", async () => {
  let endedMidway = 0;
  await atEveryWrite(true, async ({ ran, tools, models, finishWith, where }) => {
    const progress = () => [[...ran], models.fast.requests.length, models.strong.requests.length];
    const before = progress();
    const messages = await finishWith({ tools: { ...tools, search: undefined }, agents: {}, maxDepth: 1 });
    expect(progress(), where).toEqual(before);
    for (const [id, toolName] of Object.entries({ composed: "search", named: "file", inline: "mail" })) {
      const outcome = textOf(messages.findLast(({ callId, notice }) => (notice?.callId ?? callId) === id));
      if (ran.includes(toolName)) expect(outcome, where).not.toContain("no worker was started");
      if (outcome.includes("ended midway")) endedMidway++;
    }
  });
  expect(endedMidway).toBeGreaterThan(10);
});
