import { readFile } from "node:fs/promises";
import { join } from "node:path";
import { build } from "esbuild";

/** All that the source can learn of time and chance. */
export interface Platform {
  now(): number;
  random(): number;
  id(): string;
  setTimeout(fire: () => void, ms: number): unknown;
  setInterval(fire: () => void, ms: number): unknown;
  clear(timer: any): void;
  navigator?: { userAgent: string };
}

/** Evaluates the package afresh, so that two simulated processes share no module state. */
export type Load = (platform: Platform) => any;

export interface Patch {
  readonly file: string;
  readonly find: string;
  readonly put: string;
}

const entry = `
  export { agent, tool, subagent, handoff, fallback, AgentError } from "./src/core/index.ts";
  export { openaiChat, openaiResponses } from "./src/openai/index.ts";
  export { anthropic } from "./src/anthropic/index.ts";
  export { gemini } from "./src/gemini/index.ts";
  export { fakeProvider } from "./src/testing/index.ts";
  export { session, compaction } from "./src/session/index.ts";
  export { handler } from "./src/server/index.ts";
  export { chat } from "./src/client/index.ts";`;

const define = {
  "Date.now": "platform.now",
  "performance.now": "platform.now",
  "Math.random": "platform.random",
  "crypto.randomUUID": "platform.id",
  setTimeout: "platform.setTimeout",
  setInterval: "platform.setInterval",
  clearTimeout: "platform.clear",
  clearInterval: "platform.clear",
  "globalThis.navigator": "platform.navigator",
  "globalThis.BroadcastChannel": "undefined",
  "globalThis.fetch": "undefined",
  fetch: "undefined",
};

/** Bundles the source under `root`. Patches are made in memory, and each must match exactly once. */
export async function bundle(root: string, patches: readonly Patch[] = []): Promise<Load> {
  const patched = new Map<string, string>();
  for (const { file, find, put } of patches) {
    const path = join(root, file);
    const pieces = (patched.get(path) ?? (await readFile(path, "utf8"))).split(find);
    if (pieces.length !== 2) {
      throw new Error(`${file} holds \`${find}\` ${pieces.length - 1} times, not once. Update test/sim/mutants.ts.`);
    }
    patched.set(path, pieces.join(put));
  }
  const { outputFiles } = await build({
    stdin: { contents: entry, resolveDir: root },
    bundle: true,
    write: false,
    format: "iife",
    globalName: "isolane",
    logLevel: "error",
    define,
    plugins: [
      {
        name: "patches",
        setup: ({ onLoad }) =>
          onLoad({ filter: /\.ts$/ }, ({ path }) =>
            patched.has(path) ? { contents: patched.get(path), loader: "ts" } : undefined,
          ),
      },
    ],
  });
  return new Function("platform", `"use strict";${outputFiles[0]!.text};return isolane`) as Load;
}
