import type { Usage } from "../core/index.ts";
import { addUsage } from "../extension/index.ts";

export const noUsage = (): Usage => ({ input: 0, output: 0 });

/** `undefined` if there is nothing to add up. */
export function totalUsage(usages: readonly (Usage | undefined)[]): Usage | undefined {
  return usages.reduce((total, usage) => (usage ? addUsage(total, usage) : total), undefined);
}

/** A run that failed or was stopped before it used anything does not make the total's cost unknown. */
export function usageOfRuns(runs: readonly { readonly status: string; readonly usage: Usage }[]): Usage {
  const counted = runs.filter(
    ({ status, usage }) => usage.input + usage.output > 0 || (status !== "failed" && status !== "aborted"),
  );
  return totalUsage(counted.map(({ usage }) => usage)) ?? noUsage();
}
