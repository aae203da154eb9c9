import type { Browser } from "playwright";
import { afterAll, beforeAll, describe, expect, test } from "vitest";
import {
  button,
  expectList,
  expectStates,
  expectText,
  expectThread,
  newVisitor,
  openTab,
  say,
  startPlayground,
} from "../playground/support.ts";
import { launchChromium } from "../support/e2e.ts";
import { findChromium } from "../support/setup.ts";

const chromium = findChromium();
const has = (text: string) => expect.stringContaining(text);

describe.skipIf(!chromium)("the playground with no key", () => {
  let browser: Browser;
  let app: Awaited<ReturnType<typeof startPlayground>>;
  const visit = async (options = {}) => openTab(await newVisitor(browser, options), app.url);

  beforeAll(async () => {
    app = await startPlayground();
    browser = await launchChromium(chromium!);
  });
  afterAll(() => Promise.all([browser?.close(), app?.stop()]));

  test("the labelled demo shows reasoning, a queue, a timeout, a table and the cost, the same after a reload", async () => {
    const page = await visit();
    await expectText(page, "option:checked").toEqual(["Demo model (scripted)"]);
    await page.getByRole("button", { name: "Where should I go" }).click();
    await expectText(page, "article footer").toEqual([expect.stringMatching(/scripted.*tokens in.*out · \$0\.00/)]);
    await expectStates(page).toEqual(["Done", "Timed out", "Done", "Done", "Done"]);
    expect(await page.locator(".waited").count()).toBe(2);
    expect(await page.locator(".markdown tbody tr").count()).toBe(4);
    expect(await page.locator(".reasoning").textContent()).toContain("all five at once");
    const before = await page.locator("article").innerHTML();
    await page.reload();
    await expect.poll(() => page.locator("article").innerHTML(), { timeout: 10_000 }).toBe(before);
  });

  test("Stop mid-tool marks the call, and the next message is answered", async () => {
    const page = await visit();
    await say(page, "Research night trains");
    await page.getByText(/Reading source \d+ of 10/).waitFor();
    await button(page, "Stop").click();
    await expectStates(page).toEqual(["Stopped"]);
    await say(page, "What time is it?");
    await expectStates(page).toEqual(["Stopped", "Done"]);
    await expectThread(page).toContainEqual(has("That tool ran in this page."));
  });

  test("an approval can be given after a reload, and another denied", async () => {
    const page = await visit();
    await say(page, "Book a hotel");
    await button(page, "Approve").waitFor();
    await page.reload();
    await button(page, "Approve").click();
    await expectThread(page).toContainEqual(has("€240"));
    await say(page, "Book another");
    await button(page, "Deny").click();
    await expectThread(page).toContain("I have booked nothing.");
    await expectStates(page).toEqual(["Done", "Denied"]);
  });

  test("two visitors see nothing of each other, even with the link", async () => {
    const [first, second] = [await visit(), await visit()];
    await say(first, "My secret");
    await button(first, "Regenerate").waitFor();
    await say(second, "Mine");
    await expectList(second).toEqual(["Mine"]);
    await second.goto(first.url());
    await expectText(second, "[role=alert] p").toEqual([has("may not")]);
    expect(await second.content()).not.toContain("My secret");

    const theirs = `${app.url}/api/chat/${new URL(first.url()).hash.slice(1)}`;
    const replies = await Promise.all([
      second.request.get(`${theirs}/events`),
      second.request.post(`${theirs}/runs`, { data: { input: "Hi" } }),
      second.request.delete(theirs),
      first.request.get(`${theirs}/messages`),
    ]);
    expect(replies.map((reply) => reply.status())).toEqual([403, 403, 403, 200]);
    expect((await fetch(`${theirs}/messages`)).status).toBe(403);
  });

  test("on a phone nothing overflows, and the list switches and deletes conversations", async () => {
    const page = await visit({ viewport: { width: 340, height: 640 } });
    await say(page, "A tour in Markdown");
    await button(page, "Regenerate").waitFor();
    const overflow = () =>
      Math.max(...[...document.querySelectorAll("html, .scroller")].map((box) => box.scrollWidth - box.clientWidth));
    expect(await page.evaluate(overflow)).toBe(0);
    const first = `${app.url}/api/chat/${new URL(page.url()).hash.slice(1)}/messages`;

    await button(page, "Conversations").press("Enter");
    await page.keyboard.press("Enter");
    await page.getByText("What shall we try?").waitFor();
    await say(page, "Second");
    await button(page, "Conversations").click();
    await expectList(page).toEqual(["Second", "A tour in Markdown"]);
    await page.getByRole("link", { name: "A tour in Markdown" }).click();
    await expectThread(page).toEqual(["A tour in Markdown", has("end of the tour")]);

    page.on("dialog", (dialog) => dialog.accept());
    await button(page, "Conversations").click();
    await button(page, "Delete A tour in Markdown").press("Enter");
    await expectList(page).toEqual(["Second"]);
    expect((await (await page.request.get(first)).json()).messages).toEqual([]);
  });

  test("a message sent while offline is kept, and goes with Try again", async () => {
    const page = await visit();
    await page.getByText("What shall we try?").waitFor();
    await page.context().setOffline(true);
    await say(page, "Hello there");
    await expectText(page, "[role=alert] blockquote").toEqual(["Hello there"]);
    await page.context().setOffline(false);
    await button(page, "Try again").click();
    await expectThread(page).toEqual(["Hello there", has("scripted demo")]);
  });

  test("in the browser, a run that a reload cut off is carried on", async () => {
    const page = await visit();
    await page.getByLabel("Model").selectOption("browser.demo");
    await say(page, "Research night trains");
    await page.getByText(/Reading source \d+ of 10/).waitFor();
    await page.reload();
    await expectStates(page).toEqual(["Running"]);
    await page.keyboard.press("Escape");
    await expectStates(page).toEqual(["Stopped"]);
  });
});
