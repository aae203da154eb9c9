import {
  assertValid,
  checkOptions,
  pause,
  rules,
  scopeOf,
  stringFields,
  toJson,
  toolFailure,
} from "../../extension/index.ts";
import {
  type Agent,
  AgentError,
  type Context,
  type Message,
  type RunResult,
  type Schema,
  type Tool,
  type ToolContext,
  textOf,
  tool,
} from "../index.ts";
import { type AgentRef, anAgent, lazily } from "./agent-ref.ts";

export interface SubagentOptions<Input, App>
  extends Omit<Tool<Input, App>, "input" | "execute" | "idempotent" | "resumable" | "selectAgent"> {
  /** Default `{ task: string }`, where the bare task is the child's prompt. Any other input is sent as JSON. */
  readonly input?: Schema<Input>;
  /** The deepest level at which this tool starts a child, where a child of the top run is 1. Default 4. */
  readonly maxDepth?: number;
}

/** A tool that gives its input to another agent, in a conversation of that call's own, and returns the answer. */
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
    input: rules.any,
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
    const scope = scopeOf(ctx);
    if (depthOf(ctx) >= maxDepth) {
      return toolFailure(`[error: sub-agents may go only ${maxDepth} levels deep. Do this task yourself]`);
    }
    try {
      return report(await scope.runChild(childAgent(), promptFor(given)), ctx.signal);
    } catch (error) {
      if (!(error instanceof AgentError)) throw error;
      // A store that fails stops the parent and fails the child, which must stay open to be carried on.
      if (ctx.signal.aborted) return abandoned(error.result?.messages);
      // A mistake in the program is not for the parent's model to work around. `runTools` has no model, and never rejects.
      if (error.code === "config" && scope.runOptions.model) scope.fail(error);
      // A provider's own words are for the model. The server keeps a part that is marked `private` from pages.
      const reason = { type: "text", text: ` ${error.message}`, private: true } as const;
      return toolFailure([
        `[error: the sub-agent failed (${error.code})]`,
        reason,
        ...workSoFar(error.result?.messages),
      ]);
    }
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

function report(result: RunResult, signal: AbortSignal): unknown {
  if (result.status === "completed") {
    // A child that a tool ended may have said nothing itself.
    return result.output === undefined ? result.text || textOf(result.messages?.at(-1)) : result.output;
  }
  if (result.status === "paused") return pause();
  if (signal.aborted) return abandoned(result.messages);
  const reason = result.status === "limit" ? `it reached its ${result.limit} limit` : result.status;
  return toolFailure([`[error: the sub-agent did not finish: ${reason}]`, ...workSoFar(result.messages)]);
}

function abandoned(messages: readonly Message[] | undefined): unknown {
  const note = "[abandoned: the sub-agent was stopped, and its work may have taken effect]";
  return toolFailure([note, ...workSoFar(messages)], "abandoned");
}

/** With the calls, since a parent that tries again would repeat their effects. */
function workSoFar(messages: readonly Message[] = []): string[] {
  const lines = messages.flatMap((message) => {
    if (message.role !== "tool") return (message.role === "assistant" && textOf(message)) || [];
    // The child's history ends with this result, so nothing in it is still waiting.
    return `(called ${message.name}: ${message.status === "pending" ? "did not go ahead" : message.status})`;
  });
  return lines.length > 0 ? [`\nIts work so far:\n${lines.join("\n")}`] : [];
}
