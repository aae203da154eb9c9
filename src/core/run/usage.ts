import { configError } from "../error.ts";
import type { Limit } from "../types/events.ts";
import type { Usage } from "../types/messages.ts";
import type { Model, Price } from "../types/model.ts";
import type { Run } from "./run.ts";

/** A count that is no number would spoil every sum, and so switch the budgets off. It counts as unreported. */
export function soundUsage(usage: Usage | undefined): Usage | undefined {
  const { input, output, cachedInput = 0, cacheWrite = 0, reasoning = 0, cost = 0 } = usage ?? {};
  return [input, output, cachedInput, cacheWrite, reasoning, cost].every(Number.isFinite) ? usage : undefined;
}

export function priced(usage: Usage | undefined, price: Price | undefined): Usage | undefined {
  if (!usage || !price || usage.cost !== undefined) return usage;
  const cached = Math.min(usage.cachedInput ?? 0, usage.input);
  const written = Math.min(usage.cacheWrite ?? 0, usage.input - cached);
  const input =
    (usage.input - cached - written) * price.input +
    cached * (price.cachedInput ?? price.input) +
    written * (price.cacheWrite ?? price.input);
  return { ...usage, cost: (input + usage.output * price.output) / 1e6 };
}

export function addUsage(total: Usage | undefined, more: Usage): Usage {
  const sum: { -readonly [Key in keyof Usage]: Usage[Key] } = { input: 0, output: 0, ...total };
  for (const key of ["input", "output", "cachedInput", "cacheWrite", "reasoning", "cost"] as const) {
    if (more[key] !== undefined) sum[key] = (sum[key] ?? 0) + more[key];
  }
  // A sum with an unknown term is unknown.
  if (more.cost === undefined || (total && total.cost === undefined)) delete sum.cost;
  return Object.freeze(sum);
}

/** The run and those that it works for, innermost first. */
export function lineage(run: Run): Run[] {
  return run.seams.parent ? [run, ...lineage(run.seams.parent.run)] : [run];
}

export function spend(run: Run, usage: Usage): void {
  for (const each of lineage(run)) each.usage = addUsage(each.usage, usage);
}

export function demandPrice(run: Run, model: Model): void {
  if (!model.price && lineage(run).some((each) => each.options.budget?.cost !== undefined)) {
    throw configError(`A cost budget needs a price for "${model.id}". Give the model price: { input, output }.`);
  }
}

/** The limit, if any, that forbids another model call. An unknown cost counts as over budget. */
export function limitReached(run: Run): Limit | undefined {
  for (const { usage = { input: 0, output: 0, cost: 0 }, options } of lineage(run)) {
    const { tokens = Infinity, cost } = options.budget ?? {};
    if (usage.input + usage.output >= tokens) return "tokens";
    if (cost !== undefined && (usage.cost ?? Infinity) >= cost) return "cost";
  }
  return run.steps >= run.options.maxSteps ? "steps" : undefined;
}
