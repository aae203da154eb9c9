import { createServer } from "node:http";
import type { Browser, Page } from "playwright";
import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { memoryFiles } from "../../src/session/files/exports.ts";
import { memoryStore } from "../../src/session/stores/exports.ts";
import { fileStoreSuite } from "../../src/testing/file-store-suite.ts";
import { storeSuite } from "../../src/testing/store-suite.ts";
import { bundle, freePort, launchChromium } from "../support/e2e.ts";
import { findChromium } from "../support/setup.ts";
import { counted } from "./stores/count-up.ts";

const chromium = findChromium();

describe.skipIf(!chromium)("IndexedDB in Chromium", () => {
  const server = createServer();
  let browser: Browser;
  let openTab: () => Promise<Page>;
  let one: Page;
  let two: Page;

  beforeAll(async () => {
    const script = await bundle("test/e2e/stores/page.ts");
    const port = await freePort();
    server.on("request", (request, response) => {
      const isScript = request.url === "/page.js";
      response.setHeader("content-type", isScript ? "text/javascript" : "text/html");
      response.end(isScript ? script : '<script type="module" src="/page.js"></script>');
    });
    server.listen(port, "127.0.0.1");
    browser = await launchChromium(chromium!);
    const context = await browser.newContext();
    openTab = async () => {
      const page = await context.newPage();
      await page.goto(`http://127.0.0.1:${port}/`);
      return page;
    };
    [one, two] = [await openTab(), await openTab()];
  });
  afterAll(async () => {
    await browser?.close();
    server.close();
  });

  test("the store has every optional method", async () => {
    expect(await one.evaluate("Object.keys(store)")).toEqual(expect.arrayContaining(["list", "lock", "watch"]));
  });

  for (const [n, { name }] of storeSuite(memoryStore).entries()) test(name, () => one.evaluate(`cases[${n}].run()`));
  for (const [n, { name }] of fileStoreSuite(memoryFiles).entries())
    test(name, () => one.evaluate(`fileCases[${n}].run()`));

  test("two tabs that race lose and repeat nothing", async () => {
    await Promise.all([one, two].map((tab) => tab.evaluate(`countUp(store, "count", 40)`)));
    expect(await two.evaluate(`store.read("count")`)).toEqual(counted(80));
  });

  test("a lock excludes other tabs until its tab closes", async () => {
    const holder = await openTab();
    await holder.evaluate(`new Promise((held) => store.lock("held", () => new Promise(() => held())))`);
    const probe = (store: string) => two.evaluate(`${store}.lock("held", async () => "ran", { ifAvailable: true })`);
    expect(await probe("store")).toBeUndefined();
    expect(await probe(`indexedDbStore("other")`)).toBe("ran");
    await two.evaluate(`void (globalThis.waiting = store.lock("held", async () => "ran"))`);
    await holder.close();
    expect(await two.evaluate("waiting")).toBe("ran");
  });

  test("a watcher hears another tab's append, and can read it", async () => {
    await two.evaluate(`void (globalThis.heard = new Promise((r) => store.watch("w", () => r(store.read("w")))))`);
    await one.evaluate(`store.append("w", 0, [{ n: 1 }])`);
    expect(await two.evaluate("heard")).toEqual([{ n: 1 }]);
  });
});
