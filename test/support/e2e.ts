import { mkdtempSync, rmSync } from "node:fs";
import { type AddressInfo, createServer } from "node:net";
import { tmpdir } from "node:os";
import { join, resolve } from "node:path";
import { type BuildOptions, build } from "esbuild";
import { chromiumFlags, root } from "./setup.ts";

export async function freePort() {
  const server = createServer();
  await new Promise<void>((listening) => server.listen(0, "127.0.0.1", listening));
  const { port } = server.address() as AddressInfo;
  await new Promise((closed) => server.close(closed));
  return port;
}

export function tempFolder() {
  const path = mkdtempSync(join(tmpdir(), "isolane-"));
  return { path, remove: () => rmSync(path, { recursive: true, force: true }) };
}

/**
 * The text of one ES module that holds `entry` (a path from the repository's root) and all it imports, with `isolane`
 * taken from the source. With `platform: "node"` it may import `pg`, and runs from any folder.
 */
export async function bundle(entry: string, options: BuildOptions = {}) {
  const requireShim = `import { createRequire as requireFrom } from "node:module"; const require = requireFrom(import.meta.url);`;
  const { outputFiles } = await build({
    entryPoints: [resolve(root, entry)],
    tsconfig: join(root, "tsconfig.json"),
    bundle: true,
    format: "esm",
    target: "es2022",
    external: ["node:*", "cloudflare:*", "pg-native"],
    banner: options.platform === "node" ? { js: requireShim } : {},
    ...options,
    write: false,
  });
  return outputFiles[0]!.text;
}

/** Takes the path that `findChromium` gave. */
export async function launchChromium(executablePath: string) {
  const { chromium } = await import("playwright");
  return chromium.launch({ executablePath, args: chromiumFlags });
}
