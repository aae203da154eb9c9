// Runs the simulation in test/sim, which docs/simulation.md describes. Node 20 cannot import TypeScript by itself.
import { createRequire } from "node:module";
import { fileURLToPath } from "node:url";
import { build } from "esbuild";

const root = fileURLToPath(new URL("..", import.meta.url));
const { outputFiles } = await build({
  entryPoints: [`${root}test/sim/cli.ts`],
  bundle: true,
  write: false,
  format: "cjs",
  platform: "node",
  packages: "external",
});
const module = { exports: {} };
new Function("module", "require", outputFiles[0].text)(module, createRequire(import.meta.url));

process.exitCode = (await module.exports.main(root)) ? 0 : 1;
