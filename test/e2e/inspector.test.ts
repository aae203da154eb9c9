import { once } from "node:events";
import { readFileSync } from "node:fs";
import type { AddressInfo } from "node:net";
import { serve } from "@hono/node-server";
import axe from "axe-core";
import { Hono } from "hono";
import { inspector } from "isolane/inspector";
import { session } from "isolane/session";
import type { Browser, BrowserContextOptions, Page } from "playwright";
import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { longLog, sample, shopStore } from "../inspector/kit.ts";
import { COMPLAINT, shopAgent } from "../inspector/shop.ts";
import { bundle, launchChromium } from "../support/e2e.ts";
import { findChromium } from "../support/setup.ts";

const chromium = findChromium();
const MARKUP = '<img src="/made"><script>document.title="made"</script>';
const PAGE = `<!doctype html><html lang="en"><title>Notes</title><div id="inspector"></div><script type="module" src="/page.js"></script>`;

describe.skipIf(!chromium)("the inspector in Chromium", () => {
  let browser: Browser;
  let server: ReturnType<typeof serve>;
  let origin: string;

  beforeAll(async () => {
    const store = await shopStore();
    await store.append("long", 0, longLog(10_000));
    await store.append("old", 0, sample("log-v1"));
    await store.append("spoilt", 0, longLog(3).with(6, { v: 1 }));
    await session(shopAgent(), { store, id: MARKUP }).run(MARKUP);
    const inspect = inspector({ store, authorize: () => true });
    const script = await bundle("test/e2e/inspector/page.ts");
    const app = new Hono()
      .get("/admin/inspector", (c) => inspect(c.req.raw))
      .get("/page.js", (c) => c.body(script, 200, { "content-type": "text/javascript" }))
      .get("/app", (c) => c.html(PAGE, 200, { "content-security-policy": "default-src 'self'" }))
      .get("/favicon.ico", (c) => c.body(null, 204));
    server = serve({ fetch: app.fetch, port: 0, hostname: "127.0.0.1", overrideGlobalObjects: false });
    await once(server, "listening");
    origin = `http://127.0.0.1:${(server.address() as AddressInfo).port}`;
    browser = await launchChromium(chromium!);
  });
  afterAll(async () => {
    await browser?.close();
    server?.close();
  });

  async function open(path: string, options?: BrowserContextOptions) {
    const page = await browser.newPage(options);
    const [errors, paths] = [[] as string[], new Set<string>()];
    page.on("console", (message) => message.type() === "error" && errors.push(message.text()));
    page.on("pageerror", (error) => errors.push(error.message));
    page.on("request", (request) => paths.add(new URL(request.url()).pathname));
    await page.goto(origin + path);
    return { page, errors, paths };
  }

  /** What a person does after a complaint: finds the conversation, reads a result, and keeps the turn as a case. */
  async function lookIntoComplaint(page: Page) {
    await page.getByRole("link", { name: "Waiting" }).click();
    await page.getByText("1 of the").waitFor();
    expect(await page.locator("a.id").allTextContents()).toEqual(["chat/ben"]);
    await page.getByRole("link", { name: "All", exact: true }).click();
    await page.getByRole("link", { name: "chat/cleo" }).waitFor();
    await page.getByLabel("Id starts with").fill("chat/a");
    await page.keyboard.press("Enter");
    await page.getByRole("link", { name: "chat/cleo" }).waitFor({ state: "detached" });
    await page.getByRole("link", { name: "chat/ann" }).click();
    await page.getByText("approved by staff-17").waitFor();

    const result = page.getByText("Damaged goods are refunded");
    expect(await result.isVisible()).toBe(false);
    await page.locator(".label", { hasText: "search_docs" }).click();
    expect(await result.isVisible()).toBe(true);
    expect(
      await page
        .locator("rect.model")
        .first()
        .evaluate((bar) => getComputedStyle(bar).fill),
    ).toBe("rgb(105, 65, 198)");

    const [download] = await Promise.all([
      page.waitForEvent("download"),
      page.getByText("Export as a case").first().click(),
    ]);
    expect(download.suggestedFilename()).toBe("chat-ann-turn-1.json");
    expect(JSON.parse(readFileSync(await download.path(), "utf8"))).toMatchObject({ input: COMPLAINT });
  }

  test("on a server, it works under any path, and loads nothing else", async () => {
    const { page, errors, paths } = await open("/admin/inspector");
    await lookIntoComplaint(page);
    expect([errors, [...paths]]).toEqual([[], ["/admin/inspector"]]);
  });

  test("on IndexedDB, it works in a page with a strict CSP, and asks no server", async () => {
    const { page, errors, paths } = await open("/app");
    await lookIntoComplaint(page);
    expect([errors, page.url()]).toEqual([[], `${origin}/app`]);
    expect([...paths].filter((path) => path.startsWith("/") && path !== "/favicon.ico")).toEqual(["/app", "/page.js"]);
  });

  test("it opens 10,000 turns without drawing them all, and goes to any one", async () => {
    const { page } = await open("/admin/inspector?id=long");
    expect(await page.locator(".turn").count()).toBe(10);
    await page.getByLabel("Turn number").fill("4321");
    await page.getByRole("button", { name: "Go" }).click();
    await page.getByRole("heading", { name: "Turn 4,321 Question 4321" }).waitFor();
  });

  test("markup in an id and in a message stays text", async () => {
    const { page, errors } = await open("/admin/inspector");
    await page.getByRole("link", { name: MARKUP }).click();
    await page.getByRole("heading", { name: `Turn 1 ${MARKUP}` }).waitFor();
    expect([await page.locator("img, script").count(), errors]).toEqual([0, []]);
  });

  test.each([
    ["light", 1280],
    ["dark", 1280],
    ["light", 360],
  ] as const)(
    "each page passes axe, and fits: %s, %i pixels wide",
    async (colorScheme, width) => {
      const { page } = await open("/admin/inspector?prefix=chat", { colorScheme, viewport: { width, height: 800 } });
      const ids = ["chat/ann", "chat/cleo", "job/return-1042", "old", "spoilt", "long", "old&entry=2"];
      for (const query of ["", "?view=totals", ...ids.map((id) => `?id=${id}`)]) {
        await page.goto(`${origin}/admin/inspector${query}`);
        await page.evaluate(`document.querySelectorAll("details")[2]?.setAttribute("open", "")`);
        await page.evaluate(axe.source);
        const { violations } = (await page.evaluate("axe.run()")) as axe.AxeResults;
        const found = violations.map(({ id, nodes }) => `${id}: ${nodes[0]?.html} ${nodes[0]?.failureSummary}`);
        expect.soft(found, query).toEqual([]);
        expect.soft(await page.evaluate("document.documentElement.scrollWidth"), query).toBeLessThanOrEqual(width);
      }
    },
    180_000,
  );
});
