import { execFile } from "node:child_process";
import { writeFileSync } from "node:fs";
import { createServer } from "node:http";
import { join } from "node:path";
import { promisify } from "node:util";
import { Client, StreamableHTTPClientTransport } from "@modelcontextprotocol/client";
import { toNodeHandler } from "@modelcontextprotocol/node";
import { Miniflare } from "miniflare";
import type { Browser, Page } from "playwright";
import { afterAll, beforeAll, describe, expect, onTestFinished, test } from "vitest";
import { kinds, officialServer } from "../mcp/official.ts";
import { bundle, freePort, launchChromium, tempFolder } from "../support/e2e.ts";
import { compatibilityDate, findChromium, root } from "../support/setup.ts";
import { type Job, play } from "./mcp/scenario.ts";

const chromium = findChromium();
const folder = tempFolder();
const http = createServer();
let official: ReturnType<typeof officialServer>;
let origin: string;
let ours: string;
let miniflare: Miniflare;
let browser: Browser;
let page: Page;

beforeAll(async () => {
  const port = await freePort();
  origin = `http://127.0.0.1:${port}`;
  const script = await bundle("test/e2e/mcp/scenario.ts");
  writeFileSync(
    join(folder.path, "deno.mjs"),
    `${script}\nconsole.log(JSON.stringify(await play(JSON.parse(Deno.args[0]))));`,
  );
  const toOfficial = toNodeHandler({ fetch: (request) => official.handle(request) });
  http.on("request", async (request, response) => {
    if (request.url === "/mcp") return toOfficial(request, response);
    if (request.url === "/mcp/started") return response.end(await official.hang.started.opened);
    const isScript = request.url === "/page.js";
    response.setHeader("content-type", isScript ? "text/javascript" : "text/html");
    response.setHeader("content-security-policy", "script-src 'self'");
    response.end(isScript ? script : '<script type="module" src="/page.js"></script>');
  });
  http.listen(port, "127.0.0.1");

  miniflare = new Miniflare({
    modules: [
      {
        type: "ESModule",
        path: "worker.js",
        contents: await bundle("test/e2e/mcp/worker.ts", {
          conditions: ["workerd"],
          define: { ORIGIN: `"${origin}"` },
        }),
      },
    ],
    compatibilityDate,
    compatibilityFlags: ["enable_request_signal"],
    cf: false,
  });
  ours = new URL("/mcp", await miniflare.ready).href;
  if (!chromium) return;
  browser = await launchChromium(chromium);
  page = await browser.newPage();
  await page.goto(origin);
});

afterAll(async () => {
  await Promise.all([browser?.close(), miniflare?.dispose()]);
  http.closeAllConnections();
  http.close();
  folder.remove();
});

const runtimes: Record<string, (job: Job) => Promise<unknown>> = {
  Node: play,
  workerd: async (job) =>
    (await miniflare.dispatchFetch("http://localhost/", { method: "POST", body: JSON.stringify(job) })).json(),
  async Deno(job) {
    const args = ["run", "--allow-net=127.0.0.1", "deno.mjs", JSON.stringify(job)];
    const options = { cwd: folder.path, env: { ...process.env, DENO_NO_UPDATE_CHECK: "1" } };
    return JSON.parse((await promisify(execFile)(join(root, "node_modules/.bin/deno"), args, options)).stdout);
  },
  ...(chromium && { Chromium: (job) => page.evaluate((given) => (globalThis as any).play(given), job) }),
};

const expected = (user: string) => ({
  status: "completed",
  results: ['{"sum":5}', "error", user],
  progress: [{ progress: 1, total: 2, message: "adding" }],
});

describe.each(Object.entries(runtimes))("our client in %s", (_, run) => {
  test.each(kinds)("serves two users in turn, then two at once, from the official server (%s)", async (kind) => {
    official = officialServer(kind);
    const as = (user: string) => run({ url: `${origin}/mcp`, user });
    const results = [await as("ann"), await as("bob"), ...(await Promise.all([as("cy"), as("di")]))];
    expect(results).toEqual(["ann", "bob", "cy", "di"].map(expected));
    expect(official.sessions.size).toBe(0);
  });

  test.each(kinds)("has a stop reach the official server (%s)", async (kind) => {
    official = officialServer(kind);
    const result = await run({ url: `${origin}/mcp`, user: "ann", hang: true });
    expect(result).toMatchObject({ status: "aborted", results: ["abandoned"] });
    expect(official.seen("notifications/cancelled")).toHaveLength(kind === "modern" ? 0 : 1);
    await official.hang.cancelled.opened;
  });
});

describe("our server in workerd", () => {
  test.each(["legacy", "auto"] as const)("lets the official client (%s) list, call and cancel", async (mode) => {
    const client = new Client({ name: "official", version: "1" }, { versionNegotiation: { mode } });
    await client.connect(new StreamableHTTPClientTransport(new URL(ours)));
    onTestFinished(() => client.close());
    expect((await client.listTools()).tools.map(({ name }) => name)).toEqual(["add", "whoami", "stopped", "hang"]);
    expect((await client.callTool({ name: "add", arguments: { a: 1, b: 2 } })).structuredContent).toEqual({ sum: 3 });

    const stopped = async () => ((await client.callTool({ name: "stopped" })).structuredContent as any).stopped;
    const before = await stopped();
    const controller = new AbortController();
    const options = { signal: controller.signal, onprogress: () => controller.abort() };
    await expect(client.callTool({ name: "hang" }, options)).rejects.toThrow(/abort/i);
    await expect.poll(stopped, { timeout: 15_000 }).toBe(before + 1);
  });

  test.skipIf(!chromium)("answers a page of a listed origin", async () => {
    expect(await runtimes.Chromium({ url: ours, user: "ann" })).toEqual(expected("ann"));
  });
});
