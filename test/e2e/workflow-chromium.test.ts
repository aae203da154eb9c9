import { createServer, type ServerResponse } from "node:http";
import type { Browser, Page } from "playwright";
import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { bundle, freePort, launchChromium } from "../support/e2e.ts";
import { findChromium } from "../support/setup.ts";

const chromium = findChromium();
const patiently = { timeout: 30_000 };

describe.skipIf(!chromium)("a job wholly in a page, on IndexedDB", () => {
  const server = createServer();
  const visits: string[] = [];
  let browser: Browser;
  let page: Page;

  /** A payment never returns, so a reload cuts it off. */
  function atDesk(name: string, response: ServerResponse) {
    visits.push(name);
    if (!name.endsWith(".pay")) response.end("done");
  }
  const visitsOf = (id: string) => visits.filter((name) => name.startsWith(id)).sort();

  beforeAll(async () => {
    const script = await bundle("test/e2e/workflow/page.ts");
    const port = await freePort();
    server.on("request", (request, response) => {
      const { pathname } = new URL(request.url!, "http://localhost");
      if (pathname.startsWith("/desk/")) return atDesk(pathname.slice("/desk/".length), response);
      response.setHeader("content-type", pathname === "/page.js" ? "text/javascript" : "text/html");
      response.end(pathname === "/page.js" ? script : '<script type="module" src="/page.js"></script><body>');
    });
    server.listen(port, "127.0.0.1");
    browser = await launchChromium(chromium!);
    page = await browser.newPage();
    await page.goto(`http://127.0.0.1:${port}/`);
  });
  afterAll(async () => {
    await browser?.close();
    server.close().closeAllConnections();
  });

  const output = { filed: "Filed", paid: "abandoned", stock: "done", signed: "signed" };

  test("a page that follows it carries it on after each reload", async () => {
    const shows = (text: string) => expect.poll(() => page.textContent("body"), patiently).toContain(text);
    await page.evaluate(`watch("drawn").start({ sleepMs: 300 })`);
    await shows("running, clerk completed, pay running, stock completed");
    await page.reload();
    await page.evaluate(`void watch("drawn")`);
    await shows("paused, clerk completed, pay abandoned, stock completed, cool-off completed, sign-off waiting");
    await page.reload();
    await page.evaluate(`watch("drawn").send("sign-off", "signed")`);
    await expect.poll(() => page.evaluate("globalThis.output"), patiently).toEqual(output);
    expect(visitsOf("drawn")).toEqual(["drawn.file", "drawn.pay", "drawn.ship", "drawn.stock"]);
  });

  test("with no host, recover() does", async () => {
    await page.evaluate(`void plainJob("plain").run({ sleepMs: 0 })`);
    const steps = () =>
      page.evaluate(`plainJob("plain").status().then((job) => job?.steps.map(({ status }) => status))`);
    await expect.poll(steps, patiently).toEqual(["completed", "running", "completed"]);
    await page.reload();
    await page.evaluate(`plainJob("plain").send("sign-off", "signed")`);
    expect(await page.evaluate(`plainJob("plain").recover()`)).toMatchObject({ status: "completed", output });
    expect(visitsOf("plain")).toEqual(["plain.file", "plain.pay", "plain.ship", "plain.stock"]);
  });
});
