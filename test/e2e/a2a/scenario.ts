import { tool } from "isolane";
import { a2aHandler, remoteAgent } from "isolane/a2a";
import { agentFrom } from "isolane/definitions";
import { stringFields } from "isolane/extension";
import { memoryStore } from "isolane/session";
import { scriptedModel } from "isolane/testing";

const model = scriptedModel(
  ({ messages, instructions }) => {
    const [first, second] = messages.at(-1).content as any[];
    if (messages.at(-1).role === "tool") return `${instructions} ${first.text}`;
    if (first.text === "hang") return { text: "Working", stall: true };
    return second ? second.url : { calls: [{ id: "c1", name: "refund" }] };
  },
  { keepRequests: false },
);

const refund = tool({ description: "", input: stringFields({}), needsApproval: true, execute: () => "refunded" });

// At module scope, as in an app.
export const serve = a2aHandler({
  agent: agentFrom("---\ntools: refund\n---\nFor {{ user | upcase }}:", {
    models: { model },
    tools: { refund },
    variables: ({ app }) => ({ user: app }),
  }),
  store: memoryStore(),
  authorize: (request) => ({ caller: request.headers.get("x-user") }),
  app: ({ caller }) => caller,
  card: { name: "Billing", description: "Refunds." },
  cors: { origin: "*" },
});

/** Asks the agent at `url`, or else this runtime's own server, and answers what it waits for. */
export async function play(url?: string) {
  const fetch = url ? undefined : (to: string, init: RequestInit) => serve(new Request(to, init));
  const remote = remoteAgent(url ?? "https://own.test", { fetch, headers: { "x-user": "<ann>" } });
  const { pending, messages } = await remote.run("go");
  const answers = pending.map(({ type, call }) =>
    type === "approval" ? { callId: call.id, approved: true } : { callId: call.id, result: "Oslo" },
  );
  return (await remote.resume(answers, { history: messages })).text;
}

Object.assign(globalThis, { play });
