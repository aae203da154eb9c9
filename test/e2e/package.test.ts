import { execFile } from "node:child_process";
import { copyFileSync, existsSync, mkdirSync, readFileSync, symlinkSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { pathToFileURL } from "node:url";
import { afterAll, beforeAll, expect, test } from "vitest";
import { tempFolder } from "../support/e2e.ts";
import { root } from "../support/setup.ts";

const folder = tempFolder();
const clone = join(folder.path, "clone");
const bin = (name: string) => join(root, "node_modules/.bin", name);
const manifest = () => JSON.parse(readFileSync(join(clone, "package.json"), "utf8"));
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

/** Runs a program of `test/e2e/package/` in a project, and gives the JSON that it prints. */
async function runFixture(path: string, name: string) {
  copyFileSync(join(import.meta.dirname, "package", name), join(path, name));
  return JSON.parse(await run(path, process.execPath, name));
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

test("each optional peer works at the lowest version that its range allows", async () => {
  const lowest = Object.entries<string>(manifest().peerDependencies).map(([name, range]) => {
    const [major, minor = 0, patch = 0] = /[\d.]+/.exec(range)[0].split(".");
    return `${name}@${major}.${minor}.${patch}`;
  });
  const renderer = lowest.find((name) => name.startsWith("react@")).replace("react", "react-test-renderer");
  const path = await project("lowest-peers", tarball, ...lowest, renderer);
  expect(await runFixture(path, "peers.js")).toEqual({
    results: ["42", "Steps."],
    cost: 1.2,
    spans: ["chat", "execute_tool", "invoke_agent"],
    shown: ["Hello", "Hi"],
  });
});

test.each([
  ["agents@0.33.0"],
  ["ai@6", "@ai-sdk/react@3"],
  ["ai@7", "@ai-sdk/react@4"],
  ["@openai/agents@0.20.0"],
  ["@langchain/langgraph@1.7.5"],
  ["@mastra/core@1.85.0", "@mastra/mcp@2.11.0"],
])("it installs beside %s", async (...packages) => {
  // Peers conflict while the tree is worked out, so the packages themselves need not be downloaded.
  const path = await project(packages[0].replace(/\W/g, "-"), "--package-lock-only", ...packages);
  await run(path, "npm", "install", "--no-audit", "--prefer-offline", "--package-lock-only", tarball);
  const lock = JSON.parse(readFileSync(join(path, "package-lock.json"), "utf8"));
  expect(lock.packages["node_modules/isolane"].version).toBe(manifest().version);
});

test("the AI SDK's V4 providers pass the model suite", async () => {
  const providers = ["@ai-sdk/openai@4.0.133", "@ai-sdk/anthropic@4.0.119"];
  const path = await project("ai-sdk-v4", tarball, ...providers);
  expect(existsSync(join(path, "node_modules/ai"))).toBe(false);
  const passed = { version: "v4", failures: [], imageSent: true };
  // OpenAI sends no reasoning on Chat Completions, so its package does not read what compatible servers send.
  const chat = { ...passed, failures: [expect.stringContaining("reasoning is kept apart from text")] };
  expect(await runFixture(path, "ai-sdk-v4.js")).toEqual([chat, passed, passed]);
});

test("the types compile in a strict project with neither openai nor skipLibCheck", async () => {
  const path = await project("typed", tarball);
  const { exports } = manifest();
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
