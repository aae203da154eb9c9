import { createHash } from "node:crypto";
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

const entry = `
  export { agent, tool, subagent, handoff, fallback, AgentError } from "./src/core/index.ts";
  export { openaiChat, openaiResponses } from "./src/openai/index.ts";
  export { anthropic } from "./src/anthropic/index.ts";
  export { gemini } from "./src/gemini/index.ts";
  export { fakeProvider } from "./src/testing/index.ts";
  export { session, compaction } from "./src/session/index.ts";
  export { handler } from "./src/server/index.ts";
  export { chat } from "./src/client/index.ts";
  // For the check of the cache alone.
  export { coordinatorOf } from "./src/session/coordinator/coordinator.ts";
  export { FoldedLog } from "./src/session/log/folded.ts";
  export { readEntry } from "./src/session/log/entries.ts";`;

const define = {
  "Date.now": "platform.now",
  "performance.now": "platform.now",
  "Math.random": "platform.random",
  "crypto.randomUUID": "platform.id",
  "crypto.subtle.digest": "digest",
  // Any other way to real time or chance throws, where it would make a seed's trace vary.
  crypto: "undefined",
  performance: "undefined",
  MessageChannel: "undefined",
  "AbortSignal.timeout": "undefined",
  setTimeout: "platform.setTimeout",
  setInterval: "platform.setInterval",
  clearTimeout: "platform.clear",
  clearInterval: "platform.clear",
  "globalThis.navigator": "platform.navigator",
  "globalThis.BroadcastChannel": "undefined",
  "globalThis.fetch": "undefined",
  fetch: "undefined",
};

/** Web Crypto's own settles in real time, at a step that would differ from one play to the next. */
async function digest(algorithm: string, bytes: Uint8Array) {
  return Uint8Array.from(createHash(algorithm).update(bytes).digest()).buffer;
}

/** Bundles the source under `root`. */
export async function bundle(root: string): Promise<Load> {
  const { outputFiles } = await build({
    stdin: { contents: entry, resolveDir: root },
    bundle: true,
    write: false,
    format: "iife",
    globalName: "isolane",
    logLevel: "error",
    define,
  });
  const evaluate = new Function("platform", "digest", `"use strict";${outputFiles[0]!.text};return isolane`);
  return (platform) => evaluate(platform, digest);
}
