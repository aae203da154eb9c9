import { toAgentError } from "../error.ts";
import type { Budget } from "../types/agent.ts";
import type { Context, Dynamic } from "../types/context.ts";
import { after, unlessAborted } from "../util/abort.ts";
import { checkedBudget } from "./options.ts";
import { failRun, type Run, stopRun } from "./run.ts";

/** Sets the run's budget and starts its clock. It gives a promise only if the budget is a function. */
export function applyBudget(run: Run): Promise<void> | undefined {
  const budget = run.options.budget as Dynamic<Budget | undefined>;
  if (typeof budget === "function") return askForBudget(run, budget);
  setBudget(run, budget);
  return undefined;
}

/** A function that throws, as for a quota that is spent, fails the run before any request. */
async function askForBudget(run: Run, budget: (ctx: Context) => unknown): Promise<void> {
  try {
    const given = await unlessAborted(run.signal, () => budget(run.ctx));
    if (given !== undefined && !run.signal.aborted) setBudget(run, checkedBudget(given));
  } catch (error) {
    if (!run.signal.aborted) failRun(run, toAgentError(error, "hook", "The budget's function"));
  }
}

function setBudget(run: Run, budget: Budget | undefined): void {
  run.budget = budget;
  run.cancels.push(after(budget?.ms, () => stopForTime(run)));
}

function stopForTime(run: Run): void {
  // A session that has its result is only storing it.
  if (run.phase.name === "ending" && run.setup.journal) return;
  if (!run.signal.aborted) run.outcome = { status: "limit", limit: "time" };
  stopRun(run);
}
