import type { Process } from "./process.ts";
import { simulatedModel } from "./provider.ts";
import { simulatedTools } from "./tools.ts";
import { GRACE_MS, never, type Ticket, type World } from "./world.ts";

/** The user's code inside a run: middleware, a policy or a listener. It hangs only in a run that will be stopped. */
export function hook(world: World, process: Process, ticket: Ticket): Promise<void> | undefined {
  if (world.fault(process.name, "hook: throws")) throw new Error("a hook broke");
  if (ticket.willStop && world.fault(process.name, "hook: hangs")) return never();
  return world.fault(process.name, "hook: slow") ? process.sleep(world.random.int(1, 150)) : undefined;
}

/** The one agent of a process, which all its runs share: with tools, two levels of sub-agents, and a handoff. */
export function simulatedAgent(world: World, process: Process) {
  const { random } = world;
  const { agent, subagent, handoff, fallback } = process.lib;
  const first = simulatedModel(world, process);

  const around = async (value: unknown, next: any, { app }: any) => {
    await hook(world, process, app);
    const result = await next(value);
    await hook(world, process, app);
    return result;
  };
  const policy = async (_: unknown, { app }: any) => Boolean(await hook(world, process, app));

  const common = {
    model: random.chance(0.3) ? fallback(first, simulatedModel(world, process, "spare")) : first,
    instructions: ({ app }: any) => `Serve ${app.conversation.marker}.`,
    concurrency: random.pick([1, 2, 4]),
    maxSteps: random.pick([2, 4, 6]),
    retries: random.int(0, 2),
    idleTimeoutMs: 300,
    abortGraceMs: GRACE_MS,
    needsApproval: random.chance(0.2) ? policy : undefined,
    middleware: ["run", "model", "tool"].filter(() => random.chance(0.2)).map((kind) => ({ [kind]: around })),
  };

  /** Most runs never reach these agents, so they are made on demand. */
  function lazily(tools: () => object) {
    let made: unknown;
    return () => (made ??= agent({ ...common, tools: tools() }));
  }

  function delegate(to: unknown) {
    const tool = subagent(to, { description: "helps", timeoutMs: random.pick([150, 2000]) });
    // A tool that timed out is no longer awaited, so such a child may use its grace after its parent has settled.
    const linger = ({ reason }: AbortSignal) =>
      reason?.name === "TimeoutError" && process.track(process.sleep(GRACE_MS));
    const execute = (input: unknown, ctx: any) => {
      ctx.signal.addEventListener("abort", () => linger(ctx.signal));
      return tool.execute(input, ctx);
    };
    return { ...tool, execute };
  }

  const grandchild = lazily(() => simulatedTools(world, process, "helper/deeper/"));
  const child = lazily(() => ({ ...simulatedTools(world, process, "helper/"), deeper: delegate(grandchild) }));
  const tools = { ...simulatedTools(world, process, ""), helper: delegate(child) };
  const colleague = lazily(() => ({ ...tools, back: handoff(() => top, { description: "hands back" }) }));
  const top = agent({ ...common, tools: { ...tools, transfer: handoff(colleague, { description: "hands over" }) } });
  return top;
}
