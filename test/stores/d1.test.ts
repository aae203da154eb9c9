import { agent, tool } from "isolane";
import { handler } from "isolane/server";
import { d1, memoryStore, session, sqlStore } from "isolane/session";
import { scriptedModel } from "isolane/testing";
import { afterEach, beforeEach, expect, test, vi } from "vitest";
import * as z from "zod";

beforeEach(() => vi.useFakeTimers());
afterEach(() => vi.useRealTimers());

/** Keeps the log in memory, and counts each statement that the D1 store sends for the same call. */
function onD1(log = memoryStore()) {
  const counted = { queries: 0 };
  async function batch(statements) {
    counted.queries += statements.length;
    // An append goes ahead if its first statement gives a row.
    return statements.map(() => ({ results: statements.length > 1 ? [{}] : [] }));
  }
  const real = sqlStore(d1({ prepare: () => ({ bind() {} }), batch }));
  const store = {
    ...real,
    read: (id, from) => real.read(id, from).then(() => log.read(id, from)),
    append: (id, at, entries) => real.append(id, at, entries).then(() => log.append(id, at, entries)),
  };
  return { store, counted, log };
}

/** Twenty seconds each for two replies and the tool between them. */
function slowAgent() {
  const wait = () => new Promise((resolve) => setTimeout(resolve, 20_000));
  const model = scriptedModel((_request, n) => wait().then(() => (n === 0 ? { calls: [{ name: "look" }] } : "done")));
  return agent({ model, tools: { look: tool({ input: z.object({}), execute: wait }) } });
}

function send(store) {
  const init = { method: "POST", headers: { "content-type": "application/json" }, body: '{"input":"hi"}' };
  const handle = handler({ agent: slowAgent(), store, authorize: () => true });
  return handle(new Request("http://localhost/chat/runs", init)).then((response) => response.text());
}

/** Real promises, such as a digest's, settle between the steps. */
async function pass(seconds: number) {
  for (let second = 0; second < seconds; second++) await vi.advanceTimersByTimeAsync(1000);
}

test("a minute's served run with a tool call stays under D1's 50 queries", async () => {
  const { store, counted } = onD1();
  const events = send(store);
  await pass(70);
  expect(await events).toContain('"completed"');
  // Making the tables takes three more, once.
  expect(counted.queries + 3).toBeLessThan(50);
});

test("such a run still sees a stop from elsewhere within five seconds", async () => {
  const { store, log } = onD1();
  let events = "";
  void send(store).then((text) => (events = text));
  await pass(50);
  await session(slowAgent(), { store: onD1(log).store, id: "chat" }).stop();
  await pass(5);
  expect(events).toContain('"aborted"');
});
