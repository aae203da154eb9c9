import { assertValid, checkOptions, rules, scopeOf, stringFields, toJson, toolFailure } from "../../extension/index.ts";
import { type Agent, type Context, type Schema, type Tool, type ToolContext, tool } from "../index.ts";
import { type AgentRef, anAgent, lazily } from "./agent-ref.ts";
import { delegate } from "./delegate.ts";

export interface SubagentOptions<Input, App>
  extends Omit<Tool<Input, App>, "input" | "execute" | "idempotent" | "resumable" | "selectAgent"> {
  /** Default `{ task: string }`, where the bare task is the child's prompt. Any other input is sent as JSON. */
  readonly input?: Schema<Input>;
  /** The deepest level at which this tool starts a child, where a child of the top run is 1. Default 4. */
  readonly maxDepth?: number;
}

/**
 * A tool that gives its input to another agent, in a conversation of that call's own, and returns the answer.
 *
 * @example
 * const lead = agent({ model, tools: { research: subagent(researcher, { description: "Researches one question" }) } });
 */
export function subagent<App = unknown, Input = { task: string }, Output = unknown>(
  child: AgentRef<App, Output>,
  options: SubagentOptions<Input, App>,
): Tool<NoInfer<Input>, App> {
  const childAgent = lazily(child, (value) => {
    assertValid("The first argument of subagent()", value, anAgent);
    return value as Agent;
  });
  checkOptions("the options of subagent()", options ?? {}, {
    description: rules.string,
    input: rules.anything,
    needsApproval: rules.orFunction(rules.boolean),
    timeoutMs: rules.positive,
    background: rules.orFunction(rules.boolean),
    approvalTimeoutMs: rules.positive,
    exclusive: rules.boolean,
    endsRun: rules.boolean,
    maxDepth: rules.integer(1),
  });
  const { input, maxDepth = 4, ...rest } = options ?? {};

  function promptFor(given: Input): string {
    if (!input) return (given as { task: string }).task;
    return typeof given === "string" ? given : JSON.stringify(toJson(given));
  }

  async function execute(given: Input, ctx: ToolContext<App>): Promise<unknown> {
    if (depthOf(ctx) >= maxDepth) {
      return toolFailure(`[error: sub-agents may go only ${maxDepth} levels deep. Do this task yourself]`);
    }
    return delegate(ctx, childAgent, promptFor(given));
  }

  const task = "The whole task. The sub-agent sees nothing else of this conversation.";
  const schema = input ?? (stringFields({ task }) as Schema<Input>);
  // Calling it again repeats nothing, since the child goes on from where it had got to.
  return tool({ ...rest, input: schema, execute, resumable: true, idempotent: true });
}

/** 0 in the top run. */
function depthOf(ctx: Context): number {
  const { parent } = scopeOf(ctx);
  return parent ? depthOf(parent) + 1 : 0;
}
