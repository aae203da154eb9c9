import { getEventListeners } from "node:events";
import { AgentError, batch, subagent, textOf } from "isolane";
import { expect, test, vi } from "vitest";
import {
  about,
  calling,
  collect,
  delegating,
  echoing,
  finish,
  gate,
  never,
  onFakeClock,
  pass,
  rejection,
  scripted,
} from "./kit.ts";

onFakeClock();
const promptOf = ({ messages }) => textOf(messages[0]);

function counting() {
  const source = {
    pulled: 0,
    closed: false,
    *[Symbol.iterator]() {
      try {
        while (true) yield String(source.pulled++);
      } finally {
        source.closed = true;
      }
    },
  };
  return source;
}

test("entries come as runs end, with each item's input and options", async () => {
  const slow = gate();
  const { bot } = scripted(async (request) => {
    if (promptOf(request) === "a0") await slow.promise;
    return `${promptOf(request)} ${request.context.app}`;
  });
  const items = [{ id: "a" }, { id: "b" }];
  const entries = batch(bot, items, { input: ({ id }, at) => id + at, options: async ({ id }) => ({ app: id }) });
  expect((await entries.next()).value).toEqual({
    index: 1,
    item: items[1],
    result: expect.objectContaining({ text: "b1 b" }),
  });
  slow.open();
  expect((await collect(entries)).map(({ result }) => result.text)).toEqual(["a0 a"]);
});

test.each([
  [3, 3],
  [undefined, 4],
  [0, 1],
])("concurrency %s pulls %s items ahead of the reader, and no more", async (concurrency, slots) => {
  const held = gate();
  const source = counting();
  const { bot, model } = scripted(() => held.promise);
  const entries = batch(bot, source, { concurrency });
  await pass();
  expect(source.pulled).toBe(0);
  const first = entries.next();
  await pass();
  expect(model.requests).toHaveLength(slots);
  held.open("ok");
  await first;
  await pass();
  expect(source.pulled).toBe(slots);
  await entries.return();
});

test("failures are entries, and progress counts them", async () => {
  const usage = { input: 1e6, output: 0 };
  const turns = {
    bad: new AgentError("bad-request", "No"),
    long: { finish: "length", usage },
    fine: { text: "ok", usage },
  };
  const { bot } = scripted((request) => turns[promptOf(request)], {}, { price: { input: 2, output: 2 } });
  const onProgress = vi.fn();
  const input = (item) => item.toLowerCase();
  const entries = await collect(batch(bot, ["bad", null, "long", "fine"], { concurrency: 1, input, onProgress }));
  expect(entries.map(({ result, error }) => error?.code ?? result.status)).toEqual([
    "bad-request",
    "hook",
    "limit",
    "completed",
  ]);
  expect(onProgress.mock.calls.map(([{ done }]) => done)).toEqual([1, 2, 3, 4]);
  expect(onProgress).toHaveBeenLastCalledWith({
    done: 4,
    failed: 3,
    total: 4,
    usage: { input: 2e6, output: 0, cost: 4 },
  });
});

test.each([
  ["that is retried", 2, 0],
  ["that fails its run", 0, 0],
  ["that is retried two sub-agents down", 2, 2],
  ["that fails a sub-agent", 0, 1],
])("a rate limit %s holds every run back", async (_, retries, depth) => {
  const limited = new AgentError("rate-limit", "Slow down", { retryAfterMs: 5000 });
  const other = gate();
  const leaf = scripted((_, index) => [limited, other.promise][index] ?? "ok", { retries });
  let { bot } = leaf;
  for (let level = 0; level < depth; level++)
    bot = echoing(delegating("child"), { tools: { child: subagent(bot, about) } }).bot;
  const all = collect(batch(bot, ["a", "b", "c", "d"], { concurrency: 2 }));
  await pass();
  const before = leaf.model.requests.length;
  // A call, so that this run wants another step.
  other.open(calling("t"));
  await pass(4999);
  expect(leaf.model.requests).toHaveLength(before);
  expect(await finish(all)).toHaveLength(4);
  expect(leaf.model.requests).toHaveLength(retries ? 6 : 5);
});

test("an abort yields the runs in flight as aborted, and starts no more", async () => {
  const controller = new AbortController();
  const source = counting();
  const { bot } = scripted(() => ({ text: "Half", stall: true }));
  const input = (item) => (item === "1" ? never() : item);
  const all = collect(batch(bot, source, { concurrency: 2, signal: controller.signal, input }));
  await pass();
  controller.abort();
  const entries = (await all).sort((a, b) => a.index - b.index);
  expect(entries.map(({ result }) => [result.status, result.text])).toEqual([
    ["aborted", "Half"],
    ["aborted", ""],
  ]);
  expect(source).toMatchObject({ pulled: 2, closed: true });
  expect(await collect(batch(bot, source, { signal: controller.signal }))).toEqual([]);
  expect(source.pulled).toBe(2);
});

test("leaving the loop stops the runs, closes the source and leaves no listener", async () => {
  const { signal } = new AbortController();
  const source = counting();
  const { bot, model } = scripted((_, index) => (index === 2 ? "ok" : { stall: true }));
  for await (const _ of batch(bot, source, { concurrency: 3, signal })) break;
  expect(model.requests.slice(0, 2).map(({ signal }) => signal.aborted)).toEqual([true, true]);
  expect(source).toMatchObject({ pulled: 3, closed: true });
  expect(getEventListeners(signal, "abort")).toEqual([]);
});

test("a source that hangs holds back neither an entry nor leaving", async () => {
  async function* source() {
    yield "a";
    await never();
  }
  const texts = [];
  for await (const { result } of batch(scripted(["ok"]).bot, source())) {
    texts.push(result.text);
    break;
  }
  expect(texts).toEqual(["ok"]);
});

test("a source's error is thrown after the runs that had begun", async () => {
  const held = gate();
  async function* source() {
    yield* ["a", "b"];
    throw new Error("Disk");
  }
  const items = [];
  const reading = rejection(
    (async () => {
      for await (const { item, result } of batch(scripted(() => held.promise).bot, source()))
        items.push(item + result.text);
    })(),
  );
  await pass();
  held.open("!");
  expect((await reading).message).toBe("Disk");
  expect(items).toEqual(["a!", "b!"]);
});

test("wrong arguments are named before any run", async () => {
  const { bot } = scripted([]);
  await expect(collect(batch(bot, "text"))).rejects.toThrow("an array or another iterable");
  await expect(collect(batch({} as any, []))).rejects.toThrow("must be an agent");
  await expect(collect(batch(bot, [], { limit: 2 } as any))).rejects.toThrow('Unknown key "limit"');
  await expect(collect(batch(bot, [], { signal: new AbortController() } as any))).rejects.toThrow("an AbortSignal");
});

test("a guard in place of an agent's methods is honoured, and an agent may be written by hand", async () => {
  const { bot, model } = scripted(["ok"]);
  const guard = () => Promise.reject(new AgentError("hook", "Not allowed"));
  const byHand = { run: async (text) => ({ status: "completed", text, usage: { input: 0, output: 0 } }) };

  expect(await collect(batch({ ...bot, run: guard, stream: guard }, ["a"]))).toMatchObject([
    { error: { code: "hook" } },
  ]);
  expect(model.requests).toEqual([]);
  expect(await collect(batch(byHand, ["a"]))).toMatchObject([{ result: { text: "a" } }]);
});

test("a batch of records with no input function names that option", async () => {
  const { bot } = scripted([]);
  const { value } = await batch(bot, [{ id: 1 }]).next();
  expect(value.error).toMatchObject({ code: "config", message: expect.stringContaining("input: (item)") });
});
