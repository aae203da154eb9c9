import { agent, type Store } from "isolane";
import { memoryStore, type Scheduler } from "isolane/session";
import { describe, expect, test, vi } from "vitest";
import { EventBuffers } from "../../src/session/coordinator/event-buffers.ts";
import { eventsOf, listen, setUp } from "../server/kit.ts";
import { does, echo, elsewhere, on, using } from "./support.ts";

/** A store that notes how many entries each read gave. */
function countingStore() {
  const store = memoryStore();
  const reads: number[] = [];
  const read: Store["read"] = async (id, from) => {
    const entries = await store.read(id, from);
    reads.push(entries.length);
    return entries;
  };
  return { reads, inner: store, store: elsewhere(store, { read, lock: store.lock, checksAfter: true }) };
}

describe("a server that has a long conversation in memory reads only its tail", () => {
  async function longConversation() {
    const { reads, store } = countingStore();
    const listeners: ((id: string) => Promise<void>)[] = [];
    const scheduler: Scheduler = { wake: async () => {}, listen: (_, onWake) => void listeners.push(onWake) };
    const server = setUp({ store, scheduler, pollMs: 2, heartbeatMs: 2 });
    for (let turn = 0; turn < 20; turn++) await eventsOf(server.chat.send("hi"));
    await server.idle();
    reads.length = 0;
    return { ...server, reads, wake: () => listeners.at(-1)!("c") };
  }

  type Server = Awaited<ReturnType<typeof longConversation>>;

  async function followQuietRun({ chat, gate, reads }: Server) {
    await listen(await chat.send("slow")).until("tool-start");
    const followed = eventsOf(await chat.follow());
    await vi.waitUntil(() => reads.length > 20, { timeout: 20_000 });
    gate.resolve();
    await followed;
  }

  test.each<[string, (server: Server) => Promise<unknown>]>([
    ["an idle poll", ({ chat }) => Promise.all([chat.standing(), eventsOf(chat.follow())])],
    ["a send", ({ chat }) => eventsOf(chat.send("quick"))],
    ["a follower and its heartbeats", followQuietRun],
    ["a wake-up", ({ wake }) => wake()],
    ["a deletion", ({ chat }) => chat.call("DELETE", "")],
  ])("for %s", async (_, act) => {
    const server = await longConversation();
    await act(server);
    await server.idle();

    expect(server.reads).not.toEqual([]);
    expect(Math.max(...server.reads)).toBeLessThan(8);
  });
});

describe("the cache of logs", () => {
  async function entriesReadAgain(cacheBytes: number, ids: string[]) {
    const { reads, store } = countingStore();
    const open = (id: string) => on(agent({ model: echo() }), store, { id, cacheBytes });
    for (const id of ids) await open(id).run("x".repeat(100_000));
    reads.length = 0;
    for (const id of ids.toReversed()) await open(id).messages();
    return reads;
  }

  test("keeps within cacheBytes by dropping the least recently used", async () => {
    const ids = [..."abcdefghijkl"];
    const reads = await entriesReadAgain(1_000_000, ids);

    expect([reads[0], reads[1], reads.at(-1)]).toEqual([1, 1, 4]);
    expect(reads.filter((count) => count === 1).length).toBeLessThan(5);
    expect(await entriesReadAgain(50_000_000, ids)).toEqual(ids.map(() => 1));
  });

  test("does not keep a log that is far larger than that", async () => {
    expect(await entriesReadAgain(10_000, ["a"])).toEqual([4]);
  });

  test("is not used for another log of the same id and length", async () => {
    const { store, inner } = countingStore();
    const assistant = agent({ model: echo() });
    await on(assistant, store).run("old");
    await inner.delete("s");
    const { messages } = await on(assistant, inner).run("new");

    expect(await on(assistant, store).messages()).toEqual(messages);
  });
});

test("a late follower of a flood of progress gets the latest of each call, and not the flood", async () => {
  const flood = does((_, { emit }) => {
    for (let n = 1; n <= 500; n++) emit({ n, output: "x".repeat(20_000) });
  });
  const brief = does((_, { emit }) => emit({ n: 0 }));
  const { chat } = setUp({ agent: using({ brief, flood }) });
  await eventsOf(chat.send("go"));
  const progress = (await eventsOf(chat.follow())).filter(({ type }) => type === "tool-progress");

  expect([progress[0].data.n, progress.at(-1).data.n]).toEqual([0, 500]);
  expect(JSON.stringify(progress).length).toBeLessThan(1_100_000);
});

test("the events of ended runs are bounded in bytes", () => {
  const events = new EventBuffers();
  const ids = Array.from({ length: 40 }, (_, n) => `run ${n}`);
  for (const id of ids) {
    const publish = events.open(id);
    publish({ type: "message", message: { id, role: "user", content: [{ type: "text", text: "x".repeat(1e6) }] } });
    publish({ type: "end", status: "completed", usage: { input: 0, output: 0 }, pending: [] });
  }
  const kept = ids.filter((id) => events.get(id));

  expect(kept.length).toBeLessThan(5);
  expect(kept).toContain("run 39");
});
