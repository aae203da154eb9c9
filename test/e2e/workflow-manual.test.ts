import { execFile } from "node:child_process";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { promisify } from "node:util";
import { jobClient } from "isolane/client";
import { fakeProvider } from "isolane/testing";
import { Miniflare } from "miniflare";
import { expect, onTestFinished, test } from "vitest";
import { unstable_getMiniflareWorkerOptions as optionsFromConfig } from "wrangler";
import { filesOf, projectOf } from "../support/manual.ts";
import { root } from "../support/setup.ts";

const files = filesOf("hosting-workflows.md");
const patiently = { timeout: 30_000 };
const verdict = { ok: true, notes: "Fine." };

/** Runs the manual's Worker as its wrangler.toml says, and takes a document as far as its sign-off. */
async function reviewAndSignOff(project) {
  const { workerOptions } = optionsFromConfig(project.path("wrangler.toml"));
  const provider = fakeProvider(() => JSON.stringify(verdict));
  const worker = new Miniflare({
    ...workerOptions,
    bindings: { OPENAI_API_KEY: "key", ACCESS_TOKEN: "token" },
    modules: true,
    script: await project.bundle("worker.ts"),
    cf: false,
    async outboundService(request) {
      const init = { method: request.method, headers: [...request.headers], body: await request.text() };
      const reply = await provider.fetch(request.url, init);
      return new Response(await reply.text(), reply) as any;
    },
  });
  onTestFinished(() => worker.dispose());
  const url = new URL("/reviews", await worker.ready);
  expect((await fetch(`${url}/doc-17`)).status).toBe(403);

  const doc = jobClient({ url, id: "doc-17", headers: { authorization: "Bearer token" } });
  await doc.start({ text: "Refunds within 30 days." });
  const unsubscribe = doc.subscribe(() => {});
  const waits = [{ name: "sign-off", data: { legal: verdict, style: verdict } }];
  await expect.poll(() => doc.snapshot, patiently).toMatchObject({ status: "paused", waits });
  unsubscribe();
  await doc.send("sign-off", true);
  const published = async () => (await worker.getKVNamespace("PUBLISHED")).get("doc-17");
  return { doc, provider, published };
}

test("the document review waits for its sign-off, and then sleeps for a day", async () => {
  const { doc, published } = await reviewAndSignOff(projectOf(files));
  onTestFinished(doc.subscribe(() => {}));
  await expect.poll(() => doc.snapshot.waits, patiently).toMatchObject([{ name: "embargo", sleep: true }]);
  expect((doc.snapshot.waits[0]!.until! - Date.now()) / 3_600_000).toBeCloseTo(24, 1);
  expect(await published()).toBeNull();
});

test("with a shorter day, it publishes with no request", async () => {
  const shorter = files.map(({ name, text }) => ({ name, text: text.replace("24 * 60 * 60 * 1000", "1500") }));
  const { provider, published } = await reviewAndSignOff(projectOf(shorter));
  await expect.poll(published, patiently).toBe("Refunds within 30 days.");
  expect(provider.requests.length).toBe(2);
});

test("wrangler accepts its configuration", async () => {
  const project = projectOf(files);
  writeFileSync(project.path("worker.ts"), await project.bundle("worker.ts"));
  const wrangler = join(root, "node_modules/.bin/wrangler");
  const { stdout } = await promisify(execFile)(wrangler, ["deploy", "--dry-run"], { cwd: project.path(".") });
  expect(stdout).toMatch(/env\.REVIEW.*\n.*env\.PUBLISHED/);
});
