// How much toolSearch() saves, and how well it finds, on a real MCP server's tools. docs/tool-search.md has the method.
// Usage: node bench/tool-search.mjs FOLDER, where FOLDER has @zereight/mcp-gitlab@2.1.64 installed.
import { spawn } from "node:child_process";
import { once } from "node:events";
import { readFileSync } from "node:fs";
import { createServer } from "node:http";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { agent } from "../dist/index.js";
import { mcp } from "../dist/mcp.js";
import { scriptedModel } from "../dist/testing.js";
import { toolSearch } from "../dist/toolkit.js";

const [folder] = process.argv.slice(2);
if (!folder) throw new Error("Give a folder in which @zereight/mcp-gitlab@2.1.64 is installed.");
const labelled = JSON.parse(readFileSync(new URL("tool-search.json", import.meta.url), "utf8"));

async function listening() {
  const server = createServer((_, response) => response.writeHead(404).end()).listen(0, "127.0.0.1");
  await once(server, "listening");
  return server;
}

/** Only its listing is used. An empty server on loopback stands in for GitLab. */
async function startServer() {
  const [gitlab, spare] = [await listening(), await listening()];
  const { port } = spare.address();
  await once(spare.close(), "close");
  const env = {
    PORT: String(port),
    STREAMABLE_HTTP: "true",
    REMOTE_AUTHORIZATION: "true",
    GITLAB_ALLOW_UNAUTHENTICATED_TOOL_DISCOVERY: "true",
    GITLAB_API_URL: `http://127.0.0.1:${gitlab.address().port}`,
    GITLAB_DISABLE_VERSION_CHECK: "true",
    GITLAB_TOOLSETS: "all",
  };
  const main = join(folder, "node_modules/@zereight/mcp-gitlab/build/index.js");
  const child = spawn(process.execPath, [main], { env, stdio: "ignore" });
  process.once("exit", () => child.kill("SIGKILL"));
  const origin = `http://127.0.0.1:${port}`;
  while (!(await fetch(`${origin}/health`).catch(() => undefined))) {
    if (child.exitCode !== null) throw new Error(`${main} did not start.`);
    await sleep(200);
  }
  return `${origin}/mcp`;
}

async function run(middleware, queries = []) {
  const calls = queries.map((query) => ({ name: "find_tools", input: { query } }));
  const model = scriptedModel(calls.length > 0 ? [{ calls }, "Done."] : ["Done."]);
  const { messages } = await agent({ model, middleware }).run("Hello.");
  const found = messages.filter(({ role }) => role === "tool").map(({ data }) => data.tools);
  return { offered: model.requests[0].tools, found };
}

const server = mcp({ url: await startServer() });
const { offered: all } = await run([server]);
const unknown = labelled.filter(({ tool }) => !all.some(({ name }) => name === tool));
if (unknown.length > 0) throw new Error(`The server has no tool ${unknown.map(({ tool }) => tool).join(", ")}.`);

const queries = labelled.map(({ query }) => query);
const { offered, found } = await run([toolSearch(), server], queries);
const [full, first] = [all, offered].map((tools) => Buffer.byteLength(JSON.stringify(tools)));
const ranks = labelled.map(({ tool }, at) => found[at].indexOf(tool));
console.log(`${all.length} tools: ${full} bytes in full, ${first} in the first request`);
console.log(`first: ${ranks.filter((rank) => rank === 0).length} of ${ranks.length}`);
console.log(`among the first five: ${ranks.filter((rank) => rank >= 0).length} of ${ranks.length}`);
for (const { query, tool } of labelled.filter((_, at) => ranks[at] < 0)) console.log(`missed: ${query} (${tool})`);
process.exit(all.length > 100 && first < full / 10 ? 0 : 1);
