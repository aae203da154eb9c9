import { pause, scopeOf, toolFailure } from "../../extension/index.ts";
import { type Agent, AgentError, type Message, type RunResult, type ToolContext, textOf } from "../index.ts";

/** Runs a child inside a call, and gives what the tool returns: the child's answer, a pause, or a failed result. */
export async function delegate(ctx: ToolContext, child: () => Agent, prompt: string, name?: string): Promise<unknown> {
  const scope = scopeOf(ctx);
  try {
    return report(await scope.runChild(child(), prompt, name === undefined ? {} : { name }), ctx.signal);
  } catch (error) {
    if (!(error instanceof AgentError)) throw error;
    // A store that fails stops the parent and fails the child, which must stay open to be carried on.
    if (ctx.signal.aborted) return abandoned(error.result?.messages);
    // A mistake in the program is not for the parent's model to work around. `runTools` has no model, and never rejects.
    if (error.code === "config" && scope.runOptions.model) scope.fail(error);
    // A provider's own words are for the model. The server keeps a part that is marked `private` from pages.
    const reason = { type: "text", text: ` ${error.message}`, private: true } as const;
    return toolFailure([`[error: the sub-agent failed (${error.code})]`, reason, ...workSoFar(error.result?.messages)]);
  }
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
export function workSoFar(messages: readonly Message[] = [], ifPending = "did not go ahead"): string[] {
  const lines = messages.flatMap((message) => {
    if (message.role !== "tool") return (message.role === "assistant" && textOf(message)) || [];
    // The child's history ends with this result, so nothing in it is still waiting.
    return `(called ${message.name}: ${message.status === "pending" ? ifPending : message.status})`;
  });
  return lines.length > 0 ? [`\nIts work so far:\n${lines.join("\n")}`] : [];
}
