import { configError, toAgentError } from "../error.ts";
import type { Middleware } from "../types/agent.ts";
import type { Limit } from "../types/events.ts";
import type { Usage } from "../types/messages.ts";
import type { Model, Price } from "../types/model.ts";
import { noop } from "../util/abort.ts";
import { isFunction } from "../util/check.ts";
import { failRun, type Run } from "./run.ts";

const COUNTS = ["input", "output", "cachedInput", "cacheWrite", "reasoning", "cost"] as const;

/** A count that is no number would spoil every sum, and so switch the budgets off. It counts as unreported. */
export function soundUsage(usage: Usage | undefined): Usage | undefined {
  const { input, output, cachedInput = 0, cacheWrite = 0, reasoning = 0, cost = 0 } = usage ?? {};
  return [input, output, cachedInput, cacheWrite, reasoning, cost].every(Number.isFinite) ? usage : undefined;
}

export function withCost(usage: Usage | undefined, price: Price | undefined): Usage | undefined {
  if (!usage || !price || usage.cost !== undefined) return usage;
  const cached = Math.min(usage.cachedInput ?? 0, usage.input);
  const written = Math.min(usage.cacheWrite ?? 0, usage.input - cached);
  const input =
    (usage.input - cached - written) * price.input +
    cached * (price.cachedInput ?? price.input) +
    written * (price.cacheWrite ?? price.input);
  return { ...usage, cost: (input + usage.output * price.output) / 1e6 };
}

/** The sum of two usages. Its cost is unknown if either one's is. */
export function addUsage(total: Usage | undefined, more: Usage): Usage {
  const sum: { -readonly [Key in keyof Usage]: Usage[Key] } = { input: 0, output: 0, ...total };
  for (const key of COUNTS) {
    if (more[key] !== undefined) sum[key] = (sum[key] ?? 0) + more[key];
  }
  if (more.cost === undefined || (total && total.cost === undefined)) delete sum.cost;
  return Object.freeze(sum);
}

/** The top run, and each child down to this one. */
function ancestry(run: Run): Run[] {
  const { parent } = run.setup;
  return parent ? [...ancestry(parent.run), run] : [run];
}

/** Counts one request towards the run and those above it. With no usage reported, their cost becomes unknown. */
export function spend(run: Run, model: string, usage: Usage | undefined): void {
  const told = new Set<Middleware>();
  for (const owner of ancestry(run)) {
    owner.usage = addUsage(owner.usage, usage ?? { input: 0, output: 0 });
    owner.journal?.recordUsage(owner.usage);
    for (const middleware of owner.agentOptions.middleware) {
      if (!usage || !isFunction(middleware.onUsage) || told.has(middleware)) continue;
      told.add(middleware);
      run.usageHooks.push(callUsageHook(owner, middleware, model, usage));
    }
  }
}

/** A failure is put off until the hooks are awaited, so that the reply which was paid for is kept. */
async function callUsageHook(owner: Run, middleware: Middleware, model: string, usage: Usage): Promise<() => void> {
  try {
    await middleware.onUsage?.({ model, usage: { ...usage } }, owner.ctx);
    return noop;
  } catch (error) {
    return () => failRun(owner, toAgentError(error, "hook", "A middleware's onUsage"));
  }
}

/** Waits for the `onUsage` hooks of this run's requests. One that threw fails the run whose middleware it is. */
export async function awaitUsageHooks({ usageHooks }: Run): Promise<void> {
  for (let hook = usageHooks[0]; hook; hook = usageHooks[0]) {
    const applyOutcome = await hook;
    if (usageHooks[0] === hook) usageHooks.shift();
    applyOutcome();
  }
}

/** A fallback's members are all checked now, and not on the day that the first one is down. */
export function assertPriced(run: Run, model: Model<never>): void {
  if (Array.isArray(model.members)) {
    for (const member of model.members) assertPriced(run, member);
  } else if (!model.price && ancestry(run).some(({ budget }) => budget?.cost !== undefined)) {
    throw configError(`A cost budget needs a price for "${model.id}". Give the model price: { input, output }.`);
  }
}

/** The limit, if any, that forbids another model call. An unknown cost counts as over budget. */
export function limitReached(run: Run): Limit | undefined {
  for (const { usage = { input: 0, output: 0, cost: 0 }, budget } of ancestry(run)) {
    const { tokens = Infinity, cost } = budget ?? {};
    if (usage.input + usage.output >= tokens) return "tokens";
    if (cost !== undefined && (usage.cost ?? Infinity) >= cost) return "cost";
  }
  return run.steps >= run.options.maxSteps ? "steps" : undefined;
}
