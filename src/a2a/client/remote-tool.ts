import { type Tool, type ToolContext, tool, toolResult } from "../../core/index.ts";
import { checkOptions, rules, scopeOf, stringFields } from "../../extension/index.ts";
import { type RemoteOptions, remoteAt, remoteRules } from "./connection.ts";
import { failureResult, fromWire } from "./content.ts";
import { exchange, type Outcome } from "./exchange.ts";
import { pauseFor, sendAnswers } from "./questions.ts";

type Task = { task: string };

/** How to reach a remote agent, and how the tool that stands for it is offered. */
export interface RemoteToolOptions<App = unknown>
  extends RemoteOptions<App>,
    Pick<Tool<Task, App>, "description" | "needsApproval"> {}

/**
 * A tool that gives a task to a remote A2A agent, in a context of that call's own, and returns the answer. If the agent
 * needs input, the run pauses. `url` is where the agent is served, or its card's own URL.
 *
 * @example
 * const billing = remoteTool("https://billing.example.com", { description: "Looks up and refunds orders." });
 */
export function remoteTool<App = unknown>(url: string | URL, options: RemoteToolOptions<App>): Tool<Task, App> {
  const optionRules = { ...remoteRules, description: rules.string, needsApproval: rules.orFunction(rules.boolean) };
  checkOptions("the options of remoteTool()", options, optionRules, ["description"]);
  const remote = remoteAt(url, options);

  async function execute({ task }: Task, ctx: ToolContext<App>): Promise<unknown> {
    const { resumed } = scopeOf(ctx);
    if (resumed) return sendAnswers(remote, resumed, ctx, resultOf);
    return resultOf(await exchange(remote, { parts: [{ text: task }] }, ctx));
  }

  const { description, needsApproval, timeoutMs } = options;
  const input = stringFields({ task: "The whole task. The remote agent sees nothing else of this conversation." });
  // It is not idempotent, so a session never sends its message again after a crash.
  return tool({ description, needsApproval, timeoutMs, input, execute, resumable: true });
}

function resultOf(outcome: Outcome): unknown {
  if (outcome.type === "failed") return failureResult(outcome);
  if (outcome.type === "asked") return pauseFor(outcome);
  const content = fromWire(outcome.parts);
  return toolResult({ content: content.length > 0 ? content : "[the remote agent finished, and said nothing]" });
}
