import type { FakeRequest } from "isolane/testing";
import type { Browser } from "playwright";
import { afterAll, afterEach, beforeAll, describe, expect, onTestFinished, test } from "vitest";
import {
  button,
  expectList,
  expectStates,
  expectText,
  expectThread,
  newVisitor,
  openTab,
  post,
  routesOf,
  say,
  startPlayground,
  startProvider,
} from "../playground/support.ts";
import { launchChromium } from "../support/e2e.ts";
import { findChromium } from "../support/setup.ts";

const chromium = findChromium();
const has = (text: string) => expect.stringContaining(text);
const KEY = "sk-test-0123456789abcdef";
const PNG = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mP8z8BQDwAEhQGAhKmMIQAAAABJRU5ErkJggg==";

const hostile = (host: string) => `<script>window.ran = 1</script>

<img src="${host}/tag.png" onerror="window.ran = 1"> ![chart](${host}/markdown.png) [click](javascript:window.ran=1)

<code><img/src="${host}/raw.png"/onerror="window.ran=1"></code> ![x"><img src=${host}/alt.png>](data:text/html,hi)

<iframe src="${host}/frame"></iframe><style>body { background: url(${host}/style.png) }</style>

The end`;

describe.skipIf(!chromium)("the playground with a key", () => {
  let browser: Browser;
  let provider: Awaited<ReturnType<typeof startProvider>>;
  let vars: Record<string, string>;

  function script({ messages }: FakeRequest, index: number) {
    const { role, text } = messages.at(-1)!;
    const usage = { input: 1000, output: 500 };
    if (role === "tool") return "Forecast read";
    if (text === "Slow") return { text: ["One ", "two ", "[held] ", "three"] };
    if (text === "Weather") return { calls: [{ name: "weather", input: { city: "<b>Oslo</b>" } }], usage };
    if (text === "Hostile") return { text: hostile(provider.url).match(/.{1,9}/gs)! };
    if (text === "Fail") return { error: { status: 400, message: `Raw words with ${KEY}` } };
    return { text: `Reply ${index} to ${text}`, usage };
  }

  beforeAll(async () => {
    provider = await startProvider(script, KEY);
    vars = { OPENAI_API_KEY: KEY, OPENAI_BASE_URL: `${provider.url}/v1`, MODEL: "local-model", PRICE: "2,10" };
    browser = await launchChromium(chromium!);
  });
  afterEach(() => {
    provider.release();
    expect(provider.fake.refusals).toEqual([]);
  });
  afterAll(() => Promise.all([browser?.close(), provider?.stop()]));

  describe("on this machine", () => {
    let app: Awaited<ReturnType<typeof startPlayground>>;
    const visit = async (options = {}) => openTab(await newVisitor(browser, options), app.url);
    beforeAll(async () => {
      app = await startPlayground({ ...vars, ANTHROPIC_API_KEY: KEY, ANTHROPIC_BASE_URL: `${provider.url}/v1` });
    });
    afterAll(() => app?.stop());

    test("the key's server answers, with tokens and cost, and the picker moves to another provider", async () => {
      const page = await visit();
      await say(page, "Hi");
      await expectText(page, "article footer").toEqual([has("1,000 tokens in, 500 out · $0.007")]);
      expect(provider.fake.requests.at(-1)).toMatchObject({ protocol: "chat", body: { model: "local-model" } });
      await page.getByLabel("Model").selectOption("anthropic");
      await say(page, "Weather");
      await expectThread(page).toContain("Forecast read");
      await expectText(page, ".call").toEqual(["weather <b>Oslo</b>"]);
      expect(provider.fake.requests.at(-1)!.protocol).toBe("anthropic");
      expect(await (await page.request.get(`${app.url}/api/welcome`)).text()).not.toContain(KEY);
    });

    test("a reload mid-answer loses and doubles nothing", async () => {
      const page = await visit();
      const before = provider.fake.requests.length;
      await say(page, "Slow");
      await expectThread(page).toEqual(["Slow", "One two"]);
      await page.reload();
      await expectThread(page).toEqual(["Slow", "One two"]);
      provider.release();
      await button(page, "Regenerate").waitFor();
      await expectThread(page).toEqual(["Slow", "One two [held] three"]);
      expect(provider.fake.requests.length - before).toBe(1);
    });

    test("two tabs show the same run, and either can stop it", async () => {
      const first = await visit();
      await say(first, "Hi");
      const second = await openTab(first.context(), first.url());
      await button(second, "Regenerate").waitFor();
      await say(first, "Slow");
      for (const page of [first, second]) await expectThread(page).toEqual(["Hi", has("to Hi"), "Slow", "One two"]);
      await button(second, "Stop").click();
      for (const page of [first, second]) await expectText(page, ".reply > small").toEqual(["Stopped here."]);
    });

    test("an attachment reaches the model, and stays through a regenerate and an edit", async () => {
      const page = await visit();
      const attach = (name: string, buffer: Buffer) =>
        page.locator("[type=file]").setInputFiles({ name, mimeType: "image/png", buffer });
      await attach("huge.png", Buffer.alloc(5_000_001));
      await expectText(page, "[role=alert]").toEqual([has("at most 5 MB")]);
      await attach("dot.png", Buffer.from(PNG, "base64"));
      const next = provider.fake.requests.length;
      await say(page, "Look");
      await expectThread(page).toEqual(["Look", `Reply ${next} to Look`]);
      await button(page, "Regenerate").click();
      await expectThread(page).toEqual(["Look", `Reply ${next + 1} to Look`]);
      await button(page, "Edit").click();
      await page.keyboard.type(" again");
      await page.keyboard.press("Enter");
      await expectThread(page).toEqual(["Look again", `Reply ${next + 2} to Look again`]);
      await page.reload();
      await page.getByAltText("dot.png").waitFor();
      const last = provider.fake.requests.at(-1)!;
      expect(last.messages.map(({ role }) => role)).toEqual(["system", "user"]);
      expect(JSON.stringify(last.body)).toContain(PNG);
      expect(await (await page.request.get(`${routesOf(page)}/messages`)).text()).not.toContain(PNG);
      await expect.poll(() => page.getByAltText("dot.png").evaluate((image: any) => image.naturalWidth)).toBe(1);
    });

    test("the largest attachment that the page allows is stored and sent", async () => {
      const page = await visit();
      const buffer = Buffer.concat([Buffer.from(PNG, "base64")], 5_000_000);
      await page.locator("[type=file]").setInputFiles({ name: "big.png", mimeType: "image/png", buffer });
      await say(page, "Big");
      await expectThread(page).toEqual(["Big", has("to Big")]);
    });

    test.each([false, true])("hostile Markdown runs and loads nothing (policy off: %s)", async (bypassCSP) => {
      const page = await visit({ bypassCSP });
      await say(page, "Hostile");
      await expectThread(page).toEqual(["Hostile", has("The end")]);
      await page.getByText("click", { exact: true }).click();
      expect(await page.locator(".markdown").innerText()).toContain("<script>window.ran = 1</script>");
      expect(await page.locator(".markdown").innerText()).toContain("<code><img/src=");
      expect(await page.locator(".markdown :is(script, img, iframe, style)").count()).toBe(0);
      const links = await page
        .locator(".markdown [href]")
        .evaluateAll((all) => all.map((link) => link.getAttribute("href")));
      expect(links).toContain(`${provider.url}/markdown.png`);
      expect(links.filter((href) => !href!.startsWith("http://"))).toEqual([]);
      expect(await page.evaluate("window.ran")).toBeUndefined();
      expect(provider.strays).toEqual([]);
      expect((await page.request.get(app.url)).headers()["content-security-policy"]).toContain(
        "img-src 'self' data: blob:;",
      );
    });

    test("a provider's error shows, without its own words", async () => {
      const page = await visit();
      await say(page, "Fail");
      await expectText(page, "[role=alert] p").toEqual([has("did not accept")]);
      expect(await page.content()).not.toContain("Raw words");
    });
  });

  /** `--local-upstream` only sets the host in the URLs that the Worker sees. Nothing connects to it. */
  async function deployed(more = {}) {
    const app = await startPlayground({ ...vars, ...more }, ["--local-upstream", "chat.example"]);
    onTestFinished(app.stop);
    const page = await openTab(await newVisitor(browser), app.url);
    async function sendByHand() {
      const { prefix } = await (await page.request.get(`${app.url}/api/welcome`)).json();
      return (await post(page, `${app.url}/api/chat/${prefix}1/runs`, { input: "Hi" })).status();
    }
    async function staffStatuses() {
      const url = `${app.url}/api/staff/approvals`;
      return [(await page.request.get(url)).status(), (await post(page, url, {})).status()];
    }
    return { page, sendByHand, staffStatuses };
  }

  test("deployed, it is closed to strangers, who can still use their own key in the browser", async () => {
    const { page, sendByHand, staffStatuses } = await deployed();
    const before = provider.fake.requests.length;
    await page.getByText("This playground is closed").waitFor();
    expect(await sendByHand()).toBe(403);
    expect(provider.fake.requests).toHaveLength(before);

    const toWorker: string[] = [];
    page.on("request", (request) => request.url().includes("/api/chat") && toWorker.push(request.url()));
    await button(page, "Use your own key instead").click();
    await page.getByLabel("Model name").fill("local-model");
    await page.getByLabel("API key").fill(KEY);
    await page.getByLabel("Base URL").fill(`${provider.url}/v1`);
    await button(page, "Save").click();
    await say(page, "Weather");
    await button(page, "Regenerate").waitFor();
    await page.reload();
    await expectThread(page).toEqual(["Weather", "Forecast read"]);
    await expectStates(page).toEqual(["Done"]);
    await expectList(page).toEqual([has("In this browser")]);
    expect(provider.fake.requests.at(-1)!.headers.origin).toBe(new URL(page.url()).origin);
    expect(toWorker).toEqual([]);
    expect(await page.evaluate("JSON.stringify(localStorage)")).not.toContain(KEY);

    await page.goto(new URL("/inspector", page.url()).href);
    await page.getByText("This page is closed").waitFor();
    expect(await staffStatuses()).toEqual([403, 403]);
  });

  test("deployed with codes, each door opens to its own, and the allowance runs out", async () => {
    const settings = { ACCESS_CODE: "sésame ouvre", STAFF_SECRET: "staff only", DAILY_TOKENS: "2,000" };
    const { page, sendByHand, staffStatuses } = await deployed(settings);
    await page.getByLabel("Access code").fill("guess");
    await button(page, "Enter").click();
    await expectText(page, "[role=alert]").toEqual(["That is not the access code."]);
    expect(await sendByHand()).toBe(401);
    await page.getByLabel("Access code").fill("sésame ouvre");
    await button(page, "Enter").click();
    await say(page, "Hi");
    await expectThread(page).toEqual(["Hi", has("to Hi")]);

    await page.getByText("500 tokens left today").waitFor();
    await say(page, "Weather");
    await expectText(page, ".unfinished").toEqual(["Today's allowance ran out during this answer."]);
    await expectText(page, ".composer > small").toEqual([has("used today's allowance")]);
    const before = provider.fake.requests.length;
    await say(page, "Too much");
    await expectText(page, "[role=alert] p").toEqual([has("used today's allowance")]);
    await expectText(page, ".unsent .bubble").toEqual(["Too much"]);
    await page.request.delete(routesOf(page));
    expect(await sendByHand()).toBe(402);
    expect(provider.fake.requests).toHaveLength(before);

    await page.goto(new URL("/inspector", page.url()).href);
    await page.getByLabel("Staff secret").fill("sésame ouvre");
    await button(page, "Enter").click();
    await expectText(page, "[role=alert]").toEqual(["That is not the staff secret."]);
    expect(await staffStatuses()).toEqual([401, 401]);
    await page.getByLabel("Staff secret").fill("staff only");
    await button(page, "Enter").click();
    await page.getByText("Nothing is waiting.").waitFor();
    expect((await page.request.get(new URL("/inspector", page.url()).href, { maxRedirects: 0 })).status()).toBe(200);
  });
});
