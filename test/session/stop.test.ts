import { agent, type Store } from "isolane";
import { memoryStore, session } from "isolane/session";
import { scriptedModel } from "isolane/testing";
import { describe, expect, test, vi } from "vitest";
import { does, elsewhere, failure, gate, idle, lines, never, on, rambling, worker } from "./support.ts";

describe("a stop in the run's own process", () => {
  test("fires the signal at once, though the store is down", async () => {
    const [store, { assistant, entered, signals }] = [memoryStore(), worker()];
    let down = false;
    const read: Store["read"] = (...values) => (down ? Promise.reject(new Error("down")) : store.read(...values));
    const chat = on(assistant, elsewhere(store, { read }));
    const running = chat.run("work");
    await entered;
    down = true;
    const stopping = failure(chat.stop());
    expect(signals[0]!.aborted).toBe(true);
    expect((await stopping).code).toBe("store");
    expect((await running).status).toBe("aborted");
  });

  test.each(["here", "elsewhere"])("spares the run that is queued %s, however slowly it reads", async (where) => {
    const [store, slow] = [memoryStore(), gate()];
    const { assistant } = worker();
    let late = false;
    const read: Store["read"] = (...values) =>
      late ? slow.opened.then(() => store.read(...values)) : store.read(...values);
    const chat = on(assistant, elsewhere(store, { read, lock: store.lock }));
    const { running } = await rambling(chat);
    const other = where === "here" ? chat : on(assistant, store);
    const next = rambling(other);
    late = true;
    const stopping = chat.stop();
    await Promise.resolve();
    late = false;
    expect((await running).status).toBe("aborted");
    await next;
    slow.open();
    expect(await stopping).toBe(true);
    expect((await chat["~host"].snapshot()).running).toBe(true);
    await other.stop();
  });

  test("ends a compaction that hangs", async () => {
    const asked = gate();
    const model = scriptedModel((_, index) => {
      if (index < 2) return "fine";
      asked.open();
      return never();
    });
    const chat = on(agent({ model }), memoryStore());
    for (const text of ["a", "b"]) await chat.run(text);
    const compacting = chat.compact();
    await asked.opened;
    expect(await chat.stop()).toBe(true);
    expect(await compacting).toBe(false);
  });
});

test.each([1, 2, 3, 4])("write %i hangs past an abort: the next run goes ahead, and it lands nowhere", async (at) => {
  const [store, late, controller] = [memoryStore(), gate(), new AbortController()];
  let writes = 0;
  const append: Store["append"] = async (...values) => {
    if (++writes === at) {
      controller.abort();
      await late.opened;
    }
    return store.append(...values);
  };
  const { assistant, signals } = worker(() => "real");
  const chat = on(assistant, elsewhere(store, { append, lock: store.lock }));
  expect((await chat.run("work", { signal: controller.signal })).status).toBe("aborted");
  const { status, messages } = await chat.run("hi");
  expect(status).toBe("completed");
  expect(lines(messages).includes("t:ok")).toBe(signals.length > 0);
  const log = await store.read("s");
  late.open();
  await idle();
  expect(await store.read("s")).toEqual(log);
});

test("a stopped run whose pause the store never took is aborted, not paused", async () => {
  const ask = does();
  const base = memoryStore();
  const controller = new AbortController();
  const store: Store = {
    ...base,
    append(id, at, entries) {
      if (!JSON.stringify(entries).includes('"status":"pending"')) return base.append(id, at, entries);
      setTimeout(() => controller.abort());
      return new Promise(() => {});
    },
  };
  const model = scriptedModel([{ calls: [{ name: "ask" }] }]);
  const stored = session(agent({ model, tools: { ask }, abortGraceMs: 1 }), { store, id: "a" });

  expect(await stored.run("Hi", { signal: controller.signal })).toMatchObject({ status: "aborted", pending: [] });
});

test("a first write that lands after its run was given up starts nothing, and the run is closed", async () => {
  const inner = memoryStore();
  const controller = new AbortController();
  let land = () => {};
  let ended = () => {};
  const closed = new Promise<void>((resolve) => {
    ended = resolve;
  });
  const append: Store["append"] = async (id, at, entries) => {
    if (at === 0) {
      await new Promise<void>((resolve) => {
        land = resolve;
        controller.abort();
      });
    }
    const landed = await inner.append(id, at, entries);
    if (entries.some(({ type }) => type === "end")) ended();
    return landed;
  };
  const run = vi.fn((messages, next) => next(messages));
  const assistant = agent({ model: scriptedModel([]), abortGraceMs: 0, middleware: [{ run }] });
  const talk = session(assistant, { store: { ...inner, append }, id: "a" });

  expect((await talk.run("Hi", { signal: controller.signal })).status).toBe("aborted");
  land();
  await closed;
  expect([run.mock.calls, await talk.recover()]).toEqual([[], undefined]);
});
