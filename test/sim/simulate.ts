import { setImmediate } from "node:timers/promises";
import { checkIdle } from "./checks.ts";
import type { Counts } from "./paths.ts";
import type { Load } from "./product.ts";
import { scenario } from "./scenario.ts";
import { openWorld, type Violation } from "./world.ts";

const MAX_STEPS = 200_000;

/** Plays one seed. A step is one timer and all the promises that it settles. */
export async function simulate(
  load: Load,
  seed: number,
  counts: Counts = {},
  trace?: string[],
): Promise<Violation | undefined> {
  const world = openWorld(load, seed, counts, trace);
  const thrown = (error: any) => world.fail("exception", `uncaught: ${error?.stack ?? error}`);
  let finished = false;
  process.on("unhandledRejection", thrown);
  scenario(world).then(() => {
    finished = true;
  }, thrown);
  try {
    for (let steps = 0; !world.violation; steps++) {
      await setImmediate();
      checkIdle(world);
      if (world.violation || !world.clock.step()) break;
      if (steps > MAX_STEPS) world.fail("progress", `still going after ${MAX_STEPS} steps`);
    }
  } catch (error) {
    thrown(error);
  }
  process.off("unhandledRejection", thrown);
  if (!finished) world.fail("progress", `stuck: ${[...world.actions].map(({ name }) => name).join(", ")}`);
  return world.violation;
}

export function report(seed: number, { check, message }: Violation) {
  return `Seed ${seed} fails "${check}": ${message}\n  Replay it: npm run sim -- --seed ${seed}`;
}
