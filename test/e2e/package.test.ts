import { execFile } from "node:child_process";
import { existsSync, mkdirSync, readFileSync, symlinkSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { pathToFileURL } from "node:url";
import { afterAll, beforeAll, expect, test } from "vitest";
import { tempFolder } from "../support/e2e.ts";
import { root } from "../support/setup.ts";

const folder = tempFolder();
const clone = join(folder.path, "clone");
const bin = (name: string) => join(root, "node_modules/.bin", name);
let tarball: string;

function run(cwd: string, command: string, ...args: string[]): Promise<string> {
  return new Promise((resolve, reject) => {
    execFile(command, args, { cwd }, (error, stdout) =>
      error ? reject(new Error(`${error.message}\n${stdout}`)) : resolve(stdout.trim()),
    );
  });
}

async function project(name: string, ...packages: string[]) {
  const path = join(folder.path, name);
  mkdirSync(path);
  writeFileSync(join(path, "package.json"), JSON.stringify({ private: true, type: "module" }));
  await run(path, "npm", "install", "--no-audit", "--no-fund", "--prefer-offline", ...packages);
  return path;
}

/** Valid as JavaScript and as strict TypeScript. The model's first call is wrong, and its second right. */
const program = (input = `jsonSchema({ type: "object", properties: { n: { type: "number" } } })`) => `
  import { agent, jsonSchema, textOf, tool } from "isolane";
  import { openaiChat } from "isolane/openai";
  import { fakeProvider } from "isolane/testing";

  const fake = fakeProvider([{ calls: ["x", 21].map((n) => ({ name: "double", input: { n } })) }, "done"]);
  const double = tool({ description: "Doubles", input: ${input}, execute: ({ n }) => Number(n) * 2 });
  const model = openaiChat("gpt-5", { apiKey: "key", fetch: fake.fetch });
  const { status, messages } = await agent({ model, tools: { double } }).run("go");
  console.log(status, textOf(messages[2]).includes("invalid"), textOf(messages[3]));
`;

async function expectToRun(path: string, source = program()) {
  writeFileSync(join(path, "main.js"), source);
  expect(await run(path, process.execPath, "main.js")).toBe("completed true 42");
}

beforeAll(async () => {
  await run(folder.path, "git", "clone", "--quiet", root, clone);
  symlinkSync(join(root, "node_modules"), join(clone, "node_modules"));
  tarball = join(clone, (await run(clone, "npm", "pack", "--silent")).split("\n").at(-1));
});
afterAll(folder.remove);

test("the tarball installs and runs an agent", async () => expectToRun(await project("packed", tarball)));

test("a git URL installs and runs an agent", { timeout: 600_000 }, async () => {
  await expectToRun(await project("from-git", `git+${pathToFileURL(clone)}`));
});

test("the wrapper named for zod 3 works", async () => {
  const imports = `import * as z from "zod"; import { zodToJsonSchema } from "zod-to-json-schema"; const schema = z.object({ n: z.number() });`;
  await expectToRun(
    await project("zod-3", tarball, "zod@3", "zod-to-json-schema@3"),
    imports + program("jsonSchema(zodToJsonSchema(schema), schema)"),
  );
});

test("the types compile in a strict project with neither openai nor skipLibCheck", async () => {
  const path = await project("typed", tarball);
  const { exports } = JSON.parse(readFileSync(join(clone, "package.json"), "utf8"));
  const needPeers = /^\.\/(package\.json|mcp|otel|react)/;
  const entries = Object.keys(exports).filter((key) => !needPeers.test(key));
  const imports = entries.map((key, at) => `export * as entry${at} from "isolane${key.slice(1)}";`);
  const compilerOptions = {
    strict: true,
    exactOptionalPropertyTypes: true,
    module: "NodeNext",
    target: "ES2022",
    types: [],
    noEmit: true,
  };
  const unset = 'agent({ model }).run("go", { history: undefined, signal: undefined, onEvent: undefined });';
  writeFileSync(join(path, "main.ts"), imports.join("\n") + program() + unset);
  writeFileSync(join(path, "tsconfig.json"), JSON.stringify({ compilerOptions }));
  expect(existsSync(join(path, "node_modules/openai"))).toBe(false);
  expect(await run(path, bin("tsc"))).toBe("");
});

test("publint finds nothing", async () => {
  expect(await run(clone, bin("publint"), "run", tarball, "--strict")).toContain("All good");
});

test("every entry's types resolve", async () => {
  expect(await run(clone, bin("attw"), tarball, "--profile", "esm-only")).toContain("isolane/openai");
});
