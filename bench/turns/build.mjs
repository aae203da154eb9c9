// Bundles the benchmark's programs, with isolane taken from the source, and starts them.
import { mkdtempSync, rmSync, symlinkSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { basename, join } from "node:path";
import { build } from "esbuild";
import { Miniflare } from "miniflare";
import { root } from "../lib/setup.mjs";

export const scratch = mkdtempSync(join(tmpdir(), "isolane-turns-"));
symlinkSync(join(root, "node_modules"), join(scratch, "node_modules"));
process.on("exit", () => rmSync(scratch, { recursive: true, force: true }));

async function bundle(entry, options) {
  const common = { bundle: true, format: "esm", write: false, tsconfig: join(root, "tsconfig.json") };
  const { outputFiles } = await build({ entryPoints: [join(root, entry)], ...common, ...options });
  return outputFiles[0].text;
}

/** Gives the path of a module that Node can run. */
export async function forNode(entry) {
  const js =
    'import { createRequire as requireFrom } from "node:module"; const require = requireFrom(import.meta.url);';
  const path = join(scratch, `${basename(entry)}.mjs`);
  writeFileSync(
    path,
    await bundle(entry, { platform: "node", banner: { js }, external: ["pg-native", "esbuild", "playwright"] }),
  );
  return path;
}

export async function inWorkerd(entry, bundleOptions = {}, compatibilityFlags = []) {
  const contents = await bundle(entry, { external: ["cloudflare:*", "node:*"], ...bundleOptions });
  const miniflare = new Miniflare({
    modules: [{ type: "ESModule", path: "worker.mjs", contents }],
    compatibilityDate: "2026-04-26",
    compatibilityFlags,
    cf: false,
    d1Databases: ["DB"],
    durableObjects: { CHAT: { className: "Conversation", useSQLite: true } },
  });
  const { origin } = await miniflare.ready;
  return { origin, counts: async () => (await fetch(`${origin}/counts`)).json(), stop: () => miniflare.dispose() };
}
