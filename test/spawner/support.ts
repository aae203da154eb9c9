import { agent, spawner, textOf } from "isolane";
import { memoryStore, session } from "isolane/session";
import { scriptedModel } from "isolane/testing";
import { does, idle } from "../background/support.ts";

export * from "../background/support.ts";

/** A user's message that has the model make these calls, each given as `[name, input, id?]`. */
export const asking = (...calls) => JSON.stringify(calls.map(([name, input, id]) => ({ name, input, id })));

export const spawning = (input, id?) => asking(["spawn_worker", input, id]);

/** A model with no state. It makes the calls that a message lists, and then repeats their results. */
export function obedient(id = "lead") {
  return scriptedModel(
    ({ messages }) => {
      const last = messages.at(-1) as any;
      const usage = { input: 10, output: 1 };
      if (last.role !== "tool" && textOf(last).startsWith("[{")) return { calls: JSON.parse(textOf(last)), usage };
      return { text: `${id} read: ${textOf(last)}`, usage };
    },
    { id },
  );
}

/** The host's lists. `ran` has the name of each tool that has run. */
export function lists() {
  const ran: string[] = [];
  const counted = (name: string, more = {}) =>
    does(async () => {
      ran.push(name);
      await idle();
      return `${name} done`;
    }, more);
  const tools = { search: counted("search"), mail: counted("mail"), pay: counted("pay", { needsApproval: true }) };
  return { ran, counted, tools, models: { fast: obedient("fast"), strong: obedient("strong") } };
}

export const leadWith = (options, more: any = {}) =>
  agent({ model: obedient(), abortGraceMs: 20, ...more, tools: { ...spawner(options), ...more.tools } });

export const chatWith = (lead, store = memoryStore()): any => session(lead, { store, id: "s", pollMs: 2 });

export function lastResult({ messages }) {
  const result = messages.findLast(({ role }) => role === "tool");
  return { status: result.status, text: textOf(result) };
}

export const offered = (request) => request.tools.map(({ name }) => name);
