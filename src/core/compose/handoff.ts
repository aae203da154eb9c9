import { callsOf } from "../messages/read.ts";
import type { Options } from "../run/options.ts";
import { linkOf, type Preparer, prepare, type Run } from "../run/run.ts";
import { tool } from "../tools/tool.ts";
import type { ToolContext } from "../types/context.ts";
import type { Message } from "../types/messages.ts";
import type { Schema, Tool } from "../types/tools.ts";
import { type AgentRef, resolver } from "./agent-ref.ts";
import { plainSchema } from "./plain-schema.ts";

export interface HandoffOptions<Input, App> extends Pick<Tool<Input, App>, "description" | "needsApproval"> {
  /** What the model must say as it hands over, such as a reason. Default: nothing. */
  readonly input?: Schema<Input>;
}

const target: unique symbol = Symbol.for("isolane.handoff");

/** A tool that passes the conversation itself to another agent. The history alone says whose turn it is. */
export function handoff<App = unknown, Input = unknown, Output = unknown>(
  next: AgentRef<App, Output>,
  options: HandoffOptions<Input, App>,
): Tool<Input, App> {
  const resolve = resolver(next, "The first argument of handoff()");

  function execute(_: Input, ctx: ToolContext<App>): string {
    // An agent that cannot be had fails this call. Once the call is in the history, it would fail every later turn.
    resolve();
    const { run } = linkOf(ctx);
    const speaker = current(run.options, ctx.messages);
    const calls = ctx.messages.slice(-1).flatMap(callsOf);
    const first = calls.find(({ name }) => targetOf(speaker, name));
    if (first && first.id !== ctx.callId) throw `only a reply's first handoff counts, and that was "${first.name}"`;
    // The next agent has its own forced tool choice to meet.
    run.released = false;
    return "The conversation is handed over. You are now the agent that took it; carry on from here.";
  }

  const input = options?.input ?? plainSchema({});
  const definition = { ...options, input, execute, idempotent: true, [target]: resolve, [prepare]: takeOver };
  return tool(definition as Tool<Input, App>);
}

function targetOf({ tools }: Options, name: string): (() => Options) | undefined {
  return (tools[name] as { [target]?: () => Options } | undefined)?.[target];
}

/** Follows the handoffs in the history, from the run's own agent on. */
function current(root: Options, messages: readonly Message[]): Options {
  let next = root;
  let speaker = root;
  for (const message of messages) {
    if (message.role !== "tool") speaker = next;
    else if (message.status === "ok") next = targetOf(speaker, message.name)?.() ?? next;
  }
  return next;
}

/** The next agent brings its model, instructions, tools and settings. The run's limits and guards stay, beside its own. */
function takeOver(root: Options, _: Run, messages: readonly Message[]): Options {
  const next = current(root, messages);
  if (next === root) return root;
  // Middleware that adds tools belongs to its agent, as tools do.
  const guards = root.middleware.filter((each) => !(each as Preparer)[prepare]);
  const approvals = [...new Set([root.needsApproval, next.needsApproval])];
  return {
    ...root,
    model: next.model,
    instructions: next.instructions,
    tools: next.tools,
    settings: next.settings,
    toolTimeoutMs: next.toolTimeoutMs ?? root.toolTimeoutMs,
    headers: Object.freeze({ ...next.headers, ...root.headers }),
    middleware: [...new Set([...guards, ...next.middleware])],
    needsApproval: async (call, ctx) => (await Promise.all(approvals.map((asks) => asks?.(call, ctx)))).some(Boolean),
  };
}
