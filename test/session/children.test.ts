import { agent, type Store, textOf } from "isolane";
import { memoryStore, session } from "isolane/session";
import { scriptedModel } from "isolane/testing";
import { describe, expect, test } from "vitest";
import { approving, crashSite, delegate, does, elsewhere, idle, lines, never, planned, using } from "./support.ts";

/** Two sub-agents side by side, each with two of its own. `isAlive` is false once the process has died. */
function family(ran: string[], needsApproval: boolean, isAlive = () => true) {
  const work = (name: string, more = {}) =>
    does(async () => {
      if (!isAlive()) return never();
      ran.push(name);
      if (name.includes("b")) await idle();
      return name;
    }, more);
  const leaf = (name: string) =>
    agent({
      model: planned(["first"], ["pay"]),
      tools: { first: work(`${name} first`), pay: work(`${name} pay`, { needsApproval }) },
    });
  const middle = (name: string) =>
    agent({
      model: planned(["a", "b"], ["last"]),
      tools: { a: delegate(leaf(`${name}/a`)), b: delegate(leaf(`${name}/b`)), last: work(`${name} last`) },
    });
  return using({ a: delegate(middle("a")), b: delegate(middle("b")) }, { abortGraceMs: 20 });
}

/** The top agent replies twice, and each of the six below it three times. */
const REPLIES = 20;
const TOOLS = 10;

/** Does whatever the log says is left. It answers two calls at a time, so that some children go on while others wait. */
async function finish(chat: any) {
  await chat.recover();
  if ((await chat.messages()).length === 0) await chat.run("go");
  for (let pending = await chat.pending(); pending.length > 0; pending = await chat.pending()) {
    await chat.resume(approving(pending.slice(0, 2)));
  }
}

/** Every thread's last messages by id, and the tokens that the runs' ends report. */
async function readLog(store: Store) {
  const entries: any[] = [...(await store.read("s"))];
  const inner = entries.map((each) => each.entry ?? each);
  const messages = [...new Map(inner.flatMap(({ message }) => (message ? [[message.id, message]] : []))).values()];
  const reported = entries.reduce((sum, { type, usage }) => sum + (type === "end" ? usage.input : 0), 0);
  return { entries, messages: messages as any[], reported };
}

async function expectFinished(store: Store, ran: string[], where: string) {
  const { messages, reported } = await readLog(store);
  const results = messages.filter(({ role }) => role === "tool");
  const children = results.filter(({ name }) => name === "a" || name === "b");
  expect(ran.toSorted(), where).toEqual([...new Set(ran)].sort());
  expect(
    children.map((each) => `${each.status} ${textOf(each)}`),
    where,
  ).toEqual(Array(6).fill("ok done"));
  expect(
    results.filter(({ status }) => status === "ok" || status === "abandoned"),
    where,
  ).toHaveLength(6 + TOOLS);
  for (const result of results) {
    if (result.status === "ok" && !children.includes(result)) expect(ran, where).toContain(textOf(result));
  }
  expect(
    messages.filter(({ role }) => role === "assistant"),
    where,
  ).toHaveLength(REPLIES);
  return reported;
}

const ways = [true, false].flatMap((approvals) => [true, false].map((locks) => ({ approvals, locks })));

describe.each(ways)("sub-agents two deep, with approvals: $approvals and a lock: $locks", ({ approvals, locks }) => {
  /** With no lock a store's other writers are unknown, so each process gets a store object of its own. */
  const connect = (store: Store, more = {}) =>
    elsewhere(store, { lock: locks ? memoryStore().lock : undefined, ...more });

  test("finish after a kill at any write, run no tool twice, and count each request once", async () => {
    for (let point = 0; ; point++) {
      const [at, lands] = [point >> 1, point % 2 === 1];
      const where = `write ${at}, ${lands ? "after" : "before"} it lands`;
      const [store, ran, died] = [memoryStore(), [] as string[], new AbortController()];
      let [writes, paid] = [0, 0];
      const append: Store["append"] = async (...values) => {
        if (writes++ < at) return store.append(...values);
        if (lands && !died.signal.aborted) await store.append(...values);
        died.abort();
        return never();
      };
      const middleware = [{ onUsage: ({ usage }) => (paid += usage.input) }];
      const doomed = family(ran, approvals, () => !died.signal.aborted).with({ middleware });
      const first = finish(session(doomed, { store: connect(store, { append }), id: "s", pollMs: 1e9 }));
      await Promise.race([first, new Promise((resolve) => died.signal.addEventListener("abort", resolve))]);
      if (!died.signal.aborted) {
        expect([await expectFinished(store, ran, where), paid, ran.length]).toEqual([
          REPLIES * 10,
          REPLIES * 10,
          TOOLS,
        ]);
        return expect(at).toBeGreaterThan(5);
      }

      await finish(session(family(ran, approvals).with({ middleware }), { store: connect(store), id: "s" }));
      const reported = await expectFinished(store, ran, where);
      // A request that the dead process paid for, and left no word of in the log, cannot be counted.
      expect(reported, where).toBeGreaterThanOrEqual(REPLIES * 10);
      expect(reported, where).toBeLessThanOrEqual(paid);
    }
  });

  test("finish in the same process after the store failed at any write", async () => {
    for (let at = 0; ; at++) {
      const [store, ran] = [memoryStore(), [] as string[]];
      let writes = 0;
      const append: Store["append"] = (...values) =>
        writes++ === at ? Promise.reject(new Error("down")) : store.append(...values);
      const chat = session(family(ran, approvals), { store: connect(store, { append }), id: "s" });
      const failure = await finish(chat).catch((error) => error);
      if (!failure) return expect(at).toBeGreaterThan(5);

      expect(failure.code).toBe("store");
      await finish(chat);
      expect(await expectFinished(store, ran, `write ${at}`)).toBeGreaterThanOrEqual(REPLIES * 10);
    }
  });
});

test.each(["inside the child", "after the child's result"])(
  "a run that was cut off %s counts what the child spent, towards its budget too",
  async (when) => {
    const { store, copy, crash } = crashSite();
    const child = using({ step: does(when === "inside the child" ? crash : () => "ok") });
    const model = planned(["child"], ["crash"], ["more"]);
    const assistant = agent({ model, tools: { child: delegate(child), crash: does(crash) }, budget: { tokens: 44 } });
    const whole = await session(assistant, { store, id: "s" }).run("go");

    expect(whole).toMatchObject({ limit: "tokens", usage: { input: 40, output: 4 } });
    expect(await session(assistant, { store: copy, id: "s" }).recover()).toMatchObject({
      limit: "tokens",
      usage: whole.usage,
      steps: 2,
    });
  },
);

test("a recovered child keeps to its own limit of steps", async () => {
  const { store, copy, crash } = crashSite();
  let calls = 0;
  const step = does(() => ++calls === 2 && crash());
  const model = scriptedModel(() => ({ calls: [{ name: "step" }] }));
  const assistant = using({ child: delegate(agent({ model, tools: { step }, maxSteps: 3 })) });
  await session(assistant, { store, id: "s" }).run("go");
  await session(assistant, { store: copy, id: "s" }).recover();

  expect(model.requests).toHaveLength(3 + 1);
});

test("a child that was written by hand is abandoned after a crash, and not run again", async () => {
  const { store, copy, crash } = crashSite();
  let runs = 0;
  async function run() {
    runs++;
    await crash();
    return { status: "completed", text: "done", messages: [] };
  }
  const assistant = using({ child: delegate({ run }) });
  await session(assistant, { store, id: "s" }).run("go");
  const { messages } = (await session(assistant, { store: copy, id: "s" }).recover())!;

  expect([lines(messages)[2], runs]).toEqual(["child:abandoned", 1]);
});

test.each([1, 2])("the log grows with the results of a child %i deep, however often it pauses", async (depth) => {
  async function logSize(approvals: number) {
    const model = scriptedModel(({ messages }) =>
      messages.length < 2 * approvals ? { calls: [{ name: "t" }] } : "done",
    );
    let assistant: any = agent({ model, tools: { t: does(() => "r".repeat(5000), { needsApproval: true }) } });
    for (let level = 0; level < depth; level++) assistant = using({ child: delegate(assistant) });
    const store = memoryStore();
    await finish(session(assistant, { store, id: "s" }));
    expect(await store.list()).toEqual(["s"]);
    return JSON.stringify(await store.read("s")).length;
  }

  expect((await logSize(24)) / (await logSize(6))).toBeLessThan(4.2);
});

test("a child's messages are in neither the conversation nor a later request", async () => {
  const assistant = using({ child: delegate(using({ inner: does(() => "inner secret") })) });
  const chat = session(assistant, { store: memoryStore(), id: "s" });
  await chat.run("go");

  expect(lines(await chat.messages())).toEqual(["user:go", "assistant:child", "child:ok", "assistant:done"]);
  expect(JSON.stringify((await chat.run("more")).messages)).not.toContain("inner secret");
});
