import { AgentError } from "isolane";
import { memoryStore } from "isolane/session";
import { describe, expect, onTestFinished, test, vi } from "vitest";
import { deferred, eventsOf, listen, outline, refusal, setUp } from "./kit.ts";

describe("authorize", () => {
  test.each([302, 401, 429, 503])("may reply with a %i of its own", async (status) => {
    const authorize = () => new Response("Not today", { status, headers: { "retry-after": "60" } });
    const { at, settings } = setUp({ authorize, cors: { origin: "https://app.test" } });
    const response = await at("c", { origin: "https://app.test" }).send("hi");
    expect([response.status, await response.text()]).toEqual([status, "Not today"]);
    expect(Object.fromEntries(response.headers)).toMatchObject({
      "retry-after": "60",
      "access-control-expose-headers": expect.stringContaining("retry-after"),
    });
    expect(await settings.store.read("c")).toEqual([]);
  });

  test("may throw a public error", async () => {
    const error = new AgentError("rate-limit", "Wait a minute.", { public: true, retryAfterMs: 60_000 });
    const { chat, errors } = setUp({ authorize: () => Promise.reject(error) });
    const response = await chat.send("hi");
    expect([response.status, response.headers.get("retry-after"), errors]).toEqual([429, "60", []]);
    expect(await response.json()).toEqual({ error: { code: "rate-limit", message: "Wait a minute." } });
  });
});

test.each([
  [true, "Your quota is spent."],
  [false, "Something went wrong on the server."],
])("an error with public: %s reaches a page, live and from the log, as %s", async (isPublic, message) => {
  const budget = () => Promise.reject(new AgentError("spent", "Your quota is spent.", { public: isPublic }));
  const { chat, settings } = setUp({ budget });
  const error = { code: "spent", message };
  expect((await eventsOf(chat.send("hi"))).at(-1).error).toEqual(error);
  const other = setUp({ store: { ...settings.store } }).chat;
  expect([(await eventsOf(other.follow())).at(-1).error, (await other.read()).lastRun.error]).toEqual([error, error]);
});

test("a budget may depend on the caller, on the server or on the agent", async () => {
  const budget = async ({ app }: any) => (app === "free" ? { tokens: 0 } : undefined);
  for (const { at } of [setUp({ budget }), setUp({}, { budget })]) {
    const end = async (user: string) => (await eventsOf(at(user, { "x-user": user }).send("hi"))).at(-1);
    expect([await end("free"), await end("paid")]).toMatchObject([{ limit: "tokens" }, { status: "completed" }]);
  }
  expect(() => setUp({ budget: { token: 1 } })).toThrow('Unknown key "token"');
});

describe("handle.conversation", () => {
  test("sends, answers, reads and deletes without authorize, as the caller who began the work", async () => {
    const { handle, ran } = setUp({ authorize: () => false });
    const conversation = handle.conversation("c");
    const paused = await conversation.send("pay", { caller: "customer" });
    expect(paused).toMatchObject({ status: "paused", pending: await conversation.pending() });
    const answer = { callId: paused.pending[0]!.call.id, approved: true };
    expect(await conversation.answer(answer, { caller: "staff" })).toMatchObject({ text: "Heard pay done" });
    await expect(conversation.answer([answer])).rejects.toMatchObject({ code: "conflict" });
    expect(ran).toMatchObject([{ app: "customer" }]);
    expect(outline([...(await conversation.messages({ limit: 1 }))])).toEqual(["assistant: Heard pay done"]);
    await conversation.delete();
    expect(await conversation.messages()).toEqual([]);
  });

  test("starts a run that a page can follow, and stops it", async () => {
    const { handle, chat } = setUp();
    expect(await handle.conversation("c").send("slow", { wait: false })).toMatchObject({ status: "running" });
    const page = listen(await chat.follow());
    await page.until("tool-start");
    expect(await handle.conversation("c").stop()).toBe(true);
    expect((await page.until()).at(-1).status).toBe("aborted");
  });

  test("runs a repeated webhook once", async () => {
    const { handle, model } = setUp();
    const send = (text: string) => handle.conversation("c").send(text, { key: "event-1" });
    const [first, second] = await Promise.all([send("hi"), send("hi")]);
    expect([second, model.requests.length]).toEqual([first, 1]);
    await expect(send("other")).rejects.toMatchObject({ code: "key-reused" });
  });

  test("rejects with the real error, and calls bad arguments config errors", async () => {
    const { handle } = setUp({ app: () => Promise.reject(new Error("no database")) });
    const conversation: any = handle.conversation("c");
    await expect(conversation.send("hi")).rejects.toThrow("no database");
    for (const call of [
      () => conversation.send(),
      () => conversation.send("a", { user: 1 }),
      () => conversation.answer([]),
    ]) {
      await expect(call()).rejects.toMatchObject({ code: "config" });
    }
    expect(() => handle.conversation("")).toThrow(AgentError);
  });
});

describe("onChange", () => {
  const brief = ({ running, pending, deleted }: any) => (deleted ? "deleted" : `${running} ${pending.length}`);

  test("hears of a run, what waits, a rewind and a deletion, and of no read", async () => {
    const calls: any[] = [];
    const { chat, gate, idle } = setUp({ onChange: (change: any) => calls.push(change) });
    const latest = async () => brief((await idle()) && calls.at(-1));
    const running = listen(await chat.send("slow"));
    await running.until("tool-start");
    await vi.waitUntil(() => calls.length > 0);
    gate.resolve();
    await idle();
    expect(calls).toEqual([true, false].map((running) => ({ id: "c", running, pending: [], deleted: false })));
    await eventsOf(chat.send("pay"));
    expect(await latest()).toBe("false 1");
    const { length } = calls;
    const { messages } = await chat.standing();
    await Promise.all([chat.stop(), idle()]);
    expect(calls).toHaveLength(length);
    await chat.call("POST", "/rewind", { messageId: messages[4].id });
    expect(await latest()).toBe("false 0");
    await chat.call("DELETE", "");
    expect(await latest()).toBe("deleted");
  });

  test("hears that a run has stopped, even if the store refuses its end", async () => {
    const calls: any[] = [];
    const store = memoryStore();
    let isFull = false;
    const append: typeof store.append = (...args) =>
      isFull ? Promise.reject(new Error("The disk is full.")) : store.append(...args);
    const { chat, gate, idle } = setUp({
      store: { ...store, append },
      onChange: (change: any) => calls.push(brief(change)),
    });
    await listen(await chat.send("slow")).until("tool-start");
    await vi.waitUntil(() => calls.length > 0);
    isFull = true;
    gate.resolve();
    await idle();
    await vi.waitFor(() => expect(calls).toEqual(["true 0", "false 0"]));
  });

  test("is called one at a time, with the state as it is by then, and holds up no run", async () => {
    const release = deferred();
    const calls: string[] = [];
    const { chat, idle } = setUp({ onChange: (change: any) => calls.push(brief(change)) && release.promise });
    for (const text of ["a", "b", "pay"]) await eventsOf(chat.send(text));
    expect(calls).toHaveLength(1);
    release.resolve();
    await idle();
    expect(calls.slice(1)).toEqual(["false 1"]);
  });

  test("gets the env of the request that wrote", async () => {
    const envs = new Map();
    const { handle } = setUp({ onChange: ({ id }: any, { env }: any) => envs.set(id, env) });
    await Promise.all(["a", "b"].map((id) => handle.conversation(id, { name: id }).send("hi")));
    expect(Object.fromEntries(envs)).toEqual({ a: { name: "a" }, b: { name: "b" } });
  });

  test("corrects a call that another server's later one overtook", async () => {
    const store = memoryStore();
    const slow = deferred();
    let indexed = "";
    const index = (change: any) => {
      indexed = brief(change);
    };
    const first = setUp({ store, onChange: (change: any) => slow.promise.then(() => index(change)) });
    const second = setUp({ store: { ...store }, onChange: index });
    await eventsOf(first.chat.send("pay"));
    await second.chat.call("DELETE", "");
    await second.idle();
    slow.resolve();
    await first.idle();
    expect(indexed).toBe("deleted");
  });

  test("that throws is reported and tried again", async () => {
    const error = new Error("The index is down");
    const onChange = vi.fn().mockRejectedValueOnce(error).mockRejectedValueOnce(error).mockRejectedValueOnce(error);
    const { chat, idle, errors } = setUp({ onChange });
    expect((await eventsOf(chat.send("pay"))).at(-1).status).toBe("paused");
    await idle();
    expect([errors, onChange.mock.calls.length]).toEqual([[error, error, error], 4]);
    expect(brief(onChange.mock.lastCall![0])).toBe("false 1");
  });

  test("that hangs is reported and tried again, and once more if it lands after a later call", async () => {
    vi.useFakeTimers();
    onTestFinished(() => void vi.useRealTimers());
    const hung = deferred();
    const onChange = vi.fn().mockReturnValueOnce(hung.promise);
    const { handle, errors } = setUp({ onChange });
    await handle.conversation("c").send("slow", { wait: false });
    await vi.advanceTimersByTimeAsync(11_000);
    expect([errors, onChange.mock.calls.length]).toMatchObject([[{ code: "timeout" }], 2]);
    await handle.conversation("c").delete();
    await vi.advanceTimersByTimeAsync(100);
    onChange.mockClear();
    hung.resolve();
    await vi.advanceTimersByTimeAsync(100);
    expect(onChange.mock.calls.map(([change]) => brief(change))).toEqual(["deleted"]);
  });
});

test("a refusal names no action of the program's", async () => {
  const response = await setUp({ authorize: () => false }).chat.call("GET", "/messages");
  expect((await response.clone().json()).error.message).toBe("You do not have access to this conversation.");
  expect(await refusal(response)).toEqual([403, "forbidden"]);
});
