import { defineConfig } from "vitest/config";
import { offline, slowSuites, sourceAliases } from "./test/support/setup.ts";

Object.assign(process.env, offline);

/** Tests that start real servers and browsers. They share ports and cores, so one file runs at a time. */
export default defineConfig({
  resolve: { alias: sourceAliases },
  test: {
    include: ["test/e2e/**/*.test.ts", ...slowSuites],
    fileParallelism: false,
    testTimeout: 120_000,
    hookTimeout: 300_000,
  },
});
