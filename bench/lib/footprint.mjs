// What a contender costs before it runs: bytes in a bundle, and bytes on disk.
import { existsSync, readdirSync, statSync } from "node:fs";
import { dirname, join } from "node:path";
import { gzipSync } from "node:zlib";
import { bundle } from "./runtimes.mjs";
import { bench, manifestOf } from "./setup.mjs";

export async function bundleBytes(contender) {
  const schemaLibraries = ["zod", "zod-to-json-schema", "@valibot/to-json-schema", "effect", "sury"];
  const options = { minify: true, external: ["node:*", ...schemaLibraries] };
  const code = await bundle(`export { create } from "./contenders/${contender}.mjs";`, options);
  return gzipSync(code, { level: 9 }).length;
}

function locate(name, from) {
  const folder = join(from, "node_modules", name);
  if (existsSync(folder)) return folder;
  return from === dirname(from) ? undefined : locate(name, dirname(from));
}

function bytesIn(folder) {
  return readdirSync(folder, { withFileTypes: true }).reduce((sum, entry) => {
    if (entry.name === "node_modules") return sum;
    const path = join(folder, entry.name);
    return sum + (entry.isDirectory() ? bytesIn(path) : statSync(path).size);
  }, 0);
}

/** The packages and all that they depend on. zod is left out, since every library here is used with it. */
export function installBytes(packages) {
  const folders = new Set(packages.map((name) => locate(name, bench)));
  for (const folder of folders) {
    const { dependencies, optionalDependencies } = manifestOf(folder);
    for (const name of Object.keys({ ...dependencies, ...optionalDependencies })) {
      const found = name !== "zod" && locate(name, folder);
      if (found) folders.add(found);
    }
  }
  return [...folders].reduce((sum, folder) => sum + bytesIn(folder), 0);
}
