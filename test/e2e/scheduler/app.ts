import { agent, subagent, type ToolContext, textOf, tool } from "isolane";
import type { Change, ServerConversation } from "isolane/server";
import { scriptedModel } from "isolane/testing";
import * as z from "zod";

type App = { ledger: string; id: string };

/** What a server tells the test's ledger. */
export type Report =
  | { type: "tool"; id: string; item: string }
  | { type: "reply"; id: string; notices: number }
  | { type: "change"; id: string; running: boolean; waiting: number; deleted: boolean };

async function report(ledger: string, body: Report) {
  await (await fetch(ledger, { method: "POST", body: JSON.stringify(body) })).text();
}

/** Not idempotent, so a second start of any item is a fault. */
async function work({ item }: { item: string }, { app: { ledger, id } }: ToolContext<App>) {
  await report(ledger, { type: "tool", id, item });
  await new Promise((resolve) => setTimeout(resolve, 100 + Math.random() * 600));
  return `${item} is done`;
}

const input = z.object({ item: z.string() });
const options = { keepRequests: false, delayMs: 20 };

const researcher = agent({
  tools: { dig: tool({ description: "Dig", input, execute: work }) },
  model: scriptedModel(({ messages }) => {
    const dug = messages.filter(({ role }) => role === "tool").length;
    return dug < 3 ? { calls: [{ name: "dig", input: { item: `dig-${dug}` } }] } : "Found it";
  }, options),
});

const tools = {
  charge: tool({ description: "Charge", input, background: true, execute: work }),
  refund: tool({ description: "Refund", input, background: true, needsApproval: true, execute: work }),
  research: subagent(researcher, { description: "Research", background: true }),
};

const CALLS: Record<string, { name: string; input: Record<string, string> }[]> = {
  work: [
    { name: "charge", input: { item: "first" } },
    { name: "charge", input: { item: "second" } },
    { name: "research", input: { task: "Dig three times" } },
  ],
  refund: [{ name: "refund", input: { item: "refund" } }],
};

const model = ({ app: { ledger, id } }: { app: App }) =>
  scriptedModel(async ({ messages }) => {
    const calls = messages.length === 1 && CALLS[textOf(messages[0])];
    if (calls) return { calls };
    await report(ledger, { type: "reply", id, notices: messages.filter((message) => "notice" in message).length });
    return "Noted";
  }, options);

/** `ledgerOf` gives the ledger's URL, which a Worker has only in its `env`. */
export const runnerWith = (ledgerOf: (env: any) => string) => ({
  agent: agent({ model, tools }),
  app: ({ env, id }: { env: unknown; id: string }) => ({ ledger: ledgerOf(env), id }),
  // A test kills one run more often than the default allows.
  maxRecoveries: 10,
  onChange: ({ id, running, pending, deleted }: Change, { env }: { env: unknown }) =>
    report(ledgerOf(env), { type: "change", id, running, waiting: pending.length, deleted }),
});

/** `POST /:id/:method` calls that method of the conversation, with the body as its arguments. */
export async function callMethod(request: Request, conversationOf: (id: string) => ServerConversation) {
  const [, id = "", method = ""] = new URL(request.url).pathname.split("/");
  const args = (await request.json()) as unknown[];
  return Response.json((await (conversationOf(id) as any)[method](...args)) ?? null);
}
