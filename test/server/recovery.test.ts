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

test("with no lock, a chat keeps its send in the page behind a dead run, until a stop", async () => {
  const { lock: _, ...store } = await cutOff("slow", "tool-start");
  vi.useFakeTimers();
  const { serve } = setUp({ store });
  const posted: string[] = [];
  const page = openChat({
    url: "http://localhost",
    id: "c",
    fetch(url, init) {
      if (init.method === "POST") posted.push(url);
      return serve(new Request(url, init));
    },
  });
  onTestFinished(() => {
    page.close();
    vi.useRealTimers();
  });
  const sent = page.send("hi");
  await vi.advanceTimersByTimeAsync(600_000);
  expect([page.snapshot.status, posted]).toEqual(["running", []]);

  void page.stop();
  await vi.advanceTimersByTimeAsync(5000);
  expect(outline([...(await sent).messages]).slice(2, 4)).toEqual(["tool: abandoned", "user: hi"]);
  const again = page.send("again");
  await vi.advanceTimersByTimeAsync(100);
  expect(outline([...(await again).messages]).at(-1)).toBe("assistant: Heard again");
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
