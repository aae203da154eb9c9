// Takes a fresh clone to the point where the contenders can run. Needs nothing but Node 20.
import { execFileSync, spawnSync } from "node:child_process";
import { cpSync, existsSync, mkdtempSync, readdirSync, readFileSync, rmSync, symlinkSync } from "node:fs";
import { tmpdir } from "node:os";
import { delimiter, dirname, join } from "node:path";
import { fileURLToPath } from "node:url";

export const bench = fileURLToPath(new URL("..", import.meta.url));
export const root = join(bench, "..");

export function manifestOf(folder) {
  const path = join(folder, "package.json");
  return existsSync(path) ? JSON.parse(readFileSync(path, "utf8")) : undefined;
}

export function fail(message) {
  console.error(message);
  process.exit(1);
}

const isRecent = (node) => Number(/^v(\d+)/.exec(spawnSync(node, ["--version"]).stdout)?.[1]) >= 22;

function findRecentNode() {
  const given = process.env.BENCH_NODE;
  if (given) return isRecent(given) ? given : fail(`BENCH_NODE is "${given}", which is not Node 22 or later.`);
  const prefix = join(tmpdir(), `isolane-bench-node-${process.getuid?.()}`);
  const node = join(prefix, "bin/node");
  if (isRecent(node)) return node;
  console.error(`The peers need Node 22 or later. Trying to install Node 24 in ${prefix} with micromamba.`);
  spawnSync("micromamba", ["create", "-qy", "-p", prefix, "-c", "conda-forge", "nodejs=24"], {
    stdio: ["ignore", 2, 2],
  });
  return isRecent(node) ? node : fail("That failed. Run this with Node 22 or later, or set BENCH_NODE to its path.");
}

/** On an older Node, runs this script again on a newer one, and exits as that does. */
export function useRecentNode() {
  if (Number.parseInt(process.versions.node, 10) >= 22) return;
  const node = findRecentNode();
  const env = { ...process.env, PATH: dirname(node) + delimiter + process.env.PATH };
  process.exit(spawnSync(node, process.argv.slice(1), { stdio: "inherit", env }).status ?? 1);
}

function npm(cwd, ...args) {
  const { status, stdout, stderr } = spawnSync("npm", [...args, "--no-audit", "--no-fund"], { cwd });
  if (status !== 0) fail(`"npm ${args.join(" ")}" failed:\n${stdout}${stderr}`);
}

/** Packs a copy of the source, since packing rebuilds dist/, which something else may be reading. */
function installPacked() {
  const copy = mkdtempSync(join(tmpdir(), "isolane-pack-"));
  process.on("exit", () => rmSync(copy, { recursive: true, force: true }));
  for (const name of ["src", "package.json", "tsconfig.json", "tsup.config.ts", "LICENSE", "README.md"])
    if (existsSync(join(root, name))) cpSync(join(root, name), join(copy, name), { recursive: true });
  symlinkSync(join(root, "node_modules"), join(copy, "node_modules"));
  npm(copy, "pack");
  const tarball = readdirSync(copy).find((name) => name.endsWith(".tgz"));
  npm(bench, "install", "--no-save", join(copy, tarball));
}

/** Takes a second, for tuning: the same code, without types and without npm. */
function installBuilt() {
  const target = join(bench, "node_modules/isolane");
  rmSync(target, { recursive: true, force: true });
  const args = ["--no-dts", "--silent", "--out-dir", join(target, "dist")];
  execFileSync(join(root, "node_modules/.bin/tsup"), args, { cwd: root, stdio: "inherit" });
  cpSync(join(root, "package.json"), join(target, "package.json"));
}

export function install({ pack }) {
  if (!existsSync(join(root, "node_modules/tsup"))) fail('Run "npm ci" in the repository\'s root first.');
  const isCurrent = ([name, version]) => manifestOf(join(bench, "node_modules", name))?.version === version;
  if (!Object.entries(manifestOf(bench).dependencies).every(isCurrent)) npm(bench, "ci");
  if (pack) installPacked();
  else installBuilt();
}
