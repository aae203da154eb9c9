import { agent, type Store } from "isolane";
import { memoryStore, session } from "isolane/session";
import { scriptedModel } from "isolane/testing";
import { afterEach, describe, expect, test, vi } from "vitest";
import { coordinatorOf } from "../../src/session/coordinator/coordinator.ts";
import { EventBuffers } from "../../src/session/coordinator/event-buffers.ts";
import type { FollowOptions, SentEvent } from "../../src/session/follow.ts";
import { hostOf, type SessionHost } from "../../src/session/host.ts";
import { deleteSession } from "../../src/session/operations.ts";
import { sessionConfig } from "../../src/session/session.ts";
import { calling, does, echo, elsewhere, failure, gate, idle, lines, never, payer, yes } from "./support.ts";

afterEach(() => vi.useRealTimers());

function hostOn(assistant, store: Store) {
  const config = sessionConfig(assistant, { store, id: "s", pollMs: 2 });
  const host = hostOf(config);
  const recover = (options = {}) => host.send(undefined, { ...options, goOn: "recover" });
  return { ...host, recover, events: config.coordinator.events, delete: () => deleteSession(config) };
}

async function followed(on: SessionHost, options?: FollowOptions) {
  const all: SentEvent[] = [];
  for await (const batch of on.follow(options)) all.push(...batch);
  return all;
}

const outline = (sent: SentEvent[]) =>
  sent.flatMap(({ event }) => {
    if (event.type === "message") return lines([event.message]);
    return event.type === "end" ? `end:${event.status}` : event.type === "retry" ? "retry" : [];
  });

/** A served run that is inside its tool until `release.open()`. */
async function served(store: Store = memoryStore()) {
  const [entered, release] = [gate(), gate()];
  const model = scriptedModel(({ messages }) => (messages.length === 1 ? calling("wait") : "all done"));
  const assistant = agent({ model, tools: { wait: does(() => entered.open() ?? release.opened) }, abortGraceMs: 1 });
  const here = hostOn(assistant, store);
  const { accepted, result } = here.send("go");
  await entered.opened;
  return { here, assistant, store, release, result, run: (await accepted)! };
}
const whole = ["user:go", "assistant:wait", "wait:ok", "assistant:all done", "end:completed"];

describe("following", () => {
  test("gives every event of a run in this process, and the rest from any cursor", async () => {
    const { here, release, result } = await served();
    expect(await here.snapshot()).toMatchObject({ running: true, messages: { length: 2 } });
    const following = followed(here);
    release.open();
    const all = await following;
    await result;
    expect(outline(all)).toEqual(whole);
    expect(all.filter(({ event }) => event.type === "text")).toHaveLength(2);
    for (const [at, { id }] of all.entries()) expect(await followed(here, { after: id })).toEqual(all.slice(at + 1));
    for (const after of ["", "junk", "other:3:1"]) expect(await followed(here, { after })).toEqual(all);
    expect(await here.snapshot()).toMatchObject({ running: false });
  });

  test("gives each message once from any cursor, when it moves between the buffer and the log", async () => {
    const { here, release, result, run } = await served();
    release.open();
    await result;
    const live = await followed(here);
    const rest = async (from: SentEvent[]) => {
      for (const [at, { id }] of from.entries()) {
        expect(outline(await followed(here, { after: id })), id).toEqual(outline(from.slice(at + 1)));
      }
    };
    here.events.drop([run]);
    const stored = await followed(here);
    expect(outline(stored)).toEqual(whole);
    await rest(live);
    await rest(stored);
    const publish = here.events.open(run);
    for (const { event } of live) publish(event);
    await rest(stored);
  });

  test("polls the log for a run elsewhere", async () => {
    const { assistant, store, release, run } = await served();
    const copy = memoryStore();
    const renamed = async () => JSON.parse(JSON.stringify(await store.read("s")).replaceAll(run, "far"));
    const early = await renamed();
    await copy.append("s", 0, early);
    const following = followed(hostOn(assistant, elsewhere(copy)));
    release.open();
    await idle();
    await copy.append("s", early.length, (await renamed()).slice(early.length));
    expect(outline(await following)).toEqual(whole);
  });

  test("goes on into a recovery, also for one who comes back later with any cursor", async () => {
    const { here, assistant, store, release, result, run } = await served(elsewhere(memoryStore()));
    const stuck = gate();
    const { read } = store;
    const follower = hostOn(assistant, elsewhere(store));
    const following = followed(follower);
    await idle();
    // The first process goes deaf, as a dead one would.
    const next = hostOn(assistant, elsewhere(store));
    store.read = (...values) => stuck.opened.then(() => read(...values));
    await next.recover().result;
    const all = await following;
    expect(outline(all)).toEqual(["user:go", "assistant:wait", "retry", "wait:abandoned", ...whole.slice(3)]);
    for (const [at, { id }] of all.entries()) {
      for (const wanted of [run, undefined]) {
        expect(outline(await followed(follower, { run: wanted, after: id })), id).toEqual(outline(all.slice(at + 1)));
      }
    }
    stuck.open();
    release.open();
    expect((await failure(result)).code).toBe("conflict");
    expect((await here.snapshot()).running).toBe(false);
  });

  test("ends with a conflict when new input takes over, even if it has seen more than the log holds", async () => {
    const { here, assistant, store, release, result, run } = await served(elsewhere(memoryStore()));
    const other = hostOn(assistant, elsewhere(store));
    await other.send("new").result;
    release.open();
    await failure(result);
    here.events.drop([run]);
    const sent = await followed(other, { run, after: `${run}:40:9` });
    expect(sent).toMatchObject([{ event: { type: "end", status: "failed", error: { code: "conflict" } } }]);
  });

  test("ends when a run that died in this process is stopped, or its log is deleted", async () => {
    for (const finish of [(chat) => chat.stop(), (_, store) => store.delete("s")]) {
      const store = memoryStore();
      const assistant = agent({ model: echo() });
      const run = crypto.randomUUID();
      await store.append("s", 0, [{ v: 1, id: "1", type: "run", run }]);
      coordinatorOf(store).events.open(run);
      const following = followed(hostOn(assistant, store));
      await idle();
      await finish(session(assistant, { store, id: "s" }), store);
      expect(outline(await following)).toEqual(["end:aborted"]);
    }
  });

  test("leaves no timer or listener when it is aborted or left, and gives nothing for an unknown run", async () => {
    const { here, release, result, run } = await served();
    vi.useFakeTimers({ toFake: ["setInterval", "clearInterval"] });
    const controller = new AbortController();
    const following = followed(here, { signal: controller.signal });
    await idle();
    expect(here.events.get(run)!.followers.size).toBe(1);
    controller.abort();
    await following;
    for await (const _ of here.follow()) break;
    expect(await followed(here, { run: "unknown" })).toEqual([]);
    expect([vi.getTimerCount(), here.events.get(run)!.followers.size]).toEqual([0, 0]);
    vi.useRealTimers();
    release.open();
    await result;
  });
});

describe("event buffers", () => {
  const end = { type: "end", status: "completed", usage: { input: 0, output: 0 }, pending: [] } as const;

  test.each([
    ["have ended", true, 1000],
    ["died with no end", false, 10_000],
  ])("of runs that %s are bounded in number and in age", (_, ends, most) => {
    vi.useFakeTimers({ toFake: ["Date"] });
    const events = new EventBuffers();
    const ids = Array.from({ length: most + 500 }, (_, n) => `${ends}${n}`);
    for (const id of ids) events.open(id)(ends ? end : { type: "text", text: "x" });
    expect(ids.filter((id) => events.get(id))).toEqual(ids.slice(500));
    vi.setSystemTime(Date.now() + 1e6);
    events.open("later");
    expect(ids.filter((id) => events.get(id))).toEqual([]);
  });

  test("of a long run drop old pieces and keep its steps", () => {
    const events = new EventBuffers();
    const publish = events.open("long");
    publish({ type: "step", messageId: "m" });
    for (let n = 0; n < 200_000; n++) publish({ type: "text", text: "x" });
    expect(events.get("long")!.events.length).toBeLessThan(50_002);
    expect(events.get("long")!.events[0]!.event.type).toBe("step");
  });
});

describe("a host", () => {
  test("accepts a repeated key as the first run, and refuses bad input before any run", async () => {
    const model = echo();
    const here = hostOn(agent({ model }), memoryStore());
    const [first, second] = [here.send("a", { key: "k" }), here.send("a", { key: "k" })];
    expect(await second.accepted).toBe(await first.accepted);
    expect(await second.result).toBeUndefined();
    expect(model.requests).toHaveLength(1);
    expect((await failure(here.send({ answers: yes }).accepted)).code).toBe("config");
    expect(await here.recover().accepted).toBeUndefined();
  });

  test("builds a resumed run's app for the one who asked, not one who answered or was refused since", async () => {
    const guard = {
      run: (messages, next, { app }) => (app === "stranger" ? Promise.reject(new Error("No.")) : next(messages)),
    };
    const { assistant, store, model } = payer({ middleware: [guard] });
    const here = hostOn(assistant, store);
    const app = (caller) => caller;
    await here.send("pay", { caller: "customer", app }).result;
    await failure(here.send("hi", { caller: "stranger", app }).result);
    await here.send({ answers: yes }, { caller: "staff", app }).result;
    expect(model.requests.map(({ context }) => context.app)).toEqual(["customer", "customer"]);
    expect((await store.read("s")).find(({ answers }) => answers)).toMatchObject({ caller: "staff" });
  });

  test("ends a run whose app cannot be built", async () => {
    const here = hostOn(agent({ model: echo() }), memoryStore());
    expect((await failure(here.send("a", { app: () => Promise.reject(new Error("no user")) }).result)).code).toBe(
      "hook",
    );
    expect(outline(await followed(here))).toEqual(["user:a", "end:failed"]);
  });

  test("closes a run that died before its input was stored, and accepts no recovery of it", async () => {
    const store = memoryStore();
    await store.append("s", 0, [{ v: 1, id: "1", type: "run", run: "empty" }]);
    const here = hostOn(agent({ model: scriptedModel(never) }), store);
    expect(await here.recover().accepted).toBeUndefined();
    expect((await here.snapshot()).running).toBe(false);
  });

  test("deletes a running session, and a damaged one", async () => {
    const { here, store, result, run } = await served();
    await here.delete();
    expect((await result)?.status).toBe("aborted");
    expect([await store.read("s"), here.events.get(run)]).toEqual([[], undefined]);
    await store.append("s", 0, [{ junk: true }]);
    await here.delete();
    expect(await store.read("s")).toEqual([]);
  });
});
