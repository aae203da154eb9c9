// `npm run bench`. docs/benchmarks.md has the method and the flags.
import { execFileSync } from "node:child_process";
import { cpus, totalmem } from "node:os";
import { join, resolve } from "node:path";
import { parseArgs } from "node:util";
import { faultTable } from "./lib/fault-table.mjs";
import { contenders, publish, table } from "./lib/report.mjs";
import { bench, fail, install, manifestOf, useRecentNode } from "./lib/setup.mjs";
import { workloads } from "./lib/workloads.mjs";

const choices = {
  only: ["events", "chunks", "small-chunks", "footprint", "adapters", "runtimes", "scale", "faults"],
  contender: Object.keys(contenders),
  workload: Object.keys(workloads),
  protocol: ["chat", "responses", "anthropic", "gemini"],
};
const text = { type: "string" };
const { values: flags } = parseArgs({
  options: {
    ...Object.fromEntries([...Object.keys(choices), "rounds", "profile"].map((name) => [name, text])),
    "no-pack": { type: "boolean" },
    write: { type: "boolean" },
  },
});

function chosen(flag) {
  const names = flags[flag]?.split(",") ?? choices[flag];
  const unknown = names.find((name) => !choices[flag].includes(name));
  if (unknown !== undefined) fail(`--${flag} takes any of ${choices[flag].join(", ")}, and not "${unknown}".`);
  return names;
}

const [parts, picked, jobs, protocols] = Object.keys(choices).map(chosen);
const names = choices.contender.filter((name) => name === "floor" || picked.includes(name));
const rounds = flags.rounds && Number(flags.rounds);
if (flags.rounds !== undefined && !(Number.isInteger(rounds) && rounds > 0))
  fail("--rounds takes a number, 1 or more.");
if (flags.write && ["contender", "workload", "protocol", "no-pack"].some((flag) => flags[flag]))
  fail("--write needs whole tables of the packed package. Of the filters, it takes only --only.");
if (flags.profile && jobs.length > 1) fail("--profile needs one --workload.");

useRecentNode();
install({ pack: !flags["no-pack"] });
// These need esbuild and workerd, whose absence `install` reports in plain words.
const { bundleBytes, installBytes } = await import("./lib/footprint.mjs");
const { compare, median, sample } = await import("./lib/measure.mjs");
const { denoPath, workerdPath } = await import("./lib/runtimes.mjs");

const chunkSizes = { chunks: 16 * 1024, "small-chunks": 4 * 1024 };
/** Work that grew with the square of the size would show as 10. Larger heaps and noise account for up to this much. */
const GROWTH_LIMIT = 2;

const misses = [];
const specOf = (contender, workload, rest) => ({ contender, workload, runtime: "node", protocol: "chat", ...rest });
const figure = (value) => value.toFixed(value < 10 ? 2 : value < 100 ? 1 : 0);
const titles = names.map((name) => contenders[name].title);

function judged(value, limit, where) {
  if (value <= limit) return figure(value);
  misses.push(`${where}: ${figure(value)}, over the limit of ${limit}`);
  return `${figure(value)} (over)`;
}

const measured = new Map();
async function allContenders(workload, chunkSize) {
  const key = `${workload} ${chunkSize}`;
  const specs = names.map((name) => specOf(name, workload, { chunkSize }));
  if (!measured.has(key)) measured.set(key, await compare(specs, rounds));
  return measured.get(key);
}

async function againstFloor(workload, rest) {
  const [, { ratio }] = await compare([specOf("floor", workload, rest), specOf("isolane", workload, rest)], rounds);
  return ratio;
}

async function inTurn(items, work) {
  const results = [];
  for (const item of items) results.push(await work(item));
  return results;
}

/** The limits are set for one event a chunk. With larger chunks the ratio is reported, and only a faster peer is a miss. */
async function speed(part) {
  const chunkSize = chunkSizes[part];
  const rows = await inTurn(jobs, async (workload) => {
    const { title, limit } = workloads[workload];
    const results = await allContenders(workload, chunkSize);
    const own = results[names.indexOf("isolane")];
    const cells = results.map((result, at) => {
      if (at === 0) return `${figure(result.ms)} ms`;
      if (result === own) return chunkSize ? figure(own.ratio) : judged(own.ratio, limit, `${part}, ${workload}`);
      if (result.ratio <= own?.ratio) misses.push(`${part}, ${workload}: ${titles[at]} is faster`);
      return figure(result.ratio);
    });
    return [title, ...(chunkSize ? [] : [limit]), ...cells];
  });
  return table(["workload", ...(chunkSize ? [] : ["limit"]), ...titles], rows);
}

const tables = {
  events: () => speed("events"),
  chunks: () => speed("chunks"),
  "small-chunks": () => speed("small-chunks"),

  async footprint() {
    const results = await inTurn(jobs, (workload) => allContenders(workload));
    const megabytes = (bytes) => `${figure(bytes / 1e6)} MB`;
    const importMs = (_, at) => `${figure(median(results.map((row) => row[at].importMs)))} ms`;
    return table(
      ["", ...titles],
      [
        ["bundle, min+gzip", ...(await inTurn(names, async (name) => `${figure((await bundleBytes(name)) / 1e3)} kB`))],
        ["install", ...names.map((name) => megabytes(installBytes(contenders[name].packages)))],
        ["import", ...names.map(importMs)],
        ...results.map((row, at) => [
          `peak memory, ${workloads[jobs[at]].title}`,
          ...row.map(({ peakKb }) => megabytes(peakKb * 1024)),
        ]),
      ],
    );
  },

  /** The limits are set for Chat Completions. Each of these has another floor, so a ratio above one is marked only. */
  async adapters() {
    const others = protocols.filter((protocol) => protocol !== "chat");
    const rows = await inTurn(jobs, async (workload) => {
      const { title, limit } = workloads[workload];
      const cells = await inTurn(others, async (protocol) => {
        const ratio = await againstFloor(workload, { protocol });
        // The limit is for arguments in pieces, and Gemini sends them whole.
        if (protocol === "gemini" && workload === "arguments") return `${figure(ratio)} (whole)`;
        return `${figure(ratio)}${ratio > limit ? " (above)" : ""}`;
      });
      return [title, limit, ...cells];
    });
    return table(["workload", "chat's limit", ...others], rows);
  },

  async runtimes() {
    const rows = await inTurn(jobs, async (workload) => [
      workloads[workload].title,
      ...(await inTurn(["workerd", "deno"], async (runtime) => figure(await againstFloor(workload, { runtime })))),
    ]);
    return table(["workload", "workerd", "Deno"], rows);
  },

  async scale() {
    const rows = await inTurn(jobs, async (workload) => {
      const sizes = await inTurn([1, 10], (scale) => sample(specOf("isolane", workload, { scale })));
      const [small, large] = sizes.map(({ ms, bytes }) => (ms * 1e6) / bytes);
      const growth = judged(large / small, GROWTH_LIMIT, `scale, ${workload}`);
      return [
        workloads[workload].title,
        ...sizes.map(({ bytes }) => figure(bytes / 1e6)),
        figure(small),
        figure(large),
        growth,
      ];
    });
    return table(["workload", "MB moved", "at 10×", "ns a byte", "at 10×", "growth"], rows);
  },

  async faults() {
    const { text, failures } = await faultTable(names);
    misses.push(...failures);
    return text;
  },
};

function setting() {
  const versionOf = (command) => /\d[\d.-]+/.exec(execFileSync(command, ["--version"]))[0];
  const packages = [...names.flatMap((name) => contenders[name].packages), "zod"];
  return [
    `- Machine: ${cpus().length} cores of ${cpus()[0].model}, ${Math.round(totalmem() / 2 ** 30)} GB, ${process.platform} ${process.arch}.`,
    `- Runtimes: Node ${process.versions.node}, workerd ${versionOf(workerdPath)}, Deno ${versionOf(denoPath)}.`,
    `- Packages: ${packages.map((name) => `\`${name}\` ${manifestOf(join(bench, "node_modules", name)).version}`).join(", ")}.`,
  ].join("\n");
}

if (flags.profile) {
  const contender = flags.contender ? picked[0] : "isolane";
  const protocol = protocols[0];
  if (protocol !== "chat" && !["isolane", "floor"].includes(contender)) fail("The peers are measured on chat only.");
  const chunkSize = chunkSizes[parts[0]];
  const { ms } = await sample(specOf(contender, jobs[0], { protocol, chunkSize }), resolve(flags.profile));
  console.log(`${figure(ms)} ms a run. Open ${flags.profile} in Chrome's DevTools.`);
} else {
  publish("setting", setting(), flags.write);
  const aboutIsolane = ["adapters", "runtimes", "scale"];
  for (const part of parts)
    if (names.includes("isolane") || !aboutIsolane.includes(part)) publish(part, await tables[part](), flags.write);
  console.log(misses.length > 0 ? `\nMissed:\n${misses.join("\n")}` : "\nNo limit was missed.");
  if (misses.length > 0) process.exitCode = 1;
}
