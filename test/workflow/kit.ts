import { textOf } from "isolane";
import { memoryStore } from "isolane/session";
import { job, workflow } from "isolane/workflow";
import { vi } from "vitest";
import { calling, gate, never, scripted } from "../core/kit.ts";

export { act, calling, gate, never, rejection, scripted } from "../core/kit.ts";

/** A job of this function. `ran` lists the steps that `work` made, each time one runs. */
export function setUp(run, { store = memoryStore(), ...options } = {}) {
  const ran: string[] = [];
  const work =
    (name, value: unknown = name) =>
    (ctx) => {
      ran.push(name);
      return typeof value === "function" ? value(ctx) : value;
    };
  const deploy = (next, more = {}, on = store) =>
    job(workflow({ ...options, ...more, run: (input, flow) => next(flow, work, input) }), { store: on, id: "job" });
  return { store, ran, deploy, doc: deploy(run) };
}

/** The same data as another process sees it: with a coordinator of its own. */
export const elsewhere = (store) => ({ ...store });
export const withoutLock = ({ read, append, delete: remove }) => ({ read, append, delete: remove });

/**
 * A process that dies at its nth append, before or after that lands: from then on its store never answers. Its lock is
 * its own, as a real one is freed by death.
 */
export function dyingAt(store, nth, landed = false) {
  const died = gate();
  let count = 0;
  const process = {
    dead: false,
    died: died.promise,
    store: {
      lock: memoryStore().lock,
      delete: store.delete,
      read: (...args) => (process.dead ? never() : store.read(...args)),
      async append(...args) {
        if (process.dead) return never();
        if (++count !== nth) return store.append(...args);
        process.dead = true;
        if (landed) await store.append(...args);
        died.open();
        return never();
      },
    },
  };
  return process;
}

/** A process that a step can end, by returning `kill()`. */
export function mortal(store) {
  const process = dyingAt(store, Infinity);
  const died = gate();
  const kill = () => {
    process.dead = true;
    died.open();
    return never();
  };
  return { store: process.store, died: died.promise, kill };
}

/** An agent that calls these tools, and then answers with their results. */
export const usingTools = (tools, names = Object.keys(tools)) =>
  scripted(
    ({ messages }) => {
      const results = messages.filter(({ role }) => role === "tool");
      const reply = results.length > 0 ? { text: results.map(textOf).join() } : calling(...names);
      return { usage: { input: 10, output: 1 }, ...reply };
    },
    { tools },
  );

export const boom =
  (message = "boom") =>
  () => {
    throw new Error(message);
  };

/** Throws the first `times` times. */
export function flaky(times, value: unknown = "mended") {
  let count = 0;
  return () => (count++ < times ? boom()() : value);
}

export function moveClock(ms) {
  vi.useFakeTimers({ toFake: ["Date"], now: Date.now() + ms });
}

export const namesOf = (list) => list.map(({ name }) => name);
export const statusesOf = async (doc) =>
  Object.fromEntries((await doc.status()).steps.map(({ name, status }) => [name, status]));
export const until = (check) => vi.waitFor(check, { interval: 2, timeout: 20_000 });

export async function printedBy(work) {
  const log = vi.spyOn(console, "log").mockImplementation(() => {});
  try {
    await work();
    return log.mock.calls.join("\n");
  } finally {
    log.mockRestore();
  }
}
