import { optionsOf, type RunScope, scopeOf, stringFields } from "../../extension/index.ts";
import {
  type Agent,
  agent,
  type Context,
  type Message,
  type Schema,
  type Tool,
  type ToolContext,
  tool,
} from "../index.ts";
import { type AgentRef, lazily } from "./agent-ref.ts";

export interface HandoffOptions<Input, App> extends Pick<Tool<Input, App>, "description" | "needsApproval"> {
  /** What the model must say as it hands over, such as a reason. Default: nothing. */
  readonly input?: Schema<Input>;
}

type Options = RunScope["runOptions"];

/** An agent that has the conversation. */
interface Speaker {
  readonly options: Options;
  /** The handoffs that first led to it, such as "toBilling>toRefunds". Empty for the run's first agent. */
  readonly name: string;
}

/** A brand on a handoff tool, which holds the agent that it leads to. */
const handoffBrand: unique symbol = Symbol.for("isolane.handoff");

/**
 * A tool that passes the conversation itself to another agent. The history alone says whose turn it is.
 *
 * @example
 * const triage = agent({ model, tools: { toBilling: handoff(billing, { description: "For bills and refunds" }) } });
 */
export function handoff<App = unknown, Input = unknown, Output = unknown>(
  next: AgentRef<App, Output>,
  options: HandoffOptions<Input, App>,
): Tool<Input, App> {
  const target = lazily(next, (value) => optionsOf(value, "The first argument of handoff()"));

  function execute(_: Input, ctx: ToolContext<App>): string {
    // An agent that cannot be had fails this call. Once the call is in the history, it would fail every later turn.
    target();
    const speaker = speakerAfter(ctx.messages, scopeOf(ctx));
    const calls = ctx.messages.at(-1)?.content.filter((part) => part.type === "tool-call") ?? [];
    const first = calls.find(({ name }) => targetOf(speaker, name));
    if (calls.length > 0 && !first) throw new Error("a handoff works only among an agent's own tools");
    if (first && first.id !== ctx.callId) {
      throw new Error(`only a reply's first handoff counts, and that was "${first.name}"`);
    }
    return "The conversation is handed over. You are now the agent that took it; carry on from here.";
  }

  const input = options?.input ?? stringFields({});
  const definition = { ...options, input, execute, selectAgent, idempotent: true, [handoffBrand]: target };
  return tool(definition as Tool<Input, App>);
}

function targetOf({ options }: Speaker, toolName: string): (() => Options) | undefined {
  return (options.tools[toolName] as { [handoffBrand]?: () => Options } | undefined)?.[handoffBrand];
}

/** Follows the handoffs in the history, from the run's first agent on. */
function speakerAfter(messages: readonly Message[], { runOptions, baseOptions }: RunScope): Speaker {
  // The first agent keeps its name when it is handed back to, whatever this run has overridden. Answers go by that name.
  const met: Speaker[] = [runOptions, baseOptions].map((options) => ({ options, name: "" }));
  let next = met[0] as Speaker;
  let speaker = next;
  for (const message of messages) {
    if (message.role !== "tool") speaker = next;
    const options = message.role === "tool" && message.status === "ok" && targetOf(speaker, message.name)?.();
    if (!options) continue;
    const path = speaker.name ? `${speaker.name}>${message.name}` : message.name;
    next = { options, name: met.find((each) => isSameAgent(each.options, options))?.name ?? path };
    if (next.name === path) met.push(next);
  }
  return next;
}

/** An agent with another budget or more middleware, as a server makes, is still the same agent. */
function isSameAgent(a: Options, b: Options): boolean {
  return (["tools", "model", "instructions", "needsApproval"] as const).every((key) => a[key] === b[key]);
}

function selectAgent(messages: readonly Message[], ctx: Context): { agent: Agent; name: string } | undefined {
  const scope = scopeOf(ctx);
  const { options, name } = speakerAfter(messages, scope);
  if (options === scope.runOptions) return undefined;
  return { name, agent: scope.state(options, () => takeOver(scope.runOptions, options)) };
}

/** The next agent brings its model, instructions, tools and settings. The run's limits and guards stay, beside its own. */
function takeOver(root: Options, next: Options): Agent<unknown, unknown> {
  const guards = root.middleware.filter(({ reach }) => reach !== "agent");
  const approvals = [...new Set([root.needsApproval, next.needsApproval])];
  return agent({
    ...root,
    model: next.model,
    instructions: next.instructions,
    tools: next.tools,
    settings: next.settings,
    toolTimeoutMs: next.toolTimeoutMs ?? root.toolTimeoutMs,
    headers: { ...next.headers, ...root.headers },
    middleware: [...new Set([...guards, ...next.middleware])],
    needsApproval: async (call, ctx) => (await Promise.all(approvals.map((asks) => asks?.(call, ctx)))).some(Boolean),
  });
}
