import { execFile } from "node:child_process";
import { cpSync, existsSync, mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { createServer } from "node:http";
import { dirname, join } from "node:path";
import { text } from "node:stream/consumers";
import { fakeProvider } from "isolane/testing";
import { Miniflare } from "miniflare";
import { afterAll, beforeAll, expect, onTestFinished, test } from "vitest";
import { freePort, launchChromium, tempFolder } from "../support/e2e.ts";
import { compatibilityDate, findChromium, root } from "../support/setup.ts";

const chromium = findChromium();
const project = tempFolder();
const inProject = (...path: string[]) => join(project.path, ...path);
const API_KEY = "sk-example";
let origin: string;

const fake = fakeProvider(
  ({ messages }) => {
    const last = messages.at(-1)!;
    if (last.text === "Hang") return { text: ["So far", " and no further"], stallAfter: 2 };
    if (last.role === "user") return { calls: [{ name: "clock", input: { timeZone: "Europe/Oslo" } }] };
    return { text: ["<b>It is</b> ", last.text] };
  },
  { apiKey: API_KEY },
);
const answer = String.raw`<b>It is</b> .*\d+:\d\d:\d\d`;

/** The provider under /v1, and the project's files everywhere else. */
const server = createServer(async (request, response) => {
  const { pathname } = new URL(request.url!, origin);
  if (!pathname.startsWith("/v1/")) {
    if (!existsSync(inProject(pathname))) return void response.writeHead(404).end();
    response.setHeader("content-type", pathname.endsWith(".js") ? "text/javascript" : "text/html");
    return void response.end(readFileSync(inProject(pathname)));
  }
  const headers = request.headers as Record<string, string>;
  const reply = await fake.fetch(origin + pathname, { method: request.method, headers, body: await text(request) });
  response.writeHead(reply.status, Object.fromEntries(reply.headers));
  for await (const chunk of reply.body!) response.write(chunk);
  response.end();
});

function run(tool: string, args: string[], cwd: string, env = {}) {
  const options = { cwd, env: { ...process.env, NO_COLOR: "1", DENO_NO_UPDATE_CHECK: "1", ...env } };
  return new Promise<{ code: unknown; stdout: string; stderr: string }>((resolve) => {
    execFile(join(root, "node_modules/.bin", tool), args, options, (error, stdout, stderr) =>
      resolve({ code: error?.code ?? 0, stdout, stderr }),
    );
  });
}

async function deno(args: string[], env = {}) {
  const { stdout, ...rest } = await run("deno", ["run", ...args], project.path, env);
  expect(rest).toEqual({ code: 0, stderr: "" });
  return stdout;
}

/** The examples in a project of their own, with the built package installed. */
beforeAll(async () => {
  cpSync(join(root, "examples"), project.path, { recursive: true, filter: (path) => !path.endsWith("tsconfig.json") });
  writeFileSync(
    inProject("package.json"),
    JSON.stringify({ type: "module", dependencies: { isolane: "*", zod: "*" } }),
  );
  for (const name of ["zod", "eventsource-parser", "@cfworker/json-schema"]) {
    mkdirSync(dirname(inProject("node_modules", name)), { recursive: true });
    cpSync(join(root, "node_modules", name), inProject("node_modules", name), { recursive: true });
  }
  const built = await run("tsup", ["--no-dts", "--silent", "--out-dir", inProject("node_modules/isolane/dist")], root);
  expect(built.code, built.stderr).toBe(0);
  cpSync(join(root, "package.json"), inProject("node_modules/isolane/package.json"));
  const port = await freePort();
  origin = `http://127.0.0.1:${port}`;
  await new Promise<void>((listening) => server.listen(port, "127.0.0.1", listening));
});

afterAll(() => {
  server.closeAllConnections();
  server.close();
  project.remove();
});

test("the examples type-check", async () => {
  expect(await run("tsc", ["-p", "examples"], root)).toEqual({ code: 0, stdout: "", stderr: "" });
});

test("the Worker answers requests side by side, and keeps a provider's error to itself", async () => {
  const built = await run("wrangler", ["deploy", "--dry-run", "--outdir", "out"], inProject("worker"));
  expect(built.code, built.stderr).toBe(0);
  const script = readFileSync(inProject("worker/out/worker.js"), "utf8");
  const settings = (key: string) => ({
    modules: true,
    script,
    compatibilityDate,
    compatibilityFlags: ["enable_request_signal"],
    cf: false,
    bindings: { BASE_URL: `${origin}/v1`, MODEL: "m", API_KEY: key },
  });
  const miniflare = new Miniflare(settings(API_KEY));
  onTestFinished(() => miniflare.dispose());
  async function ask(body: string) {
    const response = await miniflare.dispatchFetch("http://localhost/", { method: "POST", body });
    return [response.status, await response.text()];
  }
  const good = [200, expect.stringMatching(`^{"status":"completed","text":"${answer}`)];
  expect(await Promise.all([ask("One"), ask("Two"), ask("")])).toEqual([good, good, [400, expect.any(String)]]);
  await miniflare.setOptions(settings("wrong"));
  expect(await ask("Three")).toEqual([502, '{"status":"failed"}']);

  // With no base URL it asks OpenAI, which the fake stands in for.
  const asked = new Set<string>();
  async function outboundService(request: any) {
    asked.add(request.url);
    const init = { method: "POST", headers: Object.fromEntries(request.headers), body: await request.text() };
    const reply = await fake.fetch(request.url, init);
    return new Response(await reply.text(), reply);
  }
  await miniflare.setOptions({ ...settings(API_KEY), bindings: { MODEL: "gpt-5.6", API_KEY }, outboundService } as any);
  expect([await ask("Four"), [...asked]]).toEqual([good, ["https://api.openai.com/v1/responses"]]);
});

test("the Deno script streams an answer", async () => {
  const stdout = await deno(["--allow-net=127.0.0.1", "--allow-env", "ask.ts", "Time?"], {
    BASE_URL: `${origin}/v1`,
    API_KEY,
  });
  expect(stdout).toMatch(new RegExp(`^${answer}.*\\n\\[completed, 30 tokens\\]\\n$`));
});

test.skipIf(!chromium)("the page answers as text, stops, and carries on from there", async () => {
  const browser = await launchChromium(chromium!);
  onTestFinished(() => browser.close());
  const page = await browser.newPage();
  await page.goto(`${origin}/page/index.html`);
  await page.getByLabel("Base URL").fill(`${origin}/v1`);
  await page.getByLabel("Your key").fill(API_KEY);
  const shown = (selector: string) => expect.poll(() => page.textContent(selector), { timeout: 20_000 });
  async function ask(question: string) {
    await page.getByLabel("Question").fill(question);
    await page.click("#ask");
  }
  await ask("Hang");
  await shown("#answer").toContain("So far");
  await page.click("#stop");
  await shown("#status").toBe("aborted");
  await ask("Time?");
  await shown("#status").toBe("completed");
  await shown("#answer").toMatch(new RegExp(answer));
  expect(fake.requests.at(-1)!.messages.map(({ role }) => role)).toEqual([
    "user",
    "assistant",
    "user",
    "assistant",
    "tool",
  ]);
});

test("the support agent hands over, and refunds only after the approval", async () => {
  const [before, after] = (await deno(["support.ts"])).split('Staff approve refund {"order":"A-17","euros":120}');
  expect(before).toMatch(/← toBilling .* ok.*← refund .* pending.*end: paused/s);
  expect(before).not.toContain("Refunded");
  expect(after).toMatch(/← refund .* ok .*Refunded €120 for A-17.*assistant: It takes three working days/s);
});

test("the research agent counts its sub-agents' cost, and stops at its budget", async () => {
  const stdout = await deno(["research.ts"]);
  expect(stdout).toMatch(/^ {2}\[.*← search .* ok .*Oslo has frost/m);
  expect(stdout).toMatch(/^← research .* ok .*{"finding":"Lima has summer in January."}/m);
  expect(stdout).toMatch(/cost 0.06\n\nLima is the warmer in January.\n$/);
  expect(await deno(["research.ts", "0.02"])).toMatch(/reached its cost limit.*No answer: cost\n$/s);
});

test("the labelling script labels every good record and names the bad one", async () => {
  const tickets = readFileSync(inProject("label/tickets.jsonl"), "utf8");
  writeFileSync(
    inProject("label/messy.jsonl"),
    `\uFEFF${tickets}\n{"id":\n{"id":6,"text":"Hi"}`.replaceAll("\n", "\r\n"),
  );
  const { code, stdout, stderr } = await run(
    "deno",
    ["run", "--allow-read", "label.ts", "messy.jsonl"],
    inProject("label"),
  );
  const labels = stdout
    .trim()
    .split("\n")
    .map((line) => JSON.parse(line));
  expect(labels.map(({ id, topic }) => `${id} ${topic}`).sort()).toEqual([
    "1 billing",
    "2 bug",
    "3 other",
    "4 billing",
    "6 other",
  ]);
  expect(stderr).toContain("Record 5:");
  expect(stderr).toContain("6 done, 1 failed");
  expect(code).toBe(1);
});

test("the guardrails block, deny and mask", async () => {
  expect((await deno(["guardrails.ts"])).trim().split("\n")).toEqual([
    "blocked: Leave card numbers out.",
    "ok: Sent to sales@example.com.",
    "denied: Mail may go only to example.com.",
    "Sales has it. For the press, call [phone].",
  ]);
});
