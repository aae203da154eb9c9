import { AgentError } from "../error.ts";
import { textOf } from "../messages/read.ts";
import { linkOf, type Seams } from "../run/run.ts";
import { start } from "../run/start.ts";
import { lineage } from "../run/usage.ts";
import type { Job } from "../tools/call.ts";
import type { Returned } from "../tools/returned.ts";
import { resultBrand, tool, toolRules } from "../tools/tool.ts";
import type { ToolContext } from "../types/context.ts";
import type { Event, Progress, RunResult } from "../types/events.ts";
import type { Json, Message, Pending } from "../types/messages.ts";
import type { Schema, Tool } from "../types/tools.ts";
import { aCount, checkOptions, isString } from "../util/check.ts";
import { toJson } from "../util/json.ts";
import { type AgentRef, resolver } from "./agent-ref.ts";
import { inherit } from "./inherit.ts";
import { plainSchema } from "./plain-schema.ts";

export interface SubagentOptions<Input, App> extends Omit<Tool<Input, App>, "input" | "execute" | "idempotent"> {
  /** Default `{ task: string }`, where the bare task is the child's prompt. Any other input is sent as JSON. */
  readonly input?: Schema<Input>;
  /** The deepest level at which this tool starts a child, where a child of the top run is 1. Default 4. */
  readonly maxDepth?: number;
}

/** A tool that gives its input to another agent, in a conversation of that call's own, and returns the answer. */
export function subagent<App = unknown, Input = { task: string }, Output = unknown>(
  child: AgentRef<App, Output>,
  options: SubagentOptions<Input, App>,
): Tool<Input, App> {
  const resolve = resolver(child, "The first argument of subagent()");
  const { execute: _, idempotent: __, ...rules } = toolRules;
  checkOptions("the options of subagent()", options ?? {}, { ...rules, maxDepth: aCount(1) });
  const { input, maxDepth = 4, ...rest } = options ?? {};

  async function execute(given: Input, ctx: ToolContext<App>): Promise<unknown> {
    const { run: parent, job } = linkOf(ctx) as Required<ReturnType<typeof linkOf>>;
    if (lineage(parent).length > maxDepth) {
      return ended("error", `[error: sub-agents may go only ${maxDepth} levels deep. Do this task yourself]`);
    }
    const { starting, allowed } = parent.seams;
    const seams: Seams = {
      session: ctx.session,
      parent: { run: parent, callId: ctx.callId },
      observe: (event) => ctx.emit(withoutState(event)),
      allowed: (name) => allowed?.(`${job.call.name}/${name}`) ?? false,
      // A write is how a session's run learns that it was taken over, and then its children must start no tool either.
      starting: starting && (() => starting(job.id)),
    };
    const history = job.pause?.saved as Message[] | undefined;
    const answers = job.answers?.map((answer) => ({ ...answer, callId: answer.callId.slice(ctx.callId.length + 1) }));
    const prompt = input ? (isString(given) ? given : JSON.stringify(toJson(given))) : (given as { task: string }).task;
    try {
      const base = inherit(resolve(), parent.options);
      // Shorter than the parent's, so that the child has settled, and cleared its timers, when the parent gives up.
      const abortGraceMs = Math.min(base.abortGraceMs, parent.options.abortGraceMs * 0.8);
      const overrides = { history, signal: ctx.signal, app: ctx.app, abortGraceMs };
      return report(await start(base, history ? { answers } : prompt, overrides, seams).result, job, ctx.signal);
    } catch (error) {
      if (!(error instanceof AgentError)) throw error;
      // A mistake in the program is not for the parent's model to work around. `runTools` has no model, and never rejects.
      if (error.code === "config" && parent.options.model) parent.stop(error);
      // A provider's own words are for the model. The server keeps a part that is marked `private` from pages.
      const reason = { type: "text", text: ` ${error.message}`, private: true } as const;
      return ended("error", [`[error: the sub-agent failed (${error.code})]`, reason, ...workSoFar(error.result)]);
    }
  }

  const task = { type: "string", description: "The whole task. The sub-agent sees nothing else of this conversation." };
  return tool({ ...rest, input: input ?? (plainSchema({ task }) as Schema<Input>), execute });
}

function report(result: RunResult, job: Job, signal: AbortSignal): unknown {
  if (result.status === "completed") {
    // A child that a tool ended may have said nothing itself.
    return result.output === undefined ? result.text || textOf(result.messages.at(-1)) : result.output;
  }
  if (result.status === "paused") {
    const pending = result.pending.map(
      ({ type, call, via = [] }): Pending => ({
        type,
        call: { ...call, id: `${job.call.id}/${call.id}` },
        via: [job.call.name, ...via],
      }),
    );
    const note = "[pending: the sub-agent is waiting for an answer]";
    return { ...ended("pending", note), state: { pending, saved: result.messages as unknown as Json } };
  }
  if (signal.aborted) {
    const note = "[abandoned: the sub-agent was stopped, and its work may have taken effect]";
    return ended("abandoned", [note, ...workSoFar(result)]);
  }
  const reason = result.status === "limit" ? `it reached its ${result.limit} limit` : result.status;
  return ended("error", [`[error: the sub-agent did not finish: ${reason}]`, ...workSoFar(result)]);
}

function ended(status: Returned["status"], content: Returned["content"]): Returned {
  return { [resultBrand]: true, status, content };
}

/** With the calls, since a parent that tries again would repeat their effects. */
function workSoFar(progress: Progress | undefined): string[] {
  const lines = (progress?.messages ?? []).flatMap((message) => {
    // The child's history ends with this result, so nothing in it is still waiting.
    if (message.role === "tool")
      return `(called ${message.name}: ${message.status.replace("pending", "did not go ahead")})`;
    return (message.role === "assistant" && textOf(message)) || [];
  });
  return lines.length > 0 ? [`\nIts work so far:\n${lines.join("\n")}`] : [];
}

/** Progress goes to pages, and a message's `state` is not for them. */
function withoutState(event: Event): Event {
  return event.type === "message" ? { ...event, message: { ...event.message, state: undefined } as Message } : event;
}
