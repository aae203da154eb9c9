import { bundle, type Patch } from "./product.ts";
import { simulate } from "./simulate.ts";
import type { Check } from "./world.ts";

const MAX_SEEDS = 2000;

export interface Mutant extends Patch {
  /** The check that must catch it. */
  readonly check: Check;
  readonly name: string;
}

export const mutants: readonly Mutant[] = [
  {
    check: "isolation",
    name: "runs share what their option functions gave",
    file: "src/core/run/run.ts",
    find: "resolved: new Map()",
    put: "resolved: (openRun.shared ??= new Map())",
  },
  {
    check: "history",
    name: "the calls of a reply that was cut short get no result",
    file: "src/core/run/loop.ts",
    find: "skipCalls(run, turn);",
    put: "",
  },
  {
    check: "stop",
    name: "a run does not follow its caller's signal",
    file: "src/core/run/start.ts",
    find: "follow(run, given?.signal)",
    put: "",
  },
  {
    check: "stop",
    name: "timers are never cleared",
    file: "src/core/util/abort.ts",
    find: "clearTimeout(timer)",
    put: "timer",
  },
  {
    check: "once",
    name: "a recovery runs a started call again, idempotent or not",
    file: "src/core/tools/call.ts",
    find: "?.idempotent",
    put: "",
  },
  {
    check: "once",
    name: "a denied call runs",
    file: "src/core/tools/call.ts",
    find: "approved === false",
    put: "approved === 0",
  },
  {
    check: "honesty",
    name: "a reply cut at the output limit completes the run",
    file: "src/core/run/loop.ts",
    find: '{ status: "limit", limit: finish }',
    put: '{ status: "completed" }',
  },
  {
    check: "honesty",
    name: "a cut stream passes for a whole reply",
    file: "src/provider/model.ts",
    find: "if (!draft.finish)",
    put: "if (!draft.finish && draft.parts.length !== 1)",
  },
];

/** The first seed on which the mutant's own check fails, if there is one. */
export async function hunt(root: string, mutant: Mutant) {
  const load = await bundle(root, [mutant]);
  for (let seed = 1; seed <= MAX_SEEDS; seed++) {
    const violation = await simulate(load, seed);
    if (violation?.check === mutant.check) return { seed, ...violation };
  }
  return undefined;
}
