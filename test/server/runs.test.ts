import { handler } from "isolane/server";
import { memoryStore } from "isolane/session";
import { afterEach, expect, test, vi } from "vitest";
import { caller, eventsOf, listen, messagesIn, outline, setUp } from "./kit.ts";

afterEach(() => vi.useRealTimers());

function withoutLock() {
  const { read, append, delete: remove } = memoryStore();
  return { read, append, delete: remove };
}

test("a send streams its run, and the server keeps the history", async () => {
  const { chat, model } = setUp();
  expect(await chat.standing()).toEqual({ messages: [], pending: [], running: false });
  const response = await chat.send("quick");
  expect(response.headers.get("content-type")).toBe("text/event-stream");
  const events = await eventsOf(response);
  expect(events[0].message.role).toBe("user");
  expect(events.at(-1)).toMatchObject({ type: "end", status: "completed" });
  expect(new Set(events.map(({ sseId }) => sseId)).size).toBe(events.length);
  const { messages, running } = await chat.standing();
  expect([messages, running]).toEqual([messagesIn(events), false]);
  expect(outline(messages)).toEqual(["user: quick", "assistant: ", "tool: ok", "assistant: Heard quick done"]);
  await eventsOf(chat.send("again"));
  expect(model.requests.at(-1)!.messages).toHaveLength(5);
});

test("a run goes on under waitUntil after its reader has dropped", async () => {
  const { chat, gate, idle, ran } = setUp();
  const stream = listen(await chat.send("slow"));
  await stream.until("tool-start");
  await stream.drop();
  expect((await chat.standing()).running).toBe(true);
  gate.resolve();
  await idle();
  expect(ran[0].signal.aborted).toBe(false);
  expect(await chat.standing()).toMatchObject({ running: false, messages: { length: 4 } });
});

test("a run ends though its response is never read", async () => {
  const { chat, idle } = setUp();
  const response = await chat.send("word ".repeat(5000));
  await idle();
  expect((await chat.standing()).running).toBe(false);
  expect((await eventsOf(response)).filter(({ type }) => type === "text")).toHaveLength(5001);
});

test("a reader who stops reading is let go, with every timer of its stream", async () => {
  vi.useFakeTimers();
  const { chat, gate, idle } = setUp();
  const stream = listen(await chat.send("slow"));
  await stream.until("message");
  gate.resolve();
  await idle();
  await vi.advanceTimersByTimeAsync(61_000);
  expect(vi.getTimerCount()).toBe(0);
  expect((await stream.until()).at(-1).type).not.toBe("end");
});

test("following on from each event in turn gives just the rest", async () => {
  const { chat } = setUp();
  const whole = await eventsOf(chat.send("quick"));
  expect(whole.length).toBeGreaterThan(8);
  for (const [at, { sseId }] of whole.entries()) {
    expect(await eventsOf(chat.follow(sseId))).toEqual(whole.slice(at + 1));
  }
  expect(await eventsOf(chat.follow("nonsense"))).toEqual(whole);
});

test("a follower who comes back mid-run loses and repeats nothing", async () => {
  const { chat, gate } = setUp();
  const first = listen(await chat.send("slow"));
  const before = await first.until("tool-start");
  await first.drop();
  const rest = eventsOf(await chat.follow(before.at(-1).sseId));
  gate.resolve();
  expect([...before, ...(await rest)]).toEqual(await eventsOf(chat.follow()));
});

test("with nothing to follow, the stream ends with no event", async () => {
  expect(await eventsOf(setUp().chat.follow())).toEqual([]);
});

test.each([
  ["a lock", memoryStore],
  ["no lock", withoutLock],
])("another instance stops a run on a store with %s, and the partial answer is saved", async (_, makeStore) => {
  const store = makeStore();
  const { chat, settings, model } = setUp({ store, pollMs: 10 });
  const other = caller(handler({ ...settings, store: { ...store } }), "http://localhost/c");
  const stream = listen(await chat.send("ramble"));
  await stream.until("text");
  await stream.drop();
  const following = eventsOf(await other.follow());
  expect(await other.stop()).toEqual({ stopped: true });
  expect((await following).at(-1).status).toBe("aborted");
  expect(model.requests[0]!.signal.aborted).toBe(true);
  expect(outline((await other.standing()).messages)).toEqual(["user: ramble", "assistant: So far"]);
  expect(await other.stop()).toEqual({ stopped: false });
});

test("a send that must queue gets headers and heartbeats, and then its own run", async () => {
  const { chat, gate } = setUp({ heartbeatMs: 5 });
  await listen(await chat.send("slow")).until("tool-start");
  const queued = await chat.send("next");
  const reader = queued.body!.getReader();
  for (const _ of [1, 2]) expect(new TextDecoder().decode((await reader.read()).value)).toBe(":\n\n");
  reader.releaseLock();
  gate.resolve();
  expect(outline(messagesIn(await eventsOf(queued)))).toEqual(["user: next", "assistant: Heard next"]);
});

test("the queue is bounded for each conversation, and a repeat still joins", async () => {
  const { chat, at, gate, idle } = setUp({ maxQueued: 2 });
  await listen(await chat.send("slow", { "idempotency-key": "k" })).until("tool-start");
  const replies = await Promise.all(["a", "b", "c", "d"].map((text) => chat.send(text)));
  expect(replies.map(({ status }) => status).sort()).toEqual([200, 200, 429, 429]);
  expect((await chat.send("slow", { "idempotency-key": "k" })).status).toBe(200);
  expect((await at("other").send("hi")).status).toBe(200);
  gate.resolve();
  await idle();
  expect((await chat.standing()).messages).toHaveLength(8);
  expect((await chat.send("room again")).status).toBe(200);
});

test("sends with one key, at once, on two instances and afterwards, share one run", async () => {
  const { chat, gate, ran, settings } = setUp();
  const other = caller(handler(settings), "http://localhost/c");
  const key = { "idempotency-key": "k" };
  const senders = [...Array(20).fill(chat), other];
  const streams = (await Promise.all(senders.map((sender) => sender.send("slow", key)))).map(listen);
  await Promise.all(streams.map((stream) => stream.until("tool-start")));
  gate.resolve();
  const [first, ...others] = await Promise.all(streams.map((stream) => stream.until()));
  for (const events of [...others, await eventsOf(chat.send("slow", key))]) expect(events).toEqual(first);
  expect(ran).toHaveLength(1);
  expect((await chat.standing()).messages).toHaveLength(4);
});

test("a steer enters the run, and a rewind takes a turn back", async () => {
  const { chat, gate } = setUp();
  const stream = listen(await chat.send("slow"));
  await stream.until("tool-start");
  expect(await (await chat.call("POST", "/steer", { input: "also" })).json()).toEqual({ running: true });
  gate.resolve();
  const messages = messagesIn(await stream.until());
  expect(outline(messages).slice(3)).toEqual(["user: also", "assistant: Heard also"]);
  expect((await chat.call("POST", "/rewind", { messageId: messages[1].id })).status).toBe(400);
  expect(await (await chat.call("POST", "/rewind", { messageId: messages[3].id })).json()).toEqual({ ok: true });
  expect((await chat.standing()).messages).toEqual(messages.slice(0, 3));
});

test("deleting stops the run, and what was queued never reaches the model", async () => {
  const { chat, idle, model, ran } = setUp();
  await listen(await chat.send("slow")).until("tool-start");
  await chat.send("quick");
  expect(await (await chat.call("DELETE", "")).json()).toEqual({ ok: true });
  await idle();
  expect([ran.length, ran[0].signal.aborted, model.requests.length]).toEqual([1, true, 1]);
  expect(await chat.standing()).toEqual({ messages: [], pending: [], running: false });
});

test("a store function is called once for each env, which app gets too", async () => {
  const store = vi.fn(() => memoryStore());
  const { handle, ran } = setUp({ store, app: (context: unknown) => context });
  const [one, two] = [{ name: 1 }, { name: 2 }];
  const on = (env: unknown) => caller((request) => handle(request, env), "http://localhost/c", { "x-user": "u" });
  await eventsOf(on(one).send("quick"));
  expect((await on(one).standing()).messages).toHaveLength(4);
  expect((await on(two).standing()).messages).toHaveLength(0);
  expect(store.mock.calls).toEqual([[one], [two]]);
  expect(ran[0].app).toEqual({ caller: "u", env: one, id: "c" });
});

test("a run that the platform ended without cleanup does not block its conversation", async () => {
  vi.useFakeTimers();
  const { chat } = setUp({ store: withoutLock(), maxQueued: 0 });
  await listen(await chat.send("slow")).until("tool-start");
  await vi.advanceTimersByTimeAsync(30_000);
  expect((await chat.send("still alive")).status).toBe(429);
  vi.clearAllTimers();
  vi.setSystemTime(Date.now() + 60_000);
  for (const text of ["one", "two"]) {
    expect((await eventsOf(chat.send(text))).at(-1).status).toBe("completed");
    await vi.advanceTimersByTimeAsync(1);
  }
  expect(outline((await chat.standing()).messages)).toContain("tool: abandoned");
});

test("steer and rewind on an unknown conversation are a 404, and write nothing", async () => {
  const { chat, settings } = setUp();
  for (const route of ["/steer", "/rewind"]) {
    const response = await chat.call("POST", route, { input: "hi", messageId: "m" });
    expect([response.status, ((await response.json()) as any).error.code]).toEqual([404, "not-found"]);
  }
  expect(await settings.store.list()).toEqual([]);
});

test.each(["/steer", "/rewind"])("%s does not read the log from its start again", async (route) => {
  const store = memoryStore();
  const { chat, idle } = setUp({ store });
  const [first] = messagesIn(await eventsOf(chat.send("hi")));
  await idle();
  const read = vi.spyOn(store, "read");
  expect((await chat.call("POST", route, { input: "hi", messageId: first.id })).status).toBe(200);
  expect(read.mock.calls.filter(([, from]) => !from)).toEqual([]);
});

test.each([
  ["has grown", false, 200, []],
  ["was deleted and begun again", true, 400, ["user: a", "assistant: Heard a", "user: b", "assistant: Heard b"]],
])("a rewind that waits for another server finds that the log %s", async (_, deletes, status, left) => {
  const store = memoryStore();
  const { chat, idle } = setUp({ store });
  const other = setUp({ store: { ...store, lock: undefined } });
  const [first] = messagesIn(await eventsOf(chat.send("hi")));
  await idle();
  let rewound!: Promise<Response>;
  await store.lock("c", async () => {
    const lock = vi.spyOn(store, "lock");
    rewound = chat.call("POST", "/rewind", { messageId: first.id });
    await vi.waitUntil(() => lock.mock.calls.length > 0);
    if (deletes) await store.delete("c");
    for (const text of ["a", "b"]) await eventsOf(other.chat.send(text));
    await other.idle();
  });
  expect([(await rewound).status, outline((await chat.standing()).messages)]).toEqual([status, left]);
});
