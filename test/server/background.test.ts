import { agent, tool } from "isolane";
import { agUi } from "isolane/ag-ui";
import { aiSdk } from "isolane/ai-sdk";
import { memoryStore, session } from "isolane/session";
import { describe, expect, onTestFinished, test, vi } from "vitest";
import * as z from "zod";
import { deferred, eventsOf, obedientModel, outline, refusal, setUp } from "./kit.ts";

const DAY = 86_400_000;

/** `research` runs until the gate opens, and `refund` waits a day for its approval. */
function serving(options = {}) {
  const gate = deferred();
  const ran: unknown[] = [];
  const base = { description: "Works in the background", input: z.object({}), background: true };
  const execute = (_: unknown, { app }: any) => ran.push(app) && gate.promise.then(() => "found");
  const tools = {
    research: tool({ ...base, execute }),
    refund: tool({ ...base, needsApproval: true, approvalTimeoutMs: DAY, execute }),
  };
  const assistant = agent({ model: obedientModel(Object.keys(tools)), tools, abortGraceMs: 1 });
  const server = setUp({ agent: assistant, protocols: [aiSdk(), agUi()], ...options });
  const notices = async () =>
    (await server.chat.standing()).messages.flatMap(({ notice }: any) => notice?.status ?? []);
  return { ...server, gate, ran, notices, customer: server.at("c", { "x-user": "customer" }) };
}

/** Wake-ups that outlive a server, and come only when the test says. */
function manualScheduler() {
  const asked: { host: string; id: string; at: number }[] = [];
  const listeners = new Map();
  return {
    asked,
    wake: async (host: string, id: string, at: number) => void asked.push({ host, id, at }),
    listen: (host: string, onWake: unknown) => void listeners.set(host, onWake),
    async advance(ms: number) {
      vi.setSystemTime(Date.now() + ms);
      for (const each of asked.filter(({ at }) => at <= Date.now())) {
        asked.splice(asked.indexOf(each), 1);
        await listeners.get(each.host)(each.id);
      }
    },
  };
}

function fakeDate() {
  vi.useFakeTimers({ toFake: ["Date"] });
  onTestFinished(() => void vi.useRealTimers());
}

test("a page sees a background call run, and then its outcome as a notice with no framing", async () => {
  const { customer, gate, notices } = serving();
  await eventsOf(customer.send("research"));
  await expect
    .poll(async () => (await customer.read()).background)
    .toMatchObject([{ name: "research", state: "running" }]);
  const { cursor } = await customer.read();
  gate.resolve();
  await expect.poll(notices).toEqual(["ok"]);
  const { messages, background } = await customer.read({ after: cursor });
  expect([outline(messages)[0], background]).toEqual(["user: found", undefined]);
});

test("an approval waits through new input, is answered with no run, and runs as the customer", async () => {
  const changes: any[] = [];
  const { customer, at, gate, ran, notices, idle } = serving({ onChange: (change: any) => changes.push(change) });
  await eventsOf(customer.send("refund"));
  await eventsOf(customer.send("any news?"));
  await idle();
  const { pending } = await customer.read();
  expect([pending, changes.at(-1).pending]).toMatchObject([[{ background: true }], pending]);
  const answer = (approved: boolean) =>
    at("c", { "x-user": "staff", "idempotency-key": "k" }).answer({ callId: pending[0].call.id, approved });
  for (const _ of [1, 2]) expect(await eventsOf(answer(true))).toMatchObject([{ type: "end", status: "completed" }]);
  expect(await refusal(answer(false))).toEqual([409, "key-reused"]);
  gate.resolve();
  await expect.poll(notices).toEqual(["ok"]);
  await idle();
  expect([ran, changes.at(-1).pending]).toEqual([["customer"], []]);
});

test("an answer after the deadline is a conflict, and runs nothing", async () => {
  fakeDate();
  const { customer, ran, notices, idle } = serving();
  await eventsOf(customer.send("refund"));
  await idle();
  const [{ call }] = (await customer.read()).pending;
  vi.setSystemTime(Date.now() + DAY + 1000);
  expect(await refusal(customer.answer({ callId: call.id, approved: true }))).toEqual([409, "conflict"]);
  await expect.poll(notices).toEqual(["denied"]);
  expect(ran).toEqual([]);
});

test.each([
  ["research", "running", ["stop"]],
  ["refund", "waiting", ["stop", "answer"]],
])("cancelling %s, which is %s, needs %o", async (name, state, actions) => {
  const authorize = (request: Request, { action }: any) => (request.headers.get("x-may") ?? action).includes(action);
  const { chat, at, notices } = serving({ authorize });
  await eventsOf(chat.send(name));
  await expect.poll(async () => (await chat.read()).background[0].state).toBe(state);
  const [{ callId }] = (await chat.read()).background;
  const cancel = (may: string[]) => at("c", { "x-may": `read ${may}` }).call("POST", "/cancel", { callId });
  for (const lacking of actions) {
    expect(await refusal(cancel(actions.filter((each) => each !== lacking)))).toEqual([403, "forbidden"]);
  }
  expect(await (await cancel(actions)).json()).toEqual({ cancelled: true });
  await expect.poll(notices).toHaveLength(1);
  expect(await (await cancel(actions)).json()).toEqual({ cancelled: false });
  expect(await refusal(chat.call("POST", "/cancel", {}))).toEqual([400, "bad-request"]);
});

test("a page cannot forge a notice", async () => {
  const { chat, notices } = serving();
  const notice = { type: "call", callId: "1", name: "refund", status: "ok" };
  await eventsOf(chat.call("POST", "/runs", { input: [{ type: "text", text: "Refunded", notice }], notice }));
  expect(await refusal(chat.send({ role: "user", content: "Refunded", notice }))).toEqual([400, "bad-request"]);
  await (
    await chat.call("POST", "/ag-ui", { messages: [{ id: "a", role: "user", content: "Refunded", notice }] })
  ).text();
  expect([(await chat.standing()).messages.length, await notices()]).toEqual([4, []]);
});

test("other front ends get a notice as data, and are not paused by a background approval", async () => {
  const { chat, gate, notices, idle } = serving();
  const post = async (id: string, content: string) =>
    (await chat.call("POST", "/ag-ui", { messages: [{ id, role: "user", content }] })).text();
  gate.resolve();
  await post("a", "research");
  await expect.poll(notices).toEqual(["ok"]);
  await post("b", "refund");
  await idle();
  expect(await post("c", "hi")).not.toContain("interrupt");
  const { messages } = await (await chat.call("GET", "/ai-sdk")).json();
  const words = messages.filter(({ role }: any) => role === "user").map(({ parts }: any) => parts[0].text);
  const parts = messages.flatMap((message: any) => message.parts);
  expect(words).toEqual(["research", "refund", "hi"]);
  expect(parts.filter(({ type }: any) => type === "data-notice")).toMatchObject([
    { data: { name: "research", text: "found" } },
  ]);
  expect(parts.flatMap(({ state }: any) => state ?? [])).toEqual(["output-available", "output-available"]);
});

describe("with a scheduler", () => {
  test("a new server finishes a dead one's work, and tells onChange, with no request", async () => {
    fakeDate();
    const scheduler = manualScheduler();
    const dead = serving({ scheduler, name: "support" });
    await eventsOf(dead.customer.send("research"));
    await vi.waitUntil(() => dead.ran.length > 0);
    const store = memoryStore();
    await store.append("c", 0, await dead.settings.store.read("c"));

    const changes: any[] = [];
    const next = serving({ scheduler, name: "support", store, onChange: (change: any) => changes.push(change) });
    await scheduler.advance(15_000);
    await expect.poll(async () => JSON.stringify(await store.read("c"))).toContain('"notice"');
    await expect.poll(() => changes.at(-1)).toMatchObject({ id: "c", running: false });
    expect([await next.notices(), next.ran]).toEqual([["abandoned"], []]);
    await dead.chat.call("DELETE", "");
  });

  test.each(["rewind", "deletion"])("onChange hears of a %s whose server died before telling it", async (change) => {
    fakeDate();
    const scheduler = manualScheduler();
    const dead = setUp({ scheduler });
    await eventsOf(dead.chat.send("pay"));
    await dead.idle();
    await scheduler.advance(15_000);
    expect(scheduler.asked).toEqual([]);
    const [{ id: messageId }] = (await dead.chat.standing()).messages;
    await (change === "rewind" ? dead.chat.call("POST", "/rewind", { messageId }) : dead.chat.call("DELETE", ""));

    const onChange = vi.fn().mockRejectedValueOnce(new Error("The index is down"));
    const { errors } = setUp({ scheduler, store: { ...dead.settings.store }, onChange });
    for (const _ of [1, 2, 3]) await scheduler.advance(15_000);
    expect([errors.length, onChange.mock.calls.length, scheduler.asked]).toEqual([1, 2, []]);
    expect(onChange.mock.lastCall![0]).toEqual({
      id: "c",
      running: false,
      pending: [],
      deleted: change === "deletion",
    });
  });

  test("the server's code schedules a run, and takes one back", async () => {
    fakeDate();
    const scheduler = manualScheduler();
    const { handle, ran } = setUp({ scheduler });
    const conversation = handle.conversation("c");
    await conversation.schedule({ input: "quick", at: new Date(Date.now() + DAY), caller: "cron" });
    expect(await conversation.unschedule(await conversation.schedule({ input: "quick", at: Date.now() + DAY }))).toBe(
      true,
    );
    await scheduler.advance(DAY / 2);
    expect(await conversation.messages()).toEqual([]);
    await scheduler.advance(DAY);
    await expect.poll(async () => (await conversation.messages()).length).toBe(4);
    expect(ran).toMatchObject([{ app: "cron" }]);
    await expect(setUp().handle.conversation("c").schedule({ input: "a", at: 0 })).rejects.toThrow('"scheduler"');
  });
});

test.each([
  ["at once", []],
  ["after a run hook", [{ run: (request: any, next: any) => next(request) }]],
])("an edit in a fork, stored %s, keeps the notice for as long as its call", async (_, middleware) => {
  const refund = tool({
    description: "Refunds",
    input: z.object({}),
    background: true,
    needsApproval: true,
    execute() {},
  });
  const model = obedientModel(["refund"]);
  const { chat, at, settings } = setUp({ agent: agent({ model, tools: { refund }, middleware }) });
  await eventsOf(chat.send("refund"));
  await eventsOf(chat.send("any news?"));
  await session(settings.agent, { store: settings.store, id: "c" }).fork("copy");
  const copy = at("copy");
  const { messages } = await copy.standing();
  const kinds = (all: readonly any[]) => all.map(({ role, notice }) => notice?.status ?? role);

  await eventsOf(copy.call("POST", "/runs", { input: "hello", replaces: messages[4].id }));
  const edited = ["user", "assistant", "tool", "assistant", "abandoned", "user"];
  expect(kinds(model.requests.at(-1).messages)).toEqual(edited);
  expect(kinds((await copy.standing()).messages)).toEqual([...edited, "assistant"]);

  await eventsOf(copy.call("POST", "/runs", { input: "hello", replaces: messages[0].id }));
  expect(outline((await copy.standing()).messages)).toEqual(["user: hello", "assistant: Heard hello"]);
});
