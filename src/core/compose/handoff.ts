import { optionsOf } from "../agent.ts";
import type { Options } from "../run/options.ts";
import { linkOf, type Preparer, prepare, type Run } from "../run/run.ts";
import { tool } from "../tools/tool.ts";
import type { ToolContext } from "../types/context.ts";
import type { Message } from "../types/messages.ts";
import type { Schema, SomeTool, Tool } from "../types/tools.ts";
import { isFunction } from "../util/check.ts";
import { plainSchema } from "./plain-schema.ts";
import type { AgentRef } from "./subagent.ts";

export interface HandoffOptions<Input, App> extends Pick<Tool<Input, App>, "description" | "needsApproval"> {
  /** What the model must say as it hands over, such as a reason. Default: nothing. */
  readonly input?: Schema<Input>;
}

const target: unique symbol = Symbol.for("isolane.handoff");
type Handoff = SomeTool & { readonly [target]?: () => Options };

/** A tool that passes the conversation itself to another agent. The history alone says whose turn it is. */
export function handoff<App = unknown, Input = unknown, Output = unknown>(
  next: AgentRef<App, Output>,
  options: HandoffOptions<Input, App>,
): Tool<Input, App> {
  const resolve = (): Options => optionsOf(isFunction(next) ? next() : next, "The first argument of handoff()");
  if (!isFunction(next)) resolve();

  function execute(_: Input, ctx: ToolContext<App>): string {
    resolve();
    const { run, job } = linkOf(ctx);
    const taken = handedOver.get(run);
    if (taken && taken.reply === job?.messages.at(-1)) throw `the conversation has already gone to "${taken.name}"`;
    handedOver.set(run, { reply: job?.messages.at(-1), name: job?.call.name });
    return "The conversation is handed over. You are now the agent that took it; carry on from here.";
  }

  const definition = { input: plainSchema({}) as Schema<Input>, ...options, execute, idempotent: true };
  return tool({ ...definition, [target]: resolve, [prepare]: takeOver } as Tool<Input, App>);
}

/** The last handoff of each run, so that a second one in the same reply is told that it came too late. */
const handedOver = /* @__PURE__ */ new WeakMap<Run, { reply?: Message; name?: string }>();

/** Follows the handoffs in the history, from the run's own agent on. The first in each reply counts. */
function current(root: Options, messages: readonly Message[]): Options {
  let options = root;
  let moved = false;
  for (const message of messages) {
    if (message.role !== "tool") moved = false;
    else if (!moved && message.status === "ok") {
      const next = (options.tools[message.name] as Handoff | undefined)?.[target]?.();
      if (!next) continue;
      moved = true;
      // Back with the first agent, the run's overrides of it hold again.
      options =
        next.model === root.model && next.instructions === root.instructions && sameTools(next, root) ? root : next;
    }
  }
  return options;
}

function sameTools(agent: Options, root: Options): boolean {
  return Object.entries(agent.tools).every(([name, { execute }]) => root.tools[name]?.execute === execute);
}

/** The next agent brings its model, instructions, tools and settings. The run's limits and guards stay, beside its own. */
function takeOver(root: Options, _: Run, messages: readonly Message[]): Options {
  const next = current(root, messages);
  if (next === root) return root;
  // Middleware that adds tools belongs to its agent, as tools do.
  const guards = root.middleware.filter((each) => !(each as Preparer)[prepare]);
  return {
    ...root,
    model: next.model,
    instructions: next.instructions,
    tools: next.tools,
    settings: next.settings,
    toolTimeoutMs: next.toolTimeoutMs ?? root.toolTimeoutMs,
    headers: Object.freeze({ ...next.headers, ...root.headers }),
    middleware: [...new Set([...guards, ...next.middleware])],
    needsApproval: async (call, ctx) =>
      Boolean((await root.needsApproval?.(call, ctx)) || (await next.needsApproval?.(call, ctx))),
  };
}
