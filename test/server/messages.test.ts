import { memoryStore } from "isolane/session";
import { expect, test, vi } from "vitest";
import { eventsOf, listen, messagesIn, outline, setUp } from "./kit.ts";

async function withTurns(count: number, options = {}) {
  const server = setUp(options);
  for (let turn = 0; turn < count; turn++) await eventsOf(server.chat.send(`m${turn}`));
  await server.idle();
  return server;
}

test("a page opens on the latest messages, and loads older ones until there are none", async () => {
  const { chat } = await withTurns(3);
  const latest = await chat.read({ limit: 4 });
  expect(latest).toMatchObject({ hasOlder: true, features: ["window", "log", "replaces", "carry-on", "background"] });
  const older = await chat.read({ limit: 4, before: latest.messages[0].id });
  expect([latest.messages.length, older.hasOlder]).toEqual([4, false]);
  expect([...older.messages, ...latest.messages]).toEqual((await chat.standing()).messages);
});

test("a page that followed a run gets none of it again", async () => {
  const { chat } = await withTurns(2);
  const after = messagesIn(await eventsOf(chat.send("quick"))).at(-1).id;
  expect(await chat.read({ after })).toMatchObject({ messages: [], lastRun: { status: "completed" } });
});

test("a cursor gives a result that has replaced a pending one", async () => {
  const { chat } = setUp();
  const { pending } = (await eventsOf(chat.send("pay"))).at(-1);
  const { cursor, messages } = await chat.read();
  await eventsOf(chat.answer({ callId: pending[0].call.id, approved: true }));
  const changes = await chat.read({ after: cursor });
  expect(outline(changes.messages)).toEqual(["tool: ok", "assistant: Heard pay done"]);
  expect([changes.messages[0].id, changes.reset]).toEqual([messages.at(-1).id, undefined]);
});

test("a poll learns of a rewind, a deletion and a reuse of the id on another server", async () => {
  const { chat, settings } = await withTurns(2);
  const other = setUp({ store: { ...settings.store } }).chat;
  const first = await chat.read();
  await other.call("POST", "/rewind", { messageId: first.messages[2].id });
  const rewound = await chat.read({ after: first.cursor });
  expect(rewound).toMatchObject({ reset: true, log: first.log, messages: first.messages.slice(0, 2) });
  const after = first.messages[3].id;
  expect(await chat.read({ after })).toMatchObject({ reset: true, messages: rewound.messages });

  await other.call("DELETE", "");
  expect(await chat.read({ after })).toMatchObject({ reset: true, messages: [] });
  expect(await chat.read({ after: rewound.cursor })).toMatchObject({ reset: true, log: null, messages: [] });
  for (const text of ["a", "b", "c"]) await eventsOf(other.send(text));
  const reused = await chat.read({ after: rewound.cursor });
  expect([reused.reset, reused.log === first.log, reused.messages.length]).toEqual([true, false, 6]);
});

test.each([
  "limit=0",
  "limit=-1",
  "limit=1.5",
  "limit=1e3",
  "limit=",
  "limit=10001",
  "limit=1&limit=2",
  "after=",
  "after=unknown",
  "after=-1",
  "after=@x",
  "before=",
  "before=unknown",
  "after=a&before=b",
  `after=${"x".repeat(1025)}`,
])("the query %.20s is a 400", async (query) => {
  const { chat, errors } = await withTurns(1);
  const response = await chat.call("GET", `/messages?${query}`);
  expect([response.status, (await response.json()).error.code, errors]).toEqual([400, "bad-request", []]);
});

test("what each request reads and sends does not grow with the conversation", async () => {
  async function costs(turns: number) {
    const store = memoryStore();
    const { chat, idle } = await withTurns(turns, { store });
    const { cursor } = await chat.read({ limit: 2 });
    const read = vi.spyOn(store, "read");
    const measure = async (request: Promise<Response>) => {
      const { length } = await (await request).text();
      await idle();
      const entries = (await Promise.all(read.mock.results.map(({ value }) => value))).flat().length;
      read.mockClear();
      return { entries, bytes: Math.round(length / 100) };
    };
    return [
      await measure(chat.call("GET", `/messages?after=${encodeURIComponent(cursor)}`)),
      await measure(chat.call("GET", "/messages?limit=2")),
      await measure(chat.follow()),
      await measure(chat.send("quick")),
      await measure(chat.call("DELETE", "")),
    ];
  }
  const [young, old] = [await costs(11), await costs(90)];
  expect(old.map(({ entries }) => entries)).toEqual(young.map(({ entries }) => entries));
  old.forEach(({ bytes }, at) => {
    expect(bytes).toBeLessThanOrEqual(young[at]!.bytes + 1);
  });
});

test("a follower's heartbeats read only the end of the log", async () => {
  const { chat, settings, gate } = await withTurns(5);
  const running = listen(await chat.send("slow"));
  await running.until("tool-start");
  const store = { ...settings.store };
  const other = setUp({ store, heartbeatMs: 2 }).chat;
  const following = eventsOf(await other.follow());
  const read = vi.spyOn(store, "read");
  await vi.waitUntil(() => read.mock.calls.length > 10);
  expect(Math.min(...read.mock.calls.map(([, from]: any) => from ?? 0))).toBeGreaterThan(20);
  gate.resolve();
  await Promise.all([running.until(), following]);
});
