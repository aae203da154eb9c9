// Workflows beside LangGraph and Mastra. docs/benchmarks.md has the method. Exits with 1 if isolane misses a limit.
import { execFileSync } from "node:child_process";
import { join } from "node:path";
import { parseArgs } from "node:util";
import { gzipSync } from "node:zlib";
import { bench, fail, install, useRecentNode } from "./lib/setup.mjs";

const STEPS = 1000;
const MAX_LOOP_BYTES = 1_500_000;
/** For ten times the steps. */
const MAX_REPLAY_GROWTH = 15;

const engines = {
  isolane: "isolane",
  "langgraph-graph": "LangGraph, graph",
  "langgraph-functional": "LangGraph, functional",
  mastra: "Mastra",
  "mastra-v2": "Mastra, storage version 2",
};
const workloads = { loop: "loop", fanOut: "fan-out", resume: "resume" };

const { values: flags } = parseArgs({
  options: { rounds: { type: "string", default: "9" }, engine: { type: "string" } },
});
const chosen = flags.engine?.split(",") ?? Object.keys(engines);
if (!/^[1-9]\d*$/.test(flags.rounds)) fail("--rounds takes a number, 1 or more.");
if (!chosen.every((name) => Object.hasOwn(engines, name)))
  fail(`--engine takes any of ${Object.keys(engines).join(", ")}.`);

useRecentNode();
install({ pack: false });
const { bundle } = await import("./lib/runtimes.mjs");

const env = {
  ...process.env,
  MASTRA_TELEMETRY_DISABLED: "1",
  LANGSMITH_TRACING: "false",
  LANGCHAIN_TRACING_V2: "false",
};

function measure(engine, workload, count = STEPS, rounds = flags.rounds) {
  const args = [join(bench, "workflows/child.mjs"), engine, workload, String(count), String(rounds)];
  return JSON.parse(execFileSync(process.execPath, args, { env, encoding: "utf8" }));
}

async function bundleBytes(engine) {
  const options = { minify: true, platform: "node", external: ["zod"] };
  return gzipSync(await bundle(`export * from "./workflows/${engine}.mjs";`, options), { level: 9 }).length;
}

const figure = (value) => value.toLocaleString("en", { maximumFractionDigits: value < 10 ? 1 : 0 });
const printRow = (cells) => console.log(`| ${cells.join(" | ")} |`);

const columns = Object.values(workloads).flatMap((title) => [`${title}, ms`, "KB written"]);
printRow(["", ...columns, "bundle, KB"]);
printRow(["---", ...columns.map(() => "--:"), "--:"]);
const results = {};
for (const engine of chosen) {
  const measured = Object.keys(workloads).map((workload) => [workload, measure(engine, workload)]);
  results[engine] = Object.fromEntries(measured);
  const cells = [...measured.flatMap(([, { ms, bytes }]) => [ms, bytes / 1000]), (await bundleBytes(engine)) / 1000];
  printRow([engines[engine], ...cells.map(figure)]);
}

if (results.isolane) {
  const { loop } = results.isolane;
  // Ten times the rounds, or the shorter job would be measured on code that is less warm, and flatter the ratio.
  const short = measure("isolane", "resume", STEPS, 10 * flags.rounds);
  const long = measure("isolane", "resume", 10 * STEPS);
  const growth = long.ms / short.ms;
  console.log(
    `\nResuming takes ${figure(short.ms)} ms, and after ten times the steps ${figure(long.ms)} ms: ${figure(growth)} times.`,
  );
  if (growth > MAX_REPLAY_GROWTH) fail(`That is over the limit of ${MAX_REPLAY_GROWTH}.`);
  if (loop.bytes > MAX_LOOP_BYTES) fail(`The loop wrote ${loop.bytes} bytes, over the limit of ${MAX_LOOP_BYTES}.`);
}
