import { readFileSync } from "node:fs";
import { textOf } from "isolane";
import { memoryStore, session } from "isolane/session";
import { describe, expect, test } from "vitest";
import { delegate, does, elsewhere, expectValid, failure, lines, payer, using, yes } from "./support.ts";

/** Never edit this sample: every release must open it. A new version of the format gets a new file. */
const sample = readFileSync(new URL("log-v1.jsonl", import.meta.url), "utf8")
  .trim()
  .split("\n")
  .map((line) => JSON.parse(line));

async function opened(entries) {
  const rig = payer();
  await rig.store.append("old", 0, entries);
  return { ...rig, chat: session(rig.assistant, { store: rig.store, id: "old" }) };
}

test("the sample of version 1 opens whole, and its cut-off run carries on", async () => {
  const { chat, store, paid, model } = await opened(sample);
  expect(new Set(sample.map(({ type }) => type)).size).toBe(8);
  const stored = (id: string) => sample.findLast(({ message }) => message?.id === id).message;
  const messages = await chat.messages();
  expect(messages.slice(0, -2)).toEqual(["m1", "m2", "m2.0", "m2.1", "m3", "m4", "m6", "m7"].map(stored));
  expect(lines(messages.slice(-2))).toEqual(["pay:abandoned", "pay:interrupted"]);

  const result = await chat.recover();
  expect(paid).toEqual([{ sum: 7 }]);
  expect(lines(model.requests[0]!.messages)).toEqual([
    expect.stringContaining("A payment of 5 was cut off."),
    ...["user:Be brief.", "assistant:It may", "user:Pay 6 and 7.", "assistant:pay+pay"],
    ...["pay:abandoned", "pay:ok", "user:Then stop."],
  ]);
  expect(result?.text).toBe("re Then stop.");
  expect((await store.read("old")).slice(0, sample.length)).toEqual(sample);
  await expectValid(result!.messages);
});

test("the sample is a valid conversation after each of its entries", async () => {
  for (let length = 1; length <= sample.length; length++) {
    await expectValid(await (await opened(sample.slice(0, length))).chat.messages());
  }
});

test("the sample's stored answers are acted on after a crash", async () => {
  const { chat, paid } = await opened(sample.slice(0, 7));
  expect((await chat.recover())?.messages[3]).toMatchObject({ content: [{ text: "Account 7" }], data: { row: 7 } });
  expect(paid).toEqual([{ sum: 5 }]);
});

const entry = (fields) => ({ v: 1, id: "x", ...fields });
test.each([
  [{ v: 2, type: "new" }, /version 2.*Upgrade/],
  [{}, /damaged/],
  [entry({ type: "unknown" }), /damaged/],
  [entry({ type: "message" }), /damaged/],
  [entry({ type: "message", message: { role: "user", content: [] } }), /damaged/],
  [entry({ type: "message", message: { id: "m", role: "wizard", content: [] } }), /damaged/],
  [entry({ type: "run", run: "r", answers: [null] }), /damaged/],
  [entry({ type: "rewind", to: "nowhere" }), /damaged/],
  [entry({ type: "compact", compacted: { at: "m1", summary: 5 } }), /damaged/],
])("%j names the session and the entry in each operation, and nothing is written", async (bad, words) => {
  const log = [...sample.slice(0, 6), bad];
  const { chat, store, model } = await opened(log);
  const calls = [() => chat.run("a"), () => chat.resume(yes), () => chat.steer("a"), () => chat.rewind("m1")];
  for (const call of [
    ...calls,
    () => chat.fork("b"),
    chat.messages,
    chat.pending,
    chat.recover,
    chat.stop,
    chat.compact,
  ]) {
    const error = await failure(call());
    expect(error).toMatchObject({ code: "store", retryable: false, message: expect.stringMatching(words) });
    expect(error.message).toContain('Entry 6 of session "old"');
  }
  expect([await store.list(), await store.read("old"), model.requests]).toEqual([["old"], log, []]);
});

test.each([
  ["gains an entry of a newer version", (store, at) => store.append("s", at, [{ v: 2 }]), "store", 3],
  ["is deleted", (store) => store.delete("s"), "conflict", 0],
])("a run whose log %s fails, and writes no more", async (_, change, code, length) => {
  const { assistant, store } = payer();
  const middleware = [{ model: async (request, next) => change(store, 2).then(() => next(request)) }];
  const chat = session(assistant, { store: elsewhere(store), id: "s" });
  expect((await failure(chat.run("a", { middleware }))).code).toBe(code);
  expect(await store.read("s")).toHaveLength(length);
});

/** Written by the first release: a child and its own child have each charged, and wait to pay. Never edit it. */
const pausedChildren = readFileSync(new URL("log-v1-children.jsonl", import.meta.url), "utf8")
  .trim()
  .split("\n")
  .map((line) => JSON.parse(line));

describe("children that paused under version 1", () => {
  const [outer, inner] = ["child/pay", "child/deep/pay"];
  const approve = (callId: string) => ({ callId, approved: true });

  async function reopened(entries = pausedChildren) {
    const [ran, store] = [[] as string[], memoryStore()];
    const level = (name: string, more = {}) =>
      using({
        charge: does(() => ran.push("charge")),
        pay: does(() => ran.push(name), { needsApproval: true }),
        ...more,
      });
    const assistant = using({ child: delegate(level(outer, { deep: delegate(level(inner)) })) });
    await store.append("s", 0, entries);
    return { ran, store, assistant, chat: session(assistant, { store, id: "s" }) };
  }

  test.each([[[[outer, inner]]], [[[outer], [inner]]], [[[inner], [outer]]]])(
    "go on, answered as %j",
    async (turns) => {
      const { chat, ran } = await reopened();
      for (const ids of turns) await chat.resume(ids.map(approve));
      const messages = await chat.messages();

      expect(ran).toEqual(turns.flat());
      expect(messages.slice(2)).toMatchObject([{ status: "ok", content: [{ text: "done" }] }, { role: "assistant" }]);
    },
  );

  test("go on in a plain run too", async () => {
    const { assistant, ran } = await reopened();
    const history = pausedChildren.flatMap(({ message }) => message ?? []);

    expect([(await assistant.resume([outer, inner].map(approve), { history })).text, ran]).toEqual([
      "done",
      [outer, inner],
    ]);
  });

  test("are carried on after a failure", async () => {
    const { chat, ran } = await reopened();
    await failure(
      chat.resume([outer, inner].map(approve), { middleware: [{ run: () => Promise.reject(new Error()) }] }),
    );

    expect([(await chat.carryOn())?.text, ran]).toEqual(["done", [outer, inner]]);
  });

  test("are recovered after a crash at any later entry, and run nothing twice", async () => {
    const whole = await reopened();
    await whole.chat.resume([outer, inner].map(approve));
    const log: any[] = [...(await whole.store.read("s"))];
    for (let length = pausedChildren.length + 1; length < log.length; length++) {
      const { chat, ran } = await reopened(log.slice(0, length));
      const started = log.slice(0, length).filter(({ entry }) => entry?.type === "start" && !entry.resumable);

      expect([textOf((await chat.recover())?.messages[2]), ran]).toEqual([
        "done",
        [outer, inner].slice(started.length),
      ]);
    }
  });

  test("do not hand their answers to a plain tool that has taken their name", async () => {
    const { store, ran } = await reopened();
    const child = does(() => ran.push("plain"), { needsApproval: true });
    const { messages } = await session(using({ child }), { store, id: "s" }).resume([approve(outer)]);

    expect([lines(messages)[2], ran]).toEqual(["child:denied", []]);
  });
});

test("a conversation that uses nothing new is written in version 1", async () => {
  const { chat, store } = await opened(sample);
  await chat.recover();
  await chat.steer("also");
  await chat.run("hi");
  await failure(chat.run("pay", { middleware: [{ model: () => Promise.reject(new Error()) }] }));
  await chat.carryOn();
  await chat.compact();

  expect(new Set((await store.read("old")).map(({ v }) => v))).toEqual(new Set([1]));
});
