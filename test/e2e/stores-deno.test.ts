import { execFile } from "node:child_process";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { promisify } from "node:util";
import { afterAll, beforeAll, expect, test } from "vitest";
import { bundle, tempFolder } from "../support/e2e.ts";
import { root } from "../support/setup.ts";
import { counted } from "./stores/count-up.ts";
import { sqlCaseNames } from "./stores/sql-cases.ts";

const folder = tempFolder();
const script = join(folder.path, "sqlite.mjs");
const env = { ...process.env, DENO_NO_UPDATE_CHECK: "1" };
const tool = (name: string, args: string[]) =>
  promisify(execFile)(join(root, "node_modules/.bin", name), args, { cwd: folder.path, env });

async function deno(action: string, file: string) {
  const { stdout } = await tool("deno", ["run", "--allow-read", "--allow-write", script, action, file]);
  return JSON.parse(stdout);
}

beforeAll(async () => writeFileSync(script, await bundle("test/e2e/stores/sqlite.ts")));
afterAll(folder.remove);

test("node:sqlite passes every case", async () => {
  expect(await deno("suite", "suite.db")).toEqual(Object.fromEntries(sqlCaseNames.map((name) => [name, "passed"])));
});

test("a store waits for another connection to the file, without blocking it", async () => {
  expect(await deno("busy", "busy.db")).toEqual([true, ["busy"]]);
});

test("processes that race on one new file lose and repeat nothing", async () => {
  await Promise.all([1, 2, 3, 4].map(() => deno("count", "race.db")));
  expect(await deno("read", "race.db")).toEqual(counted(100));
});

test("the engines' own types fit the drivers", async () => {
  const config = { extends: join(root, "tsconfig.json"), include: [join(root, "test/e2e/stores/types.ts")] };
  writeFileSync(join(folder.path, "tsconfig.json"), JSON.stringify(config));
  expect((await tool("tsc", []).catch((error) => error)).stdout).toBe("");
});
