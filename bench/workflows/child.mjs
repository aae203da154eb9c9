// Measures one workload of one engine in a process of its own, and prints the figures as JSON.
import { tally, work } from "./work.mjs";

const [engine, workload, size, rounds] = process.argv.slice(2);
const count = Number(size);
const prepare = (await import(`./${engine}.mjs`))[workload];
const [steps, lastIndex] = workload === "resume" ? [1, count] : [count, count - 1];

async function measure(countsBytes) {
  tally.countsBytes = countsBytes;
  const run = await prepare(count);
  Object.assign(tally, { steps: 0, bytes: 0 });
  const before = process.cpuUsage();
  const result = await run();
  const { user, system } = process.cpuUsage(before);
  if (tally.steps !== steps) throw new Error(`${tally.steps} steps ran, and not ${steps}.`);
  if (result !== work(lastIndex)) throw new Error("The result is not the last step's.");
  return { ms: (user + system) / 1000, bytes: tally.bytes };
}

// Counting costs time, so it is done in the first of two rounds that warm up.
const { bytes } = await measure(true);
await measure(false);
const times = [];
for (let round = 0; round < Number(rounds); round++) times.push((await measure(false)).ms);
console.log(JSON.stringify({ bytes, ms: times.sort((a, b) => a - b)[times.length >> 1] }));
process.exit(0);
