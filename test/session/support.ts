import { agent, type Message, type Store, textOf, tool } from "isolane";
import { anthropic } from "isolane/anthropic";
import { gemini } from "isolane/gemini";
import { openaiChat, openaiResponses } from "isolane/openai";
import { memoryStore } from "isolane/session";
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
