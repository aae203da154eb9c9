import { agent, type Message, textOf } from "isolane";
import { memoryStore, session } from "isolane/session";
import { scriptedModel } from "isolane/testing";
import { idle } from "../session/support.ts";

export * from "../session/support.ts";

/** Calls each tool that a user's message names, as in "call a b", and otherwise says what it has read last. */
export function caller(options = {}) {
  return scriptedModel(({ messages }) => {
    const last = messages.at(-1) as any;
    if (last.role === "tool") return "started";
    if (last.notice) return `noted ${last.notice.name}`;
    const [verb, ...names] = textOf(last).split(" ");
    if (verb !== "call") return `re ${textOf(last)}`;
    return { calls: names.map((name) => ({ name, input: { task: "go" } })) };
  }, options);
}

export function rig(tools, agentOptions = {}, sessionOptions = {}) {
  const model = caller();
  const assistant = agent({ model, tools, abortGraceMs: 20, ...agentOptions });
  const store = memoryStore();
  return { model, assistant, store, chat: session(assistant, { store, id: "s", pollMs: 2, ...sessionOptions }) };
}

export const noticesIn = (messages: readonly Message[]) => messages.filter((message: any) => message.notice) as any[];

export const outcomes = async (chat) =>
  noticesIn(await chat.messages()).map(({ notice }) => `${notice.name}:${notice.status}`);

export const states = async (chat) => (await chat.background()).map(({ state }) => state);

export const approve = ({ call }) => ({ callId: call.id, approved: true });

export async function until(test: () => unknown) {
  for (let turns = 0; !(await test()); turns++) {
    if (turns > 100_000) throw new Error("It never came about.");
    await idle();
  }
}
