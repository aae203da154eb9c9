import { agent, type ToolContext, textOf, tool } from "isolane";
import { agUi } from "isolane/ag-ui";
import { aiSdk } from "isolane/ai-sdk";
import { scriptedModel } from "isolane/testing";
import * as z from "zod";

export type Env = { DESK: string };
type App = { desk: string; caller: unknown; id: string };

/** Reports to the test's desk, which holds the call until the test lets it go. */
async function visit(_: unknown, { app, signal }: ToolContext<App>) {
  return (await fetch(`${app.desk}/${app.id}?caller=${app.caller}`, { signal })).text();
}

const input = z.object({});
const tools = {
  work: tool({ description: "Work", input, execute: visit }),
  redo: tool({ description: "Safe to repeat", input, idempotent: true, execute: visit }),
  pay: tool({ description: "Pay", input, needsApproval: true, execute: visit }),
  research: tool({ description: "Safe to repeat", input, background: true, idempotent: true, execute: visit }),
  refund: tool({
    description: "Refund",
    input,
    background: true,
    needsApproval: true,
    approvalTimeoutMs: 9000,
    execute: visit,
  }),
};

const model = scriptedModel(
  ({ messages }) => {
    const last = messages.at(-1)!;
    return last.role === "user" && textOf(last) in tools
      ? { calls: [{ name: textOf(last) }] }
      : `Heard ${textOf(last)}`;
  },
  { keepRequests: false, delayMs: 1 },
);

export const runner = {
  agent: agent({ model, tools }),
  app: ({ env, caller, id }: { env: Env; caller: unknown; id: string }) => ({ desk: env.DESK, caller, id }),
};

export const front = {
  basePath: "/api",
  protocols: [aiSdk(), agUi()],
  maxBodyBytes: 100_000,
  authorize: (request: Request) => request.headers.has("x-user") && { caller: request.headers.get("x-user") },
};
