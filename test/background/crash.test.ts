import { agent, subagent } from "isolane";
import { memoryStore, session } from "isolane/session";
import { scriptedModel } from "isolane/testing";
import { expect, test } from "vitest";
import { doomed } from "./doomed.ts";
import { approve, caller, calling, does, elsewhere, expectValid, gate, idle, noticesIn, until } from "./support.ts";

function world() {
  const ran: string[] = [];
  const counted = (name: string, more = {}) =>
    does(async () => {
      ran.push(name);
      await idle();
      return name;
    }, more);
  const once = (...names: string[]) =>
    scriptedModel(({ messages }) => (messages.length > 1 ? "done" : calling(...names)));
  const leaf = agent({
    model: once("deep", "deepGated"),
    tools: { deep: counted("deep"), deepGated: counted("deepGated", { needsApproval: true }) },
  });
  const about = { description: "d", input: does().input };
  const child = agent({ model: once("look", "leaf"), tools: { look: counted("look"), leaf: subagent(leaf, about) } });
  const tools = {
    plain: counted("plain", { background: true }),
    gated: counted("gated", { background: true, needsApproval: true }),
    child: subagent(child, { ...about, background: true }),
    inline: counted("inline"),
  };
  return { ran, assistant: agent({ model: caller(), tools, abortGraceMs: 5 }) };
}

/** Does whatever the log says is left, as a user who comes back would. */
async function finish(chat) {
  await chat.recover();
  if ((await chat.messages()).length === 0) await chat.run("call plain gated child inline");
  for (await chat.idle(); (await chat.pending()).length > 0; await chat.idle()) {
    await chat.resume([approve((await chat.pending())[0])]);
  }
}

test.each([true, false])(
  "killed at every write, no tool runs twice and each outcome enters once (lock: %s)",
  async (locks) => {
    for (let point = 0; ; point++) {
      const where = `write ${point >> 1}, ${point % 2 ? "after" : "before"} it lands`;
      const { ran, assistant } = world();
      const store = memoryStore();
      const { mortal, died, hasDied } = doomed(store, point >> 1, point % 2 === 1, locks);
      await Promise.race([finish(session(assistant, { store: mortal, id: "s", pollMs: 1e9 })), died]);
      if (!hasDied()) return expect([point > 40, ran.length]).toEqual([true, 6]);
      await idle();

      const chat = session(assistant, {
        store: elsewhere(store, { lock: locks ? store.lock : undefined }),
        id: "s",
        pollMs: 2,
      });
      await finish(chat);
      const messages = await chat.messages();
      const notices = noticesIn(messages).map(({ notice }) => notice);
      expect(ran, where).toEqual([...new Set(ran)]);
      expect(notices.map(({ name }) => name).sort(), where).toEqual(["child", "gated", "plain"]);
      for (const { name, status } of notices)
        expect(name === "child" ? ["ok"] : ["ok", "abandoned"], where).toContain(status);
      expect(messages.at(-1).role, where).toBe("assistant");
      const stored = (await store.read("s")).filter(({ type, message }) => type === "message" && message.notice);
      expect(stored, where).toHaveLength(3);
      if (point % 16 === 0) await expectValid(messages);
    }
  },
);

test("recover() leaves a call alone whose lock is held", async () => {
  const release = gate();
  const assistant = agent({ model: caller(), tools: { slow: does(() => release.opened, { background: true }) } });
  const store = memoryStore();
  const chat = session(assistant, { store, id: "s" });
  await chat.run("call slow");
  await session(assistant, { store: elsewhere(store, { lock: store.lock }), id: "s" }).recover();
  release.open();
  await chat.idle();
  expect(noticesIn(await chat.messages())).toMatchObject([{ notice: { status: "ok" } }]);
});

test("a result that the store failed to take is not stored later, once a rewind has removed its call", async () => {
  const [release, failed, saved] = [gate(), gate(), gate()];
  const assistant = agent({ model: caller(), tools: { slow: does(() => release.opened, { background: true }) } });
  const store = memoryStore();
  let isDown = false;
  const append: Store["append"] = async (...values) => {
    if (!isDown) return store.append(...values);
    failed.open();
    throw new Error("down");
  };
  const lock: Store["lock"] = (id, work, options) =>
    store.lock(id, work, options).finally(() => id !== "s" && saved.open());
  const chat = session(assistant, { store: elsewhere(store, { append, lock }), id: "s" });
  const { messages } = await chat.run("call slow");
  await until(async () => JSON.stringify(await store.read("s")).includes('"type":"start"'));
  isDown = true;
  release.open();
  await failed.opened;
  await session(assistant, { store, id: "s" }).rewind(messages[0].id);
  isDown = false;
  await saved.opened;

  expect((await store.read("s")).at(-1).type).toBe("rewind");
});
