import { fork } from "node:child_process";
import { availableParallelism } from "node:os";
import { parseArgs } from "node:util";
import { hunt, mutants } from "./mutants.ts";
import { type Counts, paths } from "./paths.ts";
import { bundle } from "./product.ts";
import { report, simulate } from "./simulate.ts";

const MAX_FAILURES = 20;

interface Tally {
  played: number;
  failed: number;
  cpuSeconds: number;
  counts: Counts;
}

const text = { type: "string" } as const;
const flag = { type: "boolean" } as const;
const { values } = parseArgs({
  options: { seed: text, seeds: text, from: text, jobs: text, share: text, mutants: flag, counts: flag },
});

function whole(name: "seed" | "seeds" | "from" | "jobs" | "share", fallback: number, least = 1) {
  const value = Number(values[name] ?? fallback);
  if (Number.isInteger(value) && value >= least) return value;
  throw new Error(`--${name} takes a whole number, ${least} or more.`);
}

async function replay(root: string) {
  const seed = whole("seed", 0, 0);
  const trace: string[] = [];
  const violation = await simulate(await bundle(root), seed, {}, trace);
  console.log(`${trace.join("\n")}\n\n${violation ? report(seed, violation) : `Seed ${seed} passes.`}`);
  return !violation;
}

async function catchMutants(root: string) {
  const load = await bundle(root);
  let all = true;
  for (const mutant of mutants) {
    const caught = await hunt(load, mutant);
    console.log(`${caught ? "caught" : "MISSED"} by "${mutant.check}": ${mutant.name}`);
    if (caught) console.log(`  seed ${caught.seed}: ${caught.message}`);
    else all = false;
  }
  return all;
}

/** Plays every `jobs`th seed, in a child process. */
async function playShare(root: string, from: number, seeds: number, jobs: number) {
  // Stacks are costly, and a replay has them.
  Error.stackTraceLimit = 0;
  const load = await bundle(root);
  const tally: Tally = { played: 0, failed: 0, cpuSeconds: 0, counts: {} };
  for (let at = whole("share", 0, 0); at < seeds && tally.failed < MAX_FAILURES; at += jobs) {
    const violation = await simulate(load, from + at, tally.counts);
    if (violation) {
      tally.failed++;
      console.log(report(from + at, violation));
    }
    if (++tally.played % 1000 === 0) console.log(`at seed ${from + at}`);
  }
  const { user, system } = process.cpuUsage();
  tally.cpuSeconds = (user + system) / 1e6;
  await new Promise((resolve) => process.send!(tally, resolve));
  return true;
}

async function playAll(seeds: number, jobs: number) {
  const began = performance.now();
  const child = (_: unknown, share: number) =>
    new Promise<Tally>((resolve, reject) => {
      fork(process.argv[1]!, [...process.argv.slice(2), `--jobs=${jobs}`, `--share=${share}`], {
        execArgv: ["--max-semi-space-size=64"],
      })
        .on("message", resolve)
        .on("close", (code) => reject(new Error(`A worker ended early, with the code ${code}.`)));
    });
  const tallies = await Promise.all(Array.from({ length: jobs }, child));
  const sum = (read: (tally: Tally) => number) => tallies.reduce((total, tally) => total + read(tally), 0);
  if (values.counts)
    for (const path of paths) console.log(String(sum(({ counts }) => counts[path] ?? 0)).padStart(9), path);
  const failed = sum((tally) => tally.failed);
  const seconds = ((performance.now() - began) / 1000).toFixed(1);
  const played = sum((tally) => tally.played);
  const rate = (played / sum((tally) => tally.cpuSeconds)).toFixed(0);
  console.log(`${played} of ${seeds} seeds played in ${seconds} s (${rate} a CPU second), and ${failed} failed.`);
  return failed === 0;
}

/** Resolves to whether all went well. */
export function main(root: string): Promise<boolean> {
  if (values.mutants) return catchMutants(root);
  if (values.seed !== undefined) return replay(root);
  const seeds = whole("seeds", 100_000);
  const jobs = whole("jobs", availableParallelism());
  return values.share === undefined ? playAll(seeds, jobs) : playShare(root, whole("from", 1, 0), seeds, jobs);
}
