import { agent, type Middleware, type Store, subagent, textOf } from "isolane";
import { memoryStore, type Session, session } from "isolane/session";
import { scriptedModel } from "isolane/testing";
import { describe, expect, test } from "vitest";
import { calling, does, elsewhere, expectValid, gate, idle, lines, never } from "./support.ts";

/** Each turn lists the tools that the model calls. */
const scenarios: Record<string, { turns: string[][]; steers?: string[] }> = {
  "parallel calls": { turns: [["slow", "quick", "other"], ["last"]] },
  "idempotent tools": { turns: [["safe", "slow"], ["safeGated"]] },
  approvals: { turns: [["gated", "quick", "alsoGated"], ["last"]] },
  "a denial": { turns: [["refused", "gated"]] },
  "a tool that the caller answers": { turns: [["ask", "quick"], ["gatedAsk"]] },
  steering: { turns: [["slow"], ["last"]], steers: ["left", "right"] },
  "a paused sub-agent": { turns: [["child", "quick"], ["last"]] },
};

const middlewares: Record<string, Middleware[]> = {
  "no middleware": [],
  "run middleware that copies the messages": [{ run: (messages, next) => next(messages.map((each) => ({ ...each }))) }],
};

function world(turns: string[][], middleware: Middleware[]) {
  const ran: { name: string; key: string }[] = [];
  const counted = (name: string, more = {}) =>
    does(async (_, { idempotencyKey }) => {
      ran.push({ name, key: idempotencyKey });
      if (name === "slow") await idle();
      return `${name} did it`;
    }, more);
  const byTurn = (plan: string[][]) =>
    scriptedModel(({ messages }) => {
      const names = plan[messages.filter(({ content }) => content.some(({ type }) => type === "tool-call")).length];
      return names ? calling(...names) : "done";
    });
  const gated = { needsApproval: true };
  const inner = agent({
    model: byTurn([["before"], ["deep"]]),
    tools: { before: counted("before"), deep: counted("deep", gated) },
  });
  const tools = {
    ...Object.fromEntries(["slow", "quick", "other", "last"].map((name) => [name, counted(name)])),
    ...Object.fromEntries(["gated", "alsoGated", "refused"].map((name) => [name, counted(name, gated)])),
    safe: counted("safe", { idempotent: true }),
    safeGated: counted("safeGated", { idempotent: true, ...gated }),
    ask: does(),
    gatedAsk: does(undefined, gated),
    child: subagent(inner, { description: "Helps", input: does().input }),
  };
  return { ran, assistant: agent({ model: byTurn(turns), tools, middleware, abortGraceMs: 20 }) };
}

/** Does whatever the log says is left, as a user who comes back would. */
async function carryOn(chat: Session, steers: string[]) {
  await chat.recover();
  const steer = async () => {
    for (const text of steers) await chat.steer([{ id: text, role: "user", content: text }]);
  };
  await steer();
  if ((await chat.messages()).length === 0) await chat.run("go");
  for (let [next] = await chat.pending(); next; [next] = await chat.pending()) {
    const callId = next.call.id;
    await chat.resume([next.type === "result" ? { callId, result: "42" } : { callId, approved: callId !== "refused" }]);
  }
}

/** A store whose process dies at one write. From then on it throws or hangs, and its lock is gone with it. */
function doomed(store: Store, at: number, lands: boolean, after: "throws" | "hangs", locks: boolean) {
  const death = gate();
  const burial = gate();
  let writes = 0;
  const dead = async (): Promise<never> => {
    if (after === "hangs") await Promise.race([never(), burial.opened]);
    throw new Error("dead");
  };
  const mortal = elsewhere(store, {
    read: (id, from) => (writes > at ? dead() : store.read(id, from)),
    async append(id, count, entries) {
      if (writes > at) return dead();
      if (writes++ < at) return store.append(id, count, entries);
      if (lands) await store.append(id, count, entries);
      death.open();
      return dead();
    },
    lock: locks
      ? (id, work, options) =>
          store.lock!(id, () => Promise.race([work(), death.opened.then(() => undefined)]), options)
      : undefined,
  });
  return { mortal, died: death.opened, hasDied: () => writes > at, bury: burial.open };
}

describe.each(Object.entries(scenarios))("killed at every write, with %s", (_, { turns, steers = [] }) => {
  const ways = Object.keys(middlewares).flatMap((middleware) =>
    (["throws", "hangs"] as const).flatMap((after) => [true, false].map((locks) => ({ middleware, after, locks }))),
  );
  test.each(ways)("$middleware, a dead store that $after, lock: $locks", async ({ middleware, after, locks }) => {
    for (let point = 0; ; point++) {
      const where = `write ${point >> 1}, ${point % 2 ? "after" : "before"} it lands`;
      const { ran, assistant } = world(turns, middlewares[middleware]!);
      const store = memoryStore();
      const { mortal, died, hasDied, bury } = doomed(store, point >> 1, point % 2 === 1, after, locks);
      const first = carryOn(session(assistant, { store: mortal, id: "s" }), steers).catch((error) => error);
      await Promise.race([first, died]);
      if (!hasDied()) {
        expect(await first).toBeUndefined();
        expect(point).toBeGreaterThan(10);
        return;
      }
      await idle();

      const chat = session(assistant, { store: elsewhere(store, { lock: locks ? store.lock : undefined }), id: "s" });
      const before = await chat.messages();
      const begun = (await store.read("s")).filter(({ type }) => type === "start").map(({ result }) => result);
      await carryOn(chat, steers);
      bury();
      await first;

      const messages = await chat.messages();
      const results = messages.filter((message) => message.role === "tool");
      expect(lines(messages).at(-1), where).toBe("assistant:done");
      expect(await chat.recover(), where).toBeUndefined();
      expect(
        results.map(({ name }) => name),
        where,
      ).toEqual(turns.flat());
      expect(messages.filter(({ role }) => role === "user").map(textOf), where).toEqual(["go", ...steers]);
      for (const kept of before) {
        if (kept.role !== "tool" || kept.status === "ok") expect(lines(messages), where).toContain(lines([kept])[0]);
        if (kept.role !== "tool" || (kept.status === "ok" && "durationMs" in kept))
          expect(messages, where).toContainEqual(kept);
      }
      for (const name of new Set(ran.map(({ name }) => name))) {
        const keys = ran.filter((each) => each.name === name).map(({ key }) => key);
        expect(name.startsWith("safe") ? new Set(keys).size : keys.length, `${where}: ${name}`).toBe(1);
      }
      for (const { id, name, status } of results) {
        const mayBeLost = begun.includes(id) && !name.startsWith("safe");
        const allowed = name === "refused" ? ["denied"] : mayBeLost ? ["ok", "abandoned"] : ["ok"];
        expect(allowed, `${where}: ${name}`).toContain(status);
      }
      expect(ran.map(({ name }) => name)).not.toContain("refused");
      const stored = (await store.read("s")).flatMap(({ type, message }: any) =>
        type === "message" && message.status !== "pending" ? message.id : [],
      );
      expect(stored.toSorted(), where).toEqual(messages.map(({ id }) => id).sort());
      // The four providers are slow to ask, and the histories do not depend on how the store died.
      if (after === "throws" && locks && middleware === "no middleware") {
        await expectValid(before);
        await expectValid(messages);
      }
    }
  });
});

test("a recovery that is itself killed at every write still runs no tool twice", async () => {
  for (let at = 1; at < 4; at++) {
    const { ran, assistant } = world([["gated", "slow", "quick"], ["last"]], []);
    const store = memoryStore();
    let lives = 0;
    for (let dead = true; dead; lives++) {
      const { mortal, hasDied } = doomed(store, at, true, "throws", false);
      await carryOn(session(assistant, { store: mortal, id: "s" }), []).catch(() => {});
      dead = hasDied();
    }
    expect(lives).toBeGreaterThan(2);
    expect(new Set(ran.map(({ name }) => name)).size).toBe(ran.length);
    expect(lines(await session(assistant, { store, id: "s" }).messages()).at(-1)).toBe("assistant:done");
  }
});

test("a sub-agent's approval reaches the top, and after a restart the child goes on where it paused", async () => {
  const { ran, assistant } = world([["child"]], []);
  const store = memoryStore();
  const { pending } = await session(assistant, { store, id: "s" }).run("go");
  expect(pending).toMatchObject([{ type: "approval", call: { id: "child/deep", name: "deep" }, via: ["child"] }]);
  const later = session(assistant, { store: elsewhere(store), id: "s" });
  expect((await later.resume([{ callId: "child/deep", approved: true }])).status).toBe("completed");
  expect(ran.map(({ name }) => name)).toEqual(["before", "deep"]);
});
