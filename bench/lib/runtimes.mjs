// Starts a trial in a runtime. Each gives `time({ runs })`, which resolves to the CPU time of that many verified runs.
import { spawn } from "node:child_process";
import { existsSync, mkdtempSync, readdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { build } from "esbuild";
import workerdPackage from "workerd";
import { bench, root } from "./setup.mjs";

export const denoPath = join(root, "node_modules/.bin/deno");
export const workerdPath = workerdPackage.default;

export async function bundle(contents, options) {
  const { outputFiles } = await build({
    stdin: { contents, resolveDir: bench },
    // Without the repository's path aliases, "isolane" is the installed package.
    tsconfigRaw: {},
    bundle: true,
    format: "esm",
    external: ["node:*"],
    write: false,
    logLevel: "error",
    ...options,
  });
  return outputFiles[0].text;
}

function linesOf(stream, { contender, workload }) {
  const lines = createInterface({ input: stream })[Symbol.asyncIterator]();
  return async () => {
    const { done, value } = await lines.next();
    if (done) throw new Error(`${contender} failed on the workload "${workload}".`);
    return JSON.parse(value);
  };
}

const fileOf = ({ contender, protocol }) =>
  contender === "isolane" && protocol !== "chat" ? "isolane-adapters" : contender;

const childCode = (spec) => `
  import { serve } from "./lib/child.mjs";
  await serve(() => import("./contenders/${fileOf(spec)}.mjs"), ${JSON.stringify(spec)});`;

function overPipes(command, args, spec) {
  const child = spawn(command, args, { cwd: bench, stdio: ["pipe", "pipe", "inherit"] });
  const next = linesOf(child.stdout, spec);
  return {
    time(order) {
      child.stdin.write(`${JSON.stringify(order)}\n`);
      return next();
    },
    close: () => child.stdin.end(),
  };
}

const scratch = mkdtempSync(join(tmpdir(), "isolane-bench-"));
process.on("exit", () => rmSync(scratch, { recursive: true, force: true }));

function save(name, text) {
  writeFileSync(join(scratch, name), text);
  return join(scratch, name);
}

/** workerd has no CPU clock inside, so Linux is asked from outside. Elsewhere the wall clock stands in. */
function cpuMsOf(pid) {
  const tasks = `/proc/${pid}/task`;
  if (!existsSync(`${tasks}/${pid}/schedstat`)) return performance.now();
  const nanoseconds = (task) => Number.parseInt(readFileSync(`${tasks}/${task}/schedstat`, "utf8"), 10);
  return readdirSync(tasks).reduce((sum, task) => sum + nanoseconds(task), 0) / 1e6;
}

async function workerd(spec) {
  const code = await bundle(`
    import { create } from "./contenders/${spec.contender}.mjs";
    import { createTrial } from "./lib/trial.mjs";
    const trial = createTrial({ create }, ${JSON.stringify(spec)});
    export default {
      async fetch(request) {
        const runs = await request.json();
        for (let run = 0; run < runs; run++) await trial.run();
        return Response.json(runs === 0 && trial.verify());
      },
    };`);
  save("worker.js", code);
  const config = save(
    "config.capnp",
    `using Workerd = import "/workerd/workerd.capnp";
    const config :Workerd.Config = (
      services = [(name = "main", worker = (
        modules = [(name = "worker.js", esModule = embed "worker.js")], compatibilityDate = "2026-04-26"))],
      sockets = [(name = "http", address = "127.0.0.1:0", http = (), service = "main")]);`,
  );
  const child = spawn(workerdPath, ["serve", config, "--control-fd=3"], { stdio: ["ignore", 2, 2, "pipe"] });
  const { port } = await linesOf(child.stdio[3], spec)();
  const post = async (runs) => {
    const response = await fetch(`http://127.0.0.1:${port}/`, { method: "POST", body: String(runs) });
    if (!response.ok) throw new Error(`${spec.contender} failed on the workload "${spec.workload}" in workerd.`);
    return response.json();
  };
  return {
    async time({ runs }) {
      const before = cpuMsOf(child.pid);
      await post(runs);
      return { ms: cpuMsOf(child.pid) - before, bytes: await post(0) };
    },
    close: () => child.kill("SIGKILL"),
  };
}

export const runtimes = {
  node: (spec) => overPipes(process.execPath, ["--input-type=module", "--eval", childCode(spec)], spec),
  async deno(spec) {
    const file = save(`${spec.contender}.mjs`, await bundle(childCode(spec)));
    return overPipes(denoPath, ["run", "--no-lock", "--no-config", "--allow-env", "--allow-sys", file], spec);
  },
  workerd,
};
