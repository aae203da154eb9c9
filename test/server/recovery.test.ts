import type { Store } from "isolane";
import { chat as openChat } from "isolane/client";
import { memoryStore } from "isolane/session";
import { expect, onTestFinished, test, vi } from "vitest";
import { eventsOf, listen, outline, setUp } from "./kit.ts";

/** The log as a process that died now would leave it, in a store whose lock is free. */
async function afterCrash(store: Store) {
  const copy = memoryStore();
  await copy.append("c", 0, await store.read("c"));
  return copy;
}

async function cutOff(input: string, at: string) {
  const { at: conversation, settings } = setUp();
  const chat = conversation("c", { "x-user": "customer" });
  await listen(await chat.send(input)).until(at);
  const store = await afterCrash(settings.store);
  await chat.call("DELETE", "");
  return store;
}

test.each(["/messages", "/events"])("a look at %s carries on a dead run, for its own caller", async (path) => {
  const callers: unknown[] = [];
  const { at, idle, ran } = setUp({
    store: await cutOff("slow", "tool-start"),
    app: (c: any) => callers.push(c.caller),
  });
  const chat = at("c", { "x-user": "staff" });
  await Promise.all([1, 2].map(async () => (await chat.call("GET", path)).text()));
  await idle();
  const { messages, running } = await chat.standing();
  expect(outline(messages).slice(2)).toEqual(["tool: abandoned", expect.stringContaining("assistant: Heard")]);
  expect([running, ran, callers]).toEqual([false, [], ["customer"]]);
});

test("with no lock to tell, a run is taken to be alive", async () => {
  const { lock: _, ...store } = await cutOff("slow", "tool-start");
  const { chat, idle, model } = setUp({ store });
  await chat.standing();
  await idle();
  expect([(await chat.standing()).running, model.requests]).toEqual([true, []]);
});

test("with no lock, a send that reaches the server takes over from a dead run", async () => {
  const { lock: _, ...store } = await cutOff("slow", "tool-start");
  const { chat } = setUp({ store });
  expect((await eventsOf(chat.send("hi"))).at(-1).status).toBe("completed");
  const { messages } = await chat.standing();
  expect(outline(messages).slice(2)).toEqual(["tool: abandoned", "user: hi", "assistant: Heard hi"]);
});

test("with no lock, a chat's send goes through once a dead run's lease has run out", async () => {
  const { lock: _, ...store } = await cutOff("slow", "tool-start");
  vi.useFakeTimers();
  const { serve } = setUp({ store });
  const page = openChat({ url: "http://localhost", id: "c", fetch: (url, init) => serve(new Request(url, init)) });
  onTestFinished(() => {
    page.close();
    vi.useRealTimers();
  });
  const sent = page.send("hi");
  let settled = false;
  void sent.then(() => {
    settled = true;
  });
  // A real pause between the ticks, since the digest of a send is made off this thread.
  await vi.waitUntil(() => vi.advanceTimersByTimeAsync(10_000).then(() => settled), { interval: 5 });
  const stored = outline([...(await sent).messages]);
  expect([stored[2], ...stored.slice(-2)]).toEqual(["tool: abandoned", "user: hi", "assistant: Heard hi"]);
});

test("with no lock, a read carries a run on only after its lease has run out", async () => {
  const { lock: _, ...store } = await cutOff("slow", "tool-start");
  vi.useFakeTimers({ toFake: ["Date"] });
  onTestFinished(() => void vi.useRealTimers());
  const { chat, idle, model } = setUp({ store });
  vi.setSystemTime(Date.now() + 55_000);
  expect([(await chat.standing()).running, model.requests]).toEqual([true, []]);
  vi.setSystemTime(Date.now() + 10_000);
  await chat.standing();
  await idle();
  const { messages, running } = await chat.standing();
  expect([outline(messages)[2], messages.length, running]).toEqual(["tool: abandoned", 4, false]);
});

test("a run that keeps dying is given up as a failure, but not while it lives", async () => {
  const second = setUp({ store: await cutOff("ramble", "text"), maxRecoveries: 1 });
  await listen(await second.chat.follow()).until("text");
  const onlooker = setUp({ store: second.settings.store, maxRecoveries: 1 });
  await onlooker.chat.standing();
  await onlooker.idle();
  expect((await onlooker.chat.standing()).running).toBe(true);

  const third = setUp({ store: await afterCrash(second.settings.store), maxRecoveries: 1 });
  await second.chat.stop();
  expect((await eventsOf(third.chat.follow())).at(-1)).toMatchObject({ status: "failed", error: { code: "recovery" } });
  expect(third.model.requests).toEqual([]);
  expect((await eventsOf(third.chat.send("hi"))).at(-1).status).toBe("completed");
});
