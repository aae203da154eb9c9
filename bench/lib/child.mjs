// A trial in a process of its own, in Node or Deno. Each line of input is a number of runs to time.
import { writeFileSync } from "node:fs";
import process from "node:process";
import { createInterface } from "node:readline";
import { createTrial } from "./trial.mjs";

function cpuMs() {
  const { user, system } = process.cpuUsage();
  return (user + system) / 1000;
}

async function startProfile(path) {
  const { Session } = await import("node:inspector/promises");
  const session = new Session();
  session.connect();
  await session.post("Profiler.enable");
  await session.post("Profiler.setSamplingInterval", { interval: 200 });
  await session.post("Profiler.start");
  return async () => writeFileSync(path, JSON.stringify((await session.post("Profiler.stop")).profile));
}

export async function serve(load, spec) {
  // Node loads these on first use, which would be billed to whichever library touches them as it is imported.
  await new Response("").text();
  const began = cpuMs();
  const contender = await load();
  const importMs = cpuMs() - began;
  const trial = createTrial(contender, spec);
  for await (const line of createInterface({ input: process.stdin })) {
    const { runs, profile } = JSON.parse(line);
    const stopProfile = profile && (await startProfile(profile));
    const before = cpuMs();
    for (let run = 0; run < runs; run++) await trial.run();
    const ms = cpuMs() - before;
    const peakKb = globalThis.Deno ? undefined : process.resourceUsage().maxRSS;
    if (stopProfile) await stopProfile();
    console.log(JSON.stringify({ ms, bytes: trial.verify(), peakKb, importMs }));
  }
}
