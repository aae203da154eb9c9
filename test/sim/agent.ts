import type { Process } from "./process.ts";
import { simulatedModel } from "./provider.ts";
import { simulatedTools } from "./tools.ts";
import { GRACE_MS, never, type Ticket, type World } from "./world.ts";

/** At each depth, the tools that a deploy may turn into sub-agents or back. */
const CHANGEABLE = [["pay", "helper"], ["pay", "deeper"], ["pay"]];

/** The user's code inside a run: middleware, a policy or a listener. It hangs only in a run that will be stopped. */
export function hook(world: World, process: Process, ticket: Ticket): Promise<void> | undefined {
  if (world.fault(process.name, "hook: throws")) throw new Error("a hook broke");
  if (ticket.willStop && world.fault(process.name, "hook: hangs")) return never();
  return world.fault(process.name, "hook: slow") ? process.sleep(world.random.int(1, 150)) : undefined;
}

/** The one agent of a process, which all its runs share: with tools, two levels of sub-agents, and a handoff. */
export function simulatedAgent(world: World, process: Process, hasBackground = false) {
  const { random } = world;
  const { subagents } = world;
  const { agent, handoff, fallback } = process.lib;
  const first = simulatedModel(world, process);

  const around = async (value: unknown, next: any, ctx: any) => {
    await hook(world, process, world.ticketOf(ctx));
    const result = await next(value);
    await hook(world, process, world.ticketOf(ctx));
    return result;
  };
  const policy = async (_: unknown, ctx: any) => Boolean(await hook(world, process, world.ticketOf(ctx)));

  async function prepareTurn(turn: unknown, ctx: any) {
    await hook(world, process, world.ticketOf(ctx));
    return turn;
  }
  const hooks = [{ run: around }, { model: around }, { tool: around }, { prepareTurn }];
  const hasSlowMeter = random.chance(0.2);
  const meter = {
    onUsage({ usage }: any, ctx: any) {
      world.ticketOf(ctx).metered += usage.input + usage.output;
      return hasSlowMeter && hook(world, process, world.ticketOf(ctx));
    },
    onEvent(_: unknown, ctx: any) {
      world.ticketOf(ctx).runId ??= ctx.runId;
    },
  };

  const common = {
    model: random.chance(0.3) ? fallback(first, simulatedModel(world, process, "spare")) : first,
    instructions: ({ app }: any) => `Serve ${app.conversation.marker}.`,
    concurrency: random.pick([1, 2, 4]),
    maxSteps: random.pick([2, 4, 6]),
    retries: random.int(0, 2),
    idleTimeoutMs: 300,
    abortGraceMs: GRACE_MS,
    needsApproval: random.chance(0.2) ? policy : undefined,
    middleware: [...hooks.filter(() => random.chance(0.2)), meter],
  };

  /** The tools of the agent at `path`. Most runs never reach a sub-agent, so those are made on demand. */
  function toolsAt(path: string, depth: number): object {
    const childAt = (name: string) => lazily(() => toolsAt(`${path}${name}/`, depth + 1));
    const childOf = (name: string) => (subagents.includes(name) && depth < 2 ? childAt(name) : undefined);
    const backgroundChild = hasBackground && depth === 0 ? childAt("laterHelper") : undefined;
    return simulatedTools(world, process, { path, changeable: CHANGEABLE[depth]!, childOf, backgroundChild });
  }

  function lazily(tools: () => object) {
    let made: unknown;
    return () => (made ??= agent({ ...common, tools: tools() }));
  }

  const colleague = lazily(() => ({
    ...toolsAt("transfer>", 0),
    back: handoff(() => top, { description: "hands back" }),
  }));
  const top = agent({
    ...common,
    tools: { ...toolsAt("", 0), transfer: handoff(colleague, { description: "hands over" }) },
  });
  return top;
}
