import { defineConfig } from "vitest/config";
import { offline, slowSuites, sourceAliases } from "./test/support/setup.ts";

Object.assign(process.env, offline);

const resolve = { alias: sourceAliases };

export default defineConfig({
  test: {
    maxWorkers: "100%",
    projects: [
      {
        resolve,
        test: {
          name: "node",
          include: ["test/**/*.test.ts"],
          exclude: ["test/e2e/**", "**/*.dom.test.*", ...slowSuites],
          // Loading the source anew for each file would take longer than the tests, and it keeps no state in modules.
          isolate: false,
          setupFiles: "test/support/between-files.ts",
          testTimeout: 30_000,
        },
      },
      {
        resolve,
        test: { name: "dom", include: ["test/**/*.dom.test.{ts,tsx}"], environment: "happy-dom", testTimeout: 30_000 },
      },
    ],
  },
});
