import { defineConfig } from "vitest/config";
import { offline, sourceAliases } from "./test/support/setup.ts";

Object.assign(process.env, offline);

const resolve = { alias: sourceAliases };

export default defineConfig({
  test: {
    projects: [
      {
        resolve,
        test: {
          name: "node",
          include: ["test/**/*.test.ts"],
          exclude: ["test/e2e/**", "**/*.dom.test.*"],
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
