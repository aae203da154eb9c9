import type { FakeRequest } from "isolane/testing";
import type { Browser, Page } from "playwright";
import { afterAll, afterEach, beforeAll, describe, expect, test } from "vitest";
import {
  button,
  cutOff,
  expectAccessible,
  expectList,
  expectStates,
  expectText,
  expectThread,
  messageBox,
  newVisitor,
  openTab,
  post,
  routesOf,
  say,
  screens,
  sidebar,
  startPlayground,
  startProvider,
  stored,
} from "../playground/support.ts";
import { launchChromium } from "../support/e2e.ts";
import { findChromium } from "../support/setup.ts";

const chromium = findChromium();
const has = (text: string) => expect.stringContaining(text);
const KEY = "sk-test-0123456789abcdef";
const patiently = { timeout: 30_000 };

let browser: Browser;
let provider: Awaited<ReturnType<typeof startProvider>>;
let app: Awaited<ReturnType<typeof startPlayground>>;
/** Turns that the provider gives before it goes back to its script. */
const next: object[] = [];

function script({ messages }: FakeRequest) {
  const { role, text } = messages.at(-1)!;
  if (next[0]) return next.shift()!;
  if (role === "tool") return "Result read";
  if (/Slow|Research night/.test(text)) return { text: ["One ", "two ", "[held] ", "three"] };
  if (text === "Book") return { calls: [{ name: "book_hotel", input: { city: "Oslo", nights: 2 } }] };
  return { text: `Heard ${text}`, usage: { input: 10, output: 5 } };
}

async function sayAndWait(page: Page, words: string) {
  await say(page, words);
  await expectThread(page).toContain(`Heard ${words}`);
  await button(page, "Stop").waitFor({ state: "detached" });
}

async function saySlow(page: Page) {
  await say(page, "Slow");
  await expectThread(page).toContain("One two");
}

async function saveKey(page: Page) {
  await page.getByLabel("Model", { exact: true }).selectOption("browser.own");
  await page.getByLabel("Model name").fill("local");
  await page.getByLabel("API key").fill(KEY);
  await page.getByLabel("Base URL").fill(`${provider.url}/v1`);
  await button(page, "Save").click();
  await button(page, "Your key").waitFor();
}

const focused = (page: Page) =>
  page.evaluate(() => document.activeElement!.ariaLabel ?? document.activeElement!.tagName);

describe.skipIf(!chromium)("the playground when things go wrong", () => {
  beforeAll(async () => {
    provider = await startProvider(script, KEY);
    const vars = { OPENAI_API_KEY: KEY, OPENAI_BASE_URL: `${provider.url}/v1`, MODEL: "local", PRICE: "1000,1000" };
    const more = { ANTHROPIC_API_KEY: KEY, ANTHROPIC_BASE_URL: vars.OPENAI_BASE_URL, ANTHROPIC_PRICE: vars.PRICE };
    [app, browser] = await Promise.all([startPlayground({ ...vars, ...more }), launchChromium(chromium!)]);
  });
  afterEach(() => {
    next.length = 0;
    provider.release();
    expect(provider.fake.refusals.splice(0)).toEqual([]);
  });
  afterAll(() => Promise.all([browser?.close(), provider?.stop(), app?.stop()]));

  describe.each(Object.entries(screens))("on a %s", (size, screen) => {
    const visit = async () => openTab(await newVisitor(browser, screen), app.url);

    test("a denial replaces an approval that did not get through", async () => {
      const page = await visit();
      await say(page, "Book");
      await button(page, "Approve").waitFor();
      const reconnect = await cutOff(page, "**/runs");
      await button(page, "Approve").click();
      await expectText(page, "[role=alert] p").toEqual(["The server could not be reached. Check your connection."]);
      await expectAccessible(page, "approval");
      let failedTries = 0;
      page.on("requestfailed", (request) => request.postData()?.includes('"approved":false') && failedTries++);
      await button(page, "Deny").click();
      await expect.poll(() => failedTries, patiently).toBe(4);
      await reconnect();
      await button(page, "Try again").click();
      await expectThread(page).toContain("Result read");
      expect(await stored(page)).toEqual(["Book", "denied", "Result read"]);
    });

    test("a double click acts once, and on Send stops nothing", async () => {
      const page = await visit();
      const before = provider.fake.requests.length;
      await page.getByRole("button", { name: "Where should I go" }).dblclick();
      await button(page, "Regenerate").dblclick();
      await expect.poll(() => provider.fake.requests.length, patiently).toBe(before + 2);
      await button(page, "Regenerate").waitFor();
      next.push({ error: { status: 400 } });
      await say(page, "Again");
      await button(page, "Try again").dblclick();
      await expectThread(page).toContain("Heard Again");
      await messageBox(page).fill("Slow");
      await button(page, "Send").dblclick({ delay: 60 });
      await expectThread(page).toContain("One two");
      provider.release();
      await expectThread(page).toContain("One two [held] three");
      expect(provider.fake.requests.length - before).toBe(5);
    });

    test("a message sent during an answer is marked, outlives a reload, and can be edited or withdrawn", async () => {
      const page = await visit();
      await saySlow(page);
      await say(page, "Second");
      await say(page, "Third");
      await page.reload();
      await expectText(page, ".unsent small").toEqual(["Waiting to be sent", "Waiting to be sent"]);
      await expectAccessible(page, "outbox");
      await button(page, "Withdraw").last().click();
      await page.locator(".unsent").getByRole("button", { name: "Edit" }).click();
      await page.getByLabel("Edit your message").fill("Better");
      await button(page, "Save and send").click();
      provider.release();
      await expectThread(page).toEqual(["Slow", has("three"), "Better", "Heard Better"]);
    });

    test("a failed send stays through another send and a reload, until it is delivered", async () => {
      const page = await visit();
      const reconnect = await cutOff(page, "**/runs");
      await say(page, "First");
      await expectText(page, ".unsent small").toEqual(["Not sent"]);
      await reconnect();
      await sayAndWait(page, "Second");
      await page.reload();
      await expectText(page, ".unsent .bubble").toEqual(["First"]);
      await button(page, "Try again").click();
      await expectThread(page).toEqual(["Second", "Heard Second", "First", "Heard First"]);
    });

    test("an edit that fails leaves the thread as it was, and is kept", async () => {
      const page = await visit();
      await sayAndWait(page, "Old");
      const reconnect = await cutOff(page, "**/runs");
      await button(page, "Edit").click();
      await page.getByLabel("Edit your message").fill("New");
      await button(page, "Save and send").click();
      await expectText(page, ".unsent small").toEqual([has("Not sent")]);
      await expectThread(page).toEqual(["Old", "Heard Old", "New"]);
      expect(await stored(page)).toEqual(["Old", "Heard Old"]);
      await reconnect();
      await button(page, "Try again").click();
      await expectThread(page).toEqual(["New", "Heard New"]);
    });

    test("a failed or stopped run carries on with its booking, and taking that back asks first", async () => {
      const page = await visit();
      await sayAndWait(page, "Hi");
      await say(page, "Book");
      await button(page, "Approve").waitFor();
      next.push(...Array(3).fill({ error: { status: 500, headers: { "retry-after-ms": "1" } } }));
      await button(page, "Approve").click();
      await button(page, "Try again").click();
      await expectThread(page).toContain("Result read");
      const whole = ["Hi", "Heard Hi", "Book", "ok", "Result read"];
      expect(await stored(page)).toEqual(whole);

      await button(page, "Regenerate").first().click();
      await expectText(page, "dialog :is(p, li)").toEqual([
        has("1 later message"),
        has("(Oslo, 2) has already been done"),
      ]);
      await expectAccessible(page, "confirm");
      await button(page, "Cancel").click();
      expect(await stored(page)).toEqual(whole);
      await button(page, "Regenerate").first().click();
      await button(page, "Replace").click();
      await expectThread(page).toEqual(["Hi", "Heard Hi"]);

      await saySlow(page);
      await button(page, "Stop").click();
      await button(page, "Carry on").waitFor();
      next.push({ text: "The rest" });
      await button(page, "Carry on").click();
      await expectThread(page).toContain("The rest");
    });

    test("a conversation that is deleted while a send waits stays deleted, in every tab", async () => {
      const page = await visit();
      await saySlow(page);
      const routes = routesOf(page);
      const other = await openTab(page.context(), page.url());
      await expectThread(other).toContain("One two");
      await say(page, "Waiting");
      const nav = await sidebar(page);
      await nav.getByRole("link", { name: "Slow" }).hover();
      await button(page, "Delete Slow").click();
      await button(page, "Delete").click();
      await other.getByText("This conversation has been deleted").waitFor();
      await expectThread(other).toEqual([]);
      await page.goBack();
      await page.reload();
      await page.getByText("What shall we try?").waitFor();
      for (const each of [page, other]) await expectList(each).toEqual([]);
      expect(await stored(page, routes)).toEqual([]);
    });

    test("a Retry-After is kept and shown, and a Stop that failed is tried again", async () => {
      const page = await visit();
      await saySlow(page);
      const reconnect = await cutOff(page, "**/stop");
      await button(page, "Stop").click();
      await button(page, "Try again").waitFor();
      await reconnect();
      await button(page, "Try again").click();
      await expectText(page, ".reply > small").toEqual(["Stopped here."]);

      let posts = 0;
      await page.route("**/runs", (route) => {
        posts++;
        return route.fulfill({ status: 429, headers: { "retry-after": "60" } });
      });
      await say(page, "Later");
      await expectText(page, ".waiting").toEqual([expect.stringMatching(/Trying again in [2-5][0-8] s/)]);
      expect(posts).toBe(1);
    });

    test("a slow load, a provider that is tried again and one that hangs each say so", async () => {
      const page = await visit();
      next.push({ error: { status: 503, headers: { "retry-after": "2" } } }, { stallAfter: 0 });
      await say(page, "Hang");
      await expectText(page, ".waiting").toEqual([has("Trying again in")]);
      await expectText(page, ".waiting").toEqual([has("Waiting for the model")]);
      await button(page, "Stop").click();
      await page.route("**/messages*", () => {});
      await page.reload();
      await expectText(page, "[role=status]").toEqual(["Loading the conversation…"]);
    });

    test("a file that the model did not get is marked", async () => {
      const page = await visit();
      const file = { name: "photos.zip", mimeType: "application/zip", buffer: Buffer.from([80, 75, 3, 4, 0, 255]) };
      await page.locator("[type=file]").setInputFiles(file);
      await say(page, "Look");
      await expectText(page, ".omitted").toEqual([has("The model did not get photos.zip")]);
    });

    test("a long conversation opens on its end, and older messages load in place on scrolling", async () => {
      const page = await visit();
      await sayAndWait(page, "0");
      for (let turn = 1; turn < 30; turn++) await post(page, `${routesOf(page)}/runs`, { input: `${turn}` });
      await page.reload();
      await expectText(page, ".bubble").toHaveLength(20);
      const top = await page.evaluate(() => {
        document.querySelector(".scroller")!.scrollTop = 0;
        return document.querySelector(".bubble")!.getBoundingClientRect().top;
      });
      await expectText(page, ".bubble").toHaveLength(30);
      expect(Math.abs((await page.getByText("10", { exact: true }).boundingBox())!.y - top)).toBeLessThan(2);
    });

    test("a draft stays through a change of conversation, model or access code", async () => {
      const page = await visit();
      await sayAndWait(page, "Hi");
      await messageBox(page).fill("Half a thought");
      await (await sidebar(page)).getByRole("button", { name: "New chat" }).click();
      await expect.poll(() => messageBox(page).inputValue()).toBe("");
      await (await sidebar(page)).getByRole("link", { name: "Hi" }).click();
      await expect.poll(() => messageBox(page).inputValue()).toBe("Half a thought");

      // The Worker's replies to a pass for an earlier code.
      const welcome = await (await page.request.get(`${app.url}/api/welcome`)).json();
      await page.route("**/api/**", async (route) => {
        const path = new URL(route.request().url()).pathname;
        if (path === "/api/welcome") return route.fulfill({ json: { ...welcome, door: "locked" } });
        if (path !== "/api/unlock") return route.fulfill({ status: 401, json: { error: { code: "locked" } } });
        await route.fulfill({ json: { ok: true } });
      });
      await button(page, "Regenerate")
        .click({ timeout: 2000 })
        .catch(() => {});
      await page.getByLabel("Access code").fill("new code");
      await page.unroute("**/api/**");
      await page.route("**/api/unlock", (route) => route.fulfill({ json: { ok: true } }));
      await page.keyboard.press("Enter");
      expect(await messageBox(page).inputValue()).toBe("Half a thought");

      await page.getByLabel("Model").selectOption("browser.demo");
      await page.getByText("What shall we try?").waitFor();
      await page.reload();
      expect(await messageBox(page).inputValue()).toBe("Half a thought");
    });

    test("an empty reply, a wrong model name and someone else's link each have words and a way on", async () => {
      const page = await visit();
      next.push({ text: "" });
      await say(page, "Nothing");
      await expectText(page, ".reply").toEqual([has("empty answer")]);
      await button(page, "Regenerate").waitFor();
      next.push({ error: { status: 404, code: "model_not_found" } });
      await say(page, "Hi");
      await expectText(page, "[role=alert]").toEqual([has("check the model name, the base URL and the key")]);

      const stranger = await (await newVisitor(browser, screen)).newPage();
      const asked: string[] = [];
      stranger.on("request", (request) => asked.push(request.url()));
      await stranger.goto(page.url());
      await button(stranger, "Start your own").click();
      await sayAndWait(stranger, "Mine");
      expect(asked.filter((url) => url.startsWith(routesOf(page)))).toEqual([]);
    });

    test("ranges, line breaks and costs show rightly, with the failed tries", async () => {
      const page = await visit();
      const text = "5~10 and 20~30\nnext ~~gone~~";
      next.push({ text, usage: { input: 1000, output: 245 } });
      await say(page, "Ranges");
      await expectThread(page).toContain("5~10 and 20~30\nnext gone");
      await expectText(page, "del").toEqual(["gone"]);
      await expectText(page, "article footer").toEqual([has("$1.245")]);

      // Anthropic reports the input and one token of output before it writes, so a try that fails has a known cost.
      await page.getByLabel("Model").selectOption("anthropic");
      next.push({ text: "Cut", usage: { input: 100, output: 0 }, errorAfter: 3 });
      await sayAndWait(page, "Twice");
      await expectText(page, "article footer").toEqual([has("$1.245"), has("$0.116 · with failed tries")]);
      await expectText(page, ".composer > small").toEqual([has("This chat has cost $1.361.")]);
    });

    test("Escape stops after a suggestion or an edit, and the focus is never dropped", async () => {
      const page = await visit();
      const home = size === "phone" ? "MAIN" : "Message";
      await page.getByRole("button", { name: "Research night" }).press("Enter");
      await expectThread(page).toContain("One two");
      expect(await focused(page)).toBe(home);
      await page.keyboard.press("Escape");
      await button(page, "Carry on").waitFor();

      await button(page, "Edit").press("Enter");
      await page.getByLabel("Edit your message").fill("Slow");
      await button(page, "Save and send").press("Enter");
      await expectThread(page).toEqual(["Slow", "One two"]);
      expect(await focused(page)).toBe(home);
      await page.keyboard.press("Escape");
      await button(page, "Carry on").waitFor();

      await say(page, "Book");
      await button(page, "Deny").press("Enter");
      await expectThread(page).toContain("Result read");
      expect(await focused(page)).toBe(home);
    });

    test("a second tab asks for the key, for the same server, and takes over from one that closes", async () => {
      const first = await visit();
      await saveKey(first);
      await sayAndWait(first, "Hi");
      const second = await openTab(first.context(), first.url());
      await say(second, "Kept");
      expect(await second.getByLabel("Base URL").inputValue()).toBe(`${provider.url}/v1`);
      await expectAccessible(second, "key");
      await button(second, "Cancel").click();
      expect(await messageBox(second).inputValue()).toBe("Kept");
      await expectThread(second).toEqual(["Hi", "Heard Hi"]);

      await saySlow(first);
      await button(second, "Stop").waitFor();
      next.push({ text: "Taken over" });
      await first.close();
      await second.getByLabel("API key").fill(KEY);
      await button(second, "Save").click();
      await expectThread(second).toEqual(["Hi", "Heard Hi", "Slow", "Taken over"]);
    });

    test("after a crash in a booking, the demo says that its outcome is unknown", async () => {
      const page = await visit();
      await page.getByLabel("Model").selectOption("browser.demo");
      await say(page, "Book a hotel");
      // The booking's own timer never fires, so the reload is sure to cut it off.
      await page.evaluate(
        "{ const set = setTimeout; setTimeout = (f, ms, ...rest) => set(f, ms === 900 ? 1e6 : ms, ...rest); 0 }",
      );
      await button(page, "Approve").click();
      await expectStates(page).toEqual(["Running"]);
      await page.reload();
      await expectThread(page).toContainEqual(has("its outcome is unknown"));
    });
  });

  test("on a phone, buttons fit a finger, an edit stays in view, and rotating closes the drawer", async () => {
    const page = await openTab(await newVisitor(browser, screens.phone), app.url);
    for (const words of ["One", "Two", "Three"]) await sayAndWait(page, words);
    const sides = await page
      .locator("button:visible, select")
      .evaluateAll((all: HTMLElement[]) => all.flatMap((each) => [each.offsetWidth, each.offsetHeight]));
    expect(Math.min(...sides)).toBeGreaterThanOrEqual(44);

    await button(page, "Edit").first().tap();
    await page.setViewportSize({ width: 375, height: 330 });
    const edge = (selector: string, side: "top" | "bottom") =>
      page.locator(selector).evaluate((box, side) => box.getBoundingClientRect()[side], side);
    await page.evaluate(() => new Promise((drawn) => requestAnimationFrame(() => requestAnimationFrame(drawn))));
    expect(await edge(".thread .box", "top")).toBeGreaterThanOrEqual(await edge("header", "bottom"));
    expect(await edge(".thread .box", "bottom")).toBeLessThanOrEqual(await edge(".composer", "top"));
    await page.setViewportSize(screens.phone.viewport);

    await sidebar(page);
    await expectAccessible(page, "drawer");
    await page.keyboard.press("Escape");
    await expect.poll(() => focused(page)).toBe("Conversations");
    await sidebar(page);
    await page.setViewportSize({ width: 844, height: 390 });
    await page.locator(".scrim, [inert]").first().waitFor({ state: "detached" });
  });

  test("with storage that is full, a message is still typed and sent", async () => {
    const visitor = await newVisitor(browser);
    await visitor.addInitScript(
      "Storage.prototype.setItem = () => { throw new DOMException('', 'QuotaExceededError') }",
    );
    const page = await openTab(visitor, app.url);
    await sayAndWait(page, "Hi");
    await expectList(page).toEqual(["Hi"]);
  });
});
