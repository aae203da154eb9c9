import { spawn } from "node:child_process";
import { once } from "node:events";
import { readFileSync, writeFileSync } from "node:fs";
import { createServer } from "node:http";
import { createRequire } from "node:module";
import type { AddressInfo } from "node:net";
import { join } from "node:path";
import { text } from "node:stream/consumers";
import { stripVTControlCharacters } from "node:util";
import { textOf } from "isolane";
import { type FakeScript, fakeProvider } from "isolane/testing";
import type { Browser, BrowserContext, Page } from "playwright";
import { expect, onTestFinished, vi } from "vitest";
import { freePort, tempFolder } from "../support/e2e.ts";
import { root } from "../support/setup.ts";

/** `npm start`, with these variables in place of whatever .dev.vars holds, so that no real key is ever used. */
export async function startPlayground(vars: Record<string, string> = {}, flags: string[] = [], state?: string) {
  const folder = tempFolder();
  const file = join(folder.path, "vars");
  writeFileSync(
    file,
    Object.entries(vars).reduce((all, [name, value]) => `${all}${name}=${value}\n`, ""),
  );
  const port = await freePort();
  const own = ["--port", `${port}`, "--inspector-port", "0", "--persist-to", state ?? folder.path, "--env-file", file];
  const child = spawn(process.execPath, [join(root, "scripts/start.mjs"), ...own, ...flags], { detached: true });
  let log = "";
  for (const output of [child.stdout, child.stderr]) output.on("data", (chunk) => (log += chunk));
  const exited = once(child, "exit");
  const url = `http://127.0.0.1:${port}`;
  // When wrangler's proxy loses its connection to the Worker, it holds a GET until the next request comes.
  const nextRequest = setInterval(() => fetch(`${url}/icon.svg`, { method: "HEAD" }).catch(() => {}), 2000);

  async function stop() {
    clearInterval(nextRequest);
    if (child.exitCode === null && !child.signalCode) process.kill(-child.pid!, "SIGTERM");
    await exited;
    folder.remove();
  }

  const serving = async () => {
    expect(stripVTControlCharacters(log)).toContain("Ready on");
    expect((await fetch(`${url}/api/welcome`)).status).toBe(200);
  };
  await vi.waitFor(serving, { timeout: 120_000, interval: 200 }).catch(async (error) => {
    await stop();
    throw error;
  });
  return { url, stop, log: () => stripVTControlCharacters(log) };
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

export const messageBox = (page: Page) => page.getByRole("textbox", { name: "Message", exact: true });

export const screens = {
  desktop: { viewport: { width: 1280, height: 800 } },
  phone: { viewport: { width: 375, height: 667 }, hasTouch: true, isMobile: true },
};

const isPhone = (page: Page) => page.viewportSize()!.width === screens.phone.viewport.width;

export async function say(page: Page, words: string) {
  await messageBox(page).fill(words);
  if (isPhone(page)) await button(page, "Send").click();
  else await page.keyboard.press("Enter");
}

/** The list of conversations, which a phone has to open first. */
export async function sidebar(page: Page) {
  const nav = page.getByRole("navigation");
  if (isPhone(page) && !(await nav.isVisible())) await button(page, "Conversations").click();
  return nav;
}

/** The routes of the conversation that the page has open. */
export const routesOf = (page: Page) => page.url().replace("/#", "/api/chat/");

/** What the server has stored of it, a line for each message: a result's status, or else the text. */
export async function stored(page: Page, routes = routesOf(page)): Promise<string[]> {
  const { messages } = await (await page.request.get(`${routes}/messages`)).json();
  return messages.map((message: any) => message.status ?? textOf(message)).filter(Boolean);
}

/** Posts with this page's or visitor's cookies. `wrangler dev` drops a POST now and then, with a 503. */
export async function post({ request }: Page | BrowserContext, url: string, data: unknown) {
  const reply = await request.post(url, { data });
  return reply.status() === 503 ? request.post(url, { data }) : reply;
}

/** Until the returned function is called, these requests fail as they do with no network. */
export async function cutOff(page: Page, pattern = "**/api/**") {
  await page.route(pattern, (route) => route.abort());
  return () => page.unroute(pattern);
}

const axeSource = readFileSync(createRequire(import.meta.url).resolve("axe-core/axe.min.js"), "utf8");

/** In light and dark, axe finds nothing serious and nothing overflows. With SCREENSHOTS set to a folder, it saves both. */
export async function expectAccessible(page: Page, name: string) {
  await page.evaluate(axeSource);
  for (const colorScheme of ["light", "dark"] as const) {
    await page.emulateMedia({ colorScheme, reducedMotion: "reduce" });
    const { violations } = await page.evaluate<any>("axe.run({ preload: false, resultTypes: ['violations'] })");
    const serious = violations.filter(({ impact }: any) => impact === "serious" || impact === "critical");
    expect(serious.map(({ id, nodes }: any) => `${colorScheme} ${id}: ${nodes[0].html}`)).toEqual([]);
    const file = `${name}-${page.viewportSize()!.width}-${colorScheme}.png`;
    if (process.env.SCREENSHOTS) await page.screenshot({ path: join(process.env.SCREENSHOTS, file) });
  }
  const overflow = () =>
    Math.max(...[...document.querySelectorAll("html, .scroller")].map((box) => box.scrollWidth - box.clientWidth));
  expect(await page.evaluate(overflow)).toBe(0);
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
