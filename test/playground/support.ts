import { spawn } from "node:child_process";
import { once } from "node:events";
import { writeFileSync } from "node:fs";
import { createServer } from "node:http";
import type { AddressInfo } from "node:net";
import { join } from "node:path";
import { text } from "node:stream/consumers";
import { stripVTControlCharacters } from "node:util";
import { type FakeScript, fakeProvider } from "isolane/testing";
import type { Browser, BrowserContext, Page } from "playwright";
import { expect, onTestFinished, vi } from "vitest";
import { freePort, tempFolder } from "../support/e2e.ts";
import { root } from "../support/setup.ts";

/** `npm start`, with these variables in place of whatever .dev.vars holds, so that no real key is ever used. */
export async function startPlayground(vars: Record<string, string> = {}, flags: string[] = []) {
  const folder = tempFolder();
  const file = join(folder.path, "vars");
  writeFileSync(
    file,
    Object.entries(vars).reduce((all, [name, value]) => `${all}${name}=${value}\n`, ""),
  );
  const port = await freePort();
  const own = ["--port", `${port}`, "--inspector-port", "0", "--persist-to", folder.path, "--env-file", file];
  const child = spawn(process.execPath, [join(root, "scripts/start.mjs"), ...own, ...flags], { detached: true });
  let log = "";
  for (const output of [child.stdout, child.stderr]) output.on("data", (chunk) => (log += chunk));
  const exited = once(child, "exit");

  async function stop() {
    if (child.exitCode === null) process.kill(-child.pid!, "SIGTERM");
    await exited;
    folder.remove();
  }

  const url = `http://127.0.0.1:${port}`;
  const serving = async () => {
    expect(stripVTControlCharacters(log)).toContain("Ready on");
    expect((await fetch(`${url}/api/welcome`)).status).toBe(200);
  };
  await vi.waitFor(serving, { timeout: 120_000, interval: 200 }).catch(async (error) => {
    await stop();
    throw error;
  });
  return { url, stop };
}

/** The strict fake provider on a loopback port. A piece with "[held]" in it waits for `release()`. */
export async function startProvider(script: FakeScript, apiKey: string) {
  const fake = fakeProvider(script, { apiKey });
  const strays: string[] = [];
  const held: (() => void)[] = [];
  const server = createServer(async (request, response) => {
    response.setHeader("access-control-allow-origin", "*");
    response.setHeader("access-control-allow-headers", request.headers["access-control-request-headers"] ?? "");
    if (request.method === "GET") strays.push(request.url!);
    if (request.method !== "POST") return response.end();
    const init = { method: "POST", headers: request.headers as Record<string, string>, body: await text(request) };
    const reply = await fake.fetch(`${url}${request.url}`, init);
    response.writeHead(reply.status, Object.fromEntries(reply.headers));
    for await (const chunk of reply.body as any) {
      if (Buffer.from(chunk).includes("[held]")) await new Promise<void>((resolve) => held.push(resolve));
      response.write(chunk);
    }
    response.end();
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  const url: string = `http://127.0.0.1:${(server.address() as AddressInfo).port}`;
  return {
    url,
    fake,
    strays,
    release() {
      for (const resolve of held.splice(0)) resolve();
    },
    stop() {
      server.closeAllConnections();
      server.close();
    },
  };
}

/** A browser profile of its own. The test fails if a page of it throws or breaks the content security policy. */
export async function newVisitor(browser: Browser, options = {}) {
  const context = await browser.newContext(options);
  const faults: string[] = [];
  context.on("weberror", (fault) => faults.push(String(fault.error())));
  context.on("console", (line) => /Content.Security/i.test(line.text()) && faults.push(line.text()));
  onTestFinished(async () => {
    await context.close();
    expect(faults).toEqual([]);
  });
  return context;
}

export async function openTab(visitor: BrowserContext, url: string) {
  const page = await visitor.newPage();
  await page.goto(url);
  return page;
}

export const button = (page: Page, name: string) => page.getByRole("button", { name, exact: true });

export async function say(page: Page, words: string) {
  await page.getByRole("textbox", { name: "Message", exact: true }).fill(words);
  await page.keyboard.press("Enter");
}

const shown = (page: Page, selector: string) =>
  expect.poll(async () => (await page.locator(selector).allInnerTexts()).map((each) => each.trim()), {
    timeout: 30_000,
  });

/** The text of each message, both the user's and the model's. */
export const expectThread = (page: Page) => shown(page, ".bubble, .markdown");
export const expectStates = (page: Page) => shown(page, ".timeline .state");
export const expectList = (page: Page) => shown(page, "nav li a");
export const expectText = (page: Page, selector: string) => shown(page, selector);
