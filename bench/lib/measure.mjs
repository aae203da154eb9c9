// Times several trials side by side.
import { runtimes } from "./runtimes.mjs";

const WARM_UP_MS = 800;
const SAMPLE_MS = 100;
const ROUNDS = 9;
/** A slow peer stops once its samples have taken this long for each round. */
const PEER_MS = 200;
/** A run this long is its own warm-up. */
const LONG_MS = 4000;

export const median = (values) => values.toSorted((a, b) => a - b)[values.length >> 1];

async function warmUp(trial) {
  const first = await trial.time({ runs: 1 });
  let last = first;
  for (let spent = first.ms; spent < WARM_UP_MS; spent += last.ms) last = await trial.time({ runs: 1 });
  return { ...first, runs: Math.ceil(SAMPLE_MS / last.ms), samples: [], spent: 0, isLong: first.ms > LONG_MS };
}

/**
 * The trials take turns, one at a time, and each sample is divided by the first trial's of the same round, so that a
 * busy spell of the machine falls on both. Gives each trial's median `ms` a run and median `ratio`.
 */
export async function compare(specs, rounds = ROUNDS) {
  const trials = [];
  try {
    const results = [];
    for (const spec of specs) {
      trials.push(await runtimes[spec.runtime](spec));
      results.push(await warmUp(trials.at(-1)));
    }
    for (let round = 0; round < rounds; round++) {
      for (const [at, result] of results.entries()) {
        const isPeer = !["floor", "isolane"].includes(specs[at].contender);
        if (isPeer && result.spent > PEER_MS * rounds) continue;
        const { ms } = isPeer && result.isLong && round === 0 ? result : await trials[at].time({ runs: result.runs });
        result.samples.push(ms / result.runs);
        result.spent += ms;
      }
    }
    return results.map(({ samples, bytes, peakKb, importMs }) => ({
      ms: median(samples),
      ratio: median(samples.map((ms, round) => ms / results[0].samples[round])),
      bytes,
      peakKb,
      importMs,
    }));
  } finally {
    for (const trial of trials) trial.close();
  }
}

/** One sample after the warm-up, for a trial too long to repeat. With `profile`, a longer one, saved at that path. */
export async function sample(spec, profile) {
  const trial = runtimes.node(spec);
  try {
    const warm = await warmUp(trial);
    if (warm.isLong && !profile) return warm;
    const runs = warm.runs * (profile ? 20 : 3);
    const { ms, bytes } = await trial.time({ runs, profile });
    return { ms: ms / runs, bytes };
  } finally {
    trial.close();
  }
}
