import { spawnSync } from "node:child_process";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { afterAll, expect, test } from "vitest";
import { tempFolder } from "../support/e2e.ts";
import { root } from "../support/setup.ts";

const folder = tempFolder();
afterAll(folder.remove);

test("a class that extends durableAgent's fits Cloudflare's own types", () => {
  const files = ["node_modules/@cloudflare/workers-types/latest/index.d.ts", "test/e2e/server/types.ts"];
  const config = { extends: join(root, "tsconfig.json"), include: [], files: files.map((file) => join(root, file)) };
  writeFileSync(join(folder.path, "tsconfig.json"), JSON.stringify(config));
  const { stdout, status } = spawnSync(join(root, "node_modules/.bin/tsc"), [], { cwd: folder.path, encoding: "utf8" });
  expect([stdout, status]).toEqual(["", 0]);
});
