import { agent, type Message, type Store, subagent, textOf, tool } from "isolane";
import { anthropic } from "isolane/anthropic";
import { gemini } from "isolane/gemini";
import { openaiChat, openaiResponses } from "isolane/openai";
import { memoryStore, session } from "isolane/session";
import { fakeProvider, scriptedModel } from "isolane/testing";
import { expect } from "vitest";
import * as z from "zod";

export const never = () => new Promise<never>(() => {});

export function gate() {
  let open!: () => void;
  return { opened: new Promise<void>((resolve) => (open = resolve)), open };
}

/** Lets all that waits only on promises run out. */
export const idle = () => new Promise((resolve) => setImmediate(resolve));

export const failure = (promise: Promise<unknown>): Promise<any> =>
  promise.then(
    () => expect.unreachable("It should have been refused."),
    (error) => error,
  );

const input = z.looseObject({});
export const does = (execute?: (input: any, ctx: any) => unknown, more = {}) =>
  tool({ description: "Does a thing", input, execute, ...more });

export const calling = (...names: string[]) => ({ calls: names.map((name) => ({ id: name, name })) });

/** One short line for each message. */
export const lines = (messages: readonly Message[]) =>
  messages.map((message) => {
    if (message.role === "tool") return `${message.name}:${message.status}`;
    return `${message.role}:${textOf(message) || message.content.map((part: any) => part.name).join("+")}`;
  });

/** Another process's way to the same logs, with no lock and no watch unless `more` gives them. */
export const elsewhere = (store: Store, more: Partial<Store> = {}): Store => ({
  read: store.read,
  append: store.append,
  delete: store.delete,
  ...more,
});

/** Answers "re X" to the user's last message. */
export const echo = (options = {}) =>
  scriptedModel(({ messages }) => `re ${textOf(messages.findLast(({ role }) => role === "user"))}`, options);

/** An agent that asks for one payment when told "pay". */
export function payer(more = {}) {
  const paid: unknown[] = [];
  const model = scriptedModel(({ messages }) => {
    const last = messages.at(-1)!;
    if (last.role === "tool" || textOf(last) !== "pay") return `re ${textOf(last)}`;
    const earlier = messages.filter(({ role }) => role === "tool").length;
    return { calls: [{ id: `pay${earlier || ""}`, name: "pay", input: { sum: 5 } }] };
  });
  const pay = does((input) => paid.push(input) && "paid", { needsApproval: true });
  return { paid, model, store: memoryStore(), assistant: agent({ model, tools: { pay }, ...more }) };
}

export const yes = [{ callId: "pay", approved: true }];

export const adapters = { openaiChat, openaiResponses, anthropic, gemini };

/** Each call has its one result in place, and every strict provider takes the history, after a trip through JSON. */
export async function expectValid(messages: readonly Message[]) {
  const calls = (message: Message) => message.content.filter((part) => part.type === "tool-call");
  const order = messages.flatMap((each) => (each.role === "tool" ? [] : [each.id, ...calls(each).map(({ id }) => id)]));
  expect(messages.map((each) => (each.role === "tool" ? each.callId : each.id))).toEqual(order);
  expect(new Set(messages.map(({ id }) => id)).size).toBe(messages.length);
  for (const adapter of Object.values(adapters)) {
    const { fetch, refusals } = fakeProvider(["fine"]);
    const history = JSON.parse(JSON.stringify(messages));
    await agent({ model: adapter("some-model", { apiKey: "key", fetch }) }).run("next", { history });
    expect(refusals).toEqual([]);
  }
}

/** A model with no state: its nth reply calls the tools of the nth turn, and then it says "done". Each costs 11 tokens. */
export function planned(...turns: string[][]) {
  return scriptedModel(({ messages }) => {
    const names = turns[messages.filter(({ content }) => content.some(({ type }) => type === "tool-call")).length];
    const calls = names?.map((name) => ({ id: name, name, input: { task: name } }));
    return { ...(calls ? { calls } : { text: "done" }), usage: { input: 10, output: 1 } };
  });
}

/** An agent that calls these tools in one turn. */
export const using = (tools: Record<string, any>, more = {}) =>
  agent({ model: planned(Object.keys(tools)), tools, ...more });

export const delegate = (child: any, more = {}) => subagent(child, { description: "Helps", ...more });

export const approving = (pending: readonly any[], more = {}) =>
  pending.map(({ call }) => ({ callId: call.id, approved: true, ...more }));

/** At its first `crash()`, `copy` gets the log "s" of `store`: what a process would find if this one died there. */
export function crashSite() {
  const [store, copy] = [memoryStore(), memoryStore()];
  async function crash() {
    await idle();
    await copy.append("s", 0, await store.read("s"));
  }
  return { store, copy, crash };
}

export const on = (assistant: any, store: Store, more = {}): any => session(assistant, { store, id: "s", ...more });

/** Told "work", it calls a tool that gives what `execute` does; told "ramble", it never finishes its reply. */
export function worker(execute: (signal: AbortSignal) => unknown = never, more = {}) {
  const entered = gate();
  const signals: AbortSignal[] = [];
  const model = scriptedModel(({ messages }) => {
    const said = textOf(messages.at(-1));
    if (said === "ramble") return { text: "half", stall: true };
    if (said === "gush") return "x".repeat(5000);
    return said === "work" ? calling("t") : "fine";
  });
  const t = does((_, { signal }) => {
    signals.push(signal);
    entered.open();
    return execute(signal);
  });
  return { assistant: agent({ model, tools: { t }, abortGraceMs: 20, ...more }), entered: entered.opened, signals };
}

/** Resolves once the run has streamed some text. */
export async function rambling(chat: any) {
  const spoke = gate();
  const running = chat.run("ramble", { onEvent: ({ type }) => type === "text" && spoke.open() });
  await spoke.opened;
  return { running };
}
