import { execFile } from "node:child_process";
import { existsSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { promisify } from "node:util";
import { textOf } from "isolane";
import { fakeProvider, scriptedModel } from "isolane/testing";
import { Miniflare } from "miniflare";
import { describe, expect, onTestFinished, test } from "vitest";
import { unstable_getMiniflareWorkerOptions as optionsFromConfig } from "wrangler";
import { launchChromium } from "../support/e2e.ts";
import { filesOf, projectOf } from "../support/manual.ts";
import { findChromium, root } from "../support/setup.ts";

const chromium = findChromium();
const soon = { timeout: 30_000 };

/** Runs a project's Worker as its wrangler.toml says, with its tables made. */
async function serve(project, { bindings = {}, ...extra } = {}) {
  const { workerOptions } = optionsFromConfig(project.path("wrangler.toml"));
  const script = await project.bundle("worker.ts");
  const worker = new Miniflare({
    ...workerOptions,
    bindings: { ...workerOptions.bindings, ...bindings },
    modules: true,
    script,
    cf: false,
    ...extra,
  });
  onTestFinished(() => worker.dispose());
  if (existsSync(project.path("schema.sql"))) {
    await (await worker.getD1Database("DB")).exec(readFileSync(project.path("schema.sql"), "utf8").trim());
  }
  async function as(user, path, body?, method = body ? "POST" : "GET") {
    const headers = { "x-user": user, "content-type": "application/json" };
    const response = await worker.dispatchFetch(`http://localhost${path}`, {
      method,
      headers,
      body: JSON.stringify(body),
    });
    const text = await response.text();
    return { status: response.status, text, json: () => JSON.parse(text) };
  }
  return { worker, as, read: async (user, path) => (await as(user, path)).json() };
}

describe("the tutorial", () => {
  const files = filesOf("tutorial.md");
  const withStandIn = files.slice(0, -1);

  async function openPage(project, extra?) {
    writeFileSync(project.path("public/page.js"), await project.bundle("page.tsx", { jsx: "transform" }));
    const { worker } = await serve(project, extra);
    const browser = await launchChromium(chromium!);
    onTestFinished(() => browser.close());
    const page = await browser.newPage();
    page.on("dialog", (dialog) => dialog.accept("open-sesame"));
    await page.goto(String(await worker.ready));
    await page.getByLabel("Message").fill("Please refund my order");
    await page.getByRole("button", { name: "Send" }).click();
    return { page, worker };
  }

  test("its script prints what the page shows", async () => {
    const project = projectOf(withStandIn);
    writeFileSync(project.path("try.mjs"), await project.bundle("try.ts"));
    const { stdout } = await promisify(execFile)(process.execPath, [project.path("try.mjs")]);
    expect(stdout).toBe("paused refund\ncompleted The shop says: Order A-17 is refunded.\n");
  });

  test.skipIf(!chromium)("an approval waits through a reload, and a stranger is refused", async () => {
    const { page, worker } = await openPage(projectOf(withStandIn));
    await page.getByRole("button", { name: "Approve" }).waitFor();
    await page.reload();
    await page.getByRole("button", { name: "Approve" }).click();
    await expect.poll(() => page.textContent("main"), soon).toContain("Shop: The shop says: Order A-17 is refunded.");
    expect((await worker.dispatchFetch("http://localhost/chat/any/messages")).status).toBe(403);
  });

  test.skipIf(!chromium)("a wrong password is asked for again after a reload", async () => {
    const { page } = await openPage(projectOf(withStandIn));
    await page.getByRole("button", { name: "Approve" }).waitFor();
    await page.evaluate(() => sessionStorage.setItem("password", "mistyped"));
    await page.reload();
    await page.getByRole("alert").waitFor();
    await page.reload();
    await expect.poll(() => page.textContent("main"), soon).toContain("Allow refund");
  });

  test.skipIf(!chromium)("the real model gets the key from the Worker's secrets", async () => {
    const fake = fakeProvider(["Which order?"], { apiKey: "sk-tutorial" });
    async function outboundService(request) {
      const init = { method: "POST", headers: Object.fromEntries(request.headers), body: await request.text() };
      const reply = await fake.fetch(request.url, init);
      return new Response(await reply.text(), reply);
    }
    const { page } = await openPage(projectOf(files), { bindings: { OPENAI_API_KEY: "sk-tutorial" }, outboundService });
    await expect.poll(() => page.textContent("main"), soon).toContain("Shop: Which order?");
    expect(fake.requests.map(({ url }) => url)).toEqual(["https://api.openai.com/v1/responses"]);
  });
});

test("the list has each user's own conversations, newest first, and loses a deleted one", async () => {
  const { as, read } = await serve(projectOf(filesOf("recipes/conversations.md")));
  const titles = async (user) => (await read(user, "/chats")).map(({ title }) => title);
  await as("ann", "/chat/ann:1/runs", { input: "Kettles" });
  await as("ann", "/chat/ann:1/runs", { input: "More on kettles" });
  await expect.poll(() => titles("ann"), soon).toEqual(["Kettles"]);
  await as("ann", "/chat/ann:2/runs", { input: "Toasters" });
  await as("bob", "/chat/bob:1/runs", { input: "Pans" });
  await expect.poll(() => titles("ann"), soon).toEqual(["Toasters", "Kettles"]);
  expect((await as("bob", "/chat/ann:1/messages")).status).toBe(403);

  await as("ann", "/chat/ann:2", undefined, "DELETE");
  await expect.poll(() => titles("ann"), soon).toEqual(["Kettles"]);
});

test("only staff can approve the refund, which waits while the customer chats on", async () => {
  const { as, read } = await serve(projectOf(filesOf("recipes/staff-approval.md")));
  await as("ann", "/chat/ann:1/runs", { input: "Please refund my order." });
  await as("ann", "/chat/ann:1/runs", { input: "Any news?" });
  await expect.poll(() => read("staff", "/approvals"), soon).toMatchObject([{ conversation: "ann:1", tool: "refund" }]);
  const [{ callId }] = await read("staff", "/approvals");
  const answers = [{ callId, approved: true }];
  expect((await as("ann", "/approvals")).status).toBe(403);
  expect((await as("ann", "/chat/ann:1/runs", { answers })).status).toBe(403);

  await as("staff", "/chat/ann:1/runs", { answers });
  const lastTwo = async () => (await read("ann", "/chat/ann:1/messages")).messages.slice(-2).map((m) => textOf(m));
  await expect.poll(lastTwo, soon).toEqual(["Order A-17 is refunded to ann.", "Staff have decided: ok."]);
  await expect.poll(() => read("staff", "/approvals"), soon).toEqual([]);
});

test("the quota refuses one user's third message, and nobody else's", async () => {
  const { as } = await serve(projectOf(filesOf("recipes/quotas.md")));
  const send = (user, chat) => as(user, `/chat/${user}:${chat}/runs`, { input: "Hi" });
  expect([(await send("ann", 1)).status, (await send("ann", 2)).status]).toEqual([200, 200]);
  const refused = await send("ann", 1);
  expect([refused.status, refused.json().error.message]).toEqual([402, "You have used today's messages."]);
  expect((await as("ann", "/chat/ann:1/messages")).status).toBe(200);
  expect((await send("bob", 1)).text).toContain("Hello.");
});

test("retrieval finds the nearest passage among the user's own", async () => {
  const project = projectOf(filesOf("recipes/retrieval.md"));
  writeFileSync(project.path("retrieval.mjs"), await project.bundle("retrieval.ts"));
  const { librarian } = await import(project.path("retrieval.mjs"));
  const vectorOf = (text) => [0.1, ...[/cat/i, /rent/i].map((word) => Number(word.test(text)))];
  const model = scriptedModel(({ messages }) =>
    messages.length === 1 ? { calls: [{ name: "search", input: { question: "a cat?" } }] } : textOf(messages.at(-1)),
  );
  const { add, assistant } = librarian(model, { embed: async (texts) => ({ embeddings: texts.map(vectorOf) }) });
  await add("ann", { title: "Lease", url: "/lease", text: "Rent is due.\r\n\r\nCats are allowed." });
  await add("bob", { title: "Diary", url: "/diary", text: "My cat is called Tom." });

  const { text, messages } = await assistant.run("May I keep a cat?", { app: { user: "ann" } });
  expect(text).toMatch(/^Lease: Cats are allowed/);
  expect(text).not.toContain("Tom");
  expect(messages[2].content).toContainEqual({ type: "source", url: "/lease", title: "Lease" });
});

test("the pipeline publishes once in Deno, however often it is run", async () => {
  const project = projectOf(filesOf("recipes/pipeline.md"));
  writeFileSync(project.path("bundle.js"), await project.bundle("main.js"));
  const args = ["run", "--allow-read", "--allow-write", "bundle.js"];
  const run = () => promisify(execFile)(join(root, "node_modules/.bin/deno"), args, { cwd: project.path(".") });
  const completed = "completed /digests/monday\n";
  expect((await run()).stdout).toBe(`Today: billing: I was charged twice. bug: The app crashes.\n${completed}`);
  expect((await run()).stdout).toBe(completed);
});

test("the pipeline asks again only for the ticket that failed", async () => {
  const project = projectOf(filesOf("recipes/pipeline.md"));
  const app = readFileSync(project.path("app.ts"), "utf8");
  const outage = 'console.error("Asked:", text); if (Deno.args[0] && /crashes/.test(text)) return new Error("Down.");';
  writeFileSync(project.path("app.ts"), app.replace("if (instructions", `${outage} $&`));
  writeFileSync(project.path("bundle.js"), await project.bundle("main.js"));
  const args = ["run", "--allow-read", "--allow-write", "bundle.js"];
  const run = (...flags: string[]) =>
    promisify(execFile)(join(root, "node_modules/.bin/deno"), [...args, ...flags], { cwd: project.path(".") });
  await expect(run("outage")).rejects.toMatchObject({ stderr: expect.stringContaining('"tickets/1/label" failed') });
  const { stdout, stderr } = await run();
  expect(stderr).toContain("Asked: The app crashes.");
  expect(stderr).not.toContain("Asked: I was charged twice.");
  expect(stdout).toContain("completed /digests/monday");
});
