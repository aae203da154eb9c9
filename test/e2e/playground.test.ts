import type { Browser } from "playwright";
import { afterAll, beforeAll, describe, expect, test } from "vitest";
import {
  button,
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

  test("a tool runs in the page", async () => {
    const page = await visit();
    await say(page, "What time is it?");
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
    await second.getByText("This conversation is not yours").waitFor();
    expect(await second.content()).not.toContain("My secret");

    const theirs = `${app.url}/api/chat/${new URL(first.url()).hash.slice(1)}`;
    const replies = await Promise.all([
      second.request.get(`${theirs}/events`),
      post(second, `${theirs}/runs`, { input: "Hi" }),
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

    await button(page, "Conversations").click();
    await button(page, "Delete A tour in Markdown").press("Enter");
    await button(page, "Delete").click();
    await expectList(page).toEqual(["Second"]);
    expect((await (await page.request.get(first)).json()).messages).toEqual([]);
  });

  test("the server keeps the list, with titles and what waits", async () => {
    const page = await visit();
    await say(page, "Book a hotel");
    await expectList(page).toEqual(["Book a hotel\nNeeds your approval"]);
    await page.evaluate("localStorage.clear()");
    await page.reload();
    await expectList(page).toEqual(["Book a hotel\nNeeds your approval"]);
    await button(page, "Deny").click();
    await expectList(page).toEqual(["Book a hotel"]);
    expect(app.log()).toContain(`${app.url}/staff`);
  });

  test("a trip's card fills in while its input streams", async () => {
    const page = await visit();
    await messageBox(page).waitFor();
    await expectAccessible(page, "empty");
    await page.evaluate(`{
      window.dayCounts = new Set();
      const count = () => dayCounts.add(document.querySelectorAll(".trip[aria-busy=true] li").length);
      new MutationObserver(count).observe(document.body, { subtree: true, childList: true });
    }`);
    await say(page, "Plan three days in Lisbon");
    await expectText(page, ".trip small").toEqual(["About €255"]);
    await expectText(page, ".trip :is(h2, strong)").toEqual(["Your trip to Lisbon", "Alfama", "Belém", "Sintra"]);
    expect(await page.evaluate("dayCounts.has(1) || dayCounts.has(2)")).toBe(true);
    await expectAccessible(page, "trip");
  });

  test("an idle page hears of news on a socket", async () => {
    const first = await visit();
    await say(first, "Hello");
    await button(first, "Regenerate").waitFor();
    const second = await first.context().newPage();
    const opening = second.waitForEvent("websocket");
    await second.goto(first.url());
    const changed = (await opening).waitForEvent("framereceived", ({ payload }) => payload === "changed");
    await expect.poll(() => app.log()).toContain(`${new URL(routesOf(first)).pathname}/socket 101`);
    await say(first, "Again");
    await changed;
    await expectThread(second).toHaveLength(4);
  });

  test.each(Object.entries(screens))(
    "on a %s, research goes on beside the chat, and can be cancelled",
    async (_, screen) => {
      const page = await visit(screen);
      await say(page, "Research night trains");
      await page.getByText(/Read \d of 10/).waitFor();
      await button(page, "Cancel research").click();
      await expectText(page, ".notice summary").toEqual([has("was stopped")]);
      await expectThread(page).toContain("The research was not finished.");
      await expectText(page, ".background li").toEqual([]);
    },
  );

  test("research reports by itself, through a reload and other messages", async () => {
    const page = await visit();
    await say(page, "Research night trains");
    await page.getByText(/Read [1-9] of 10/).waitFor();
    await page.reload();
    await say(page, "What time is it?");
    await expectThread(page).toContainEqual(has("Your device says"));
    await expectThread(page).toContain("The research is done. All ten sources speak well of night trains.");
    await expectText(page, ".notice summary").toEqual([has("has finished")]);
    await expectText(page, ".bubble").toEqual(["Research night trains", "What time is it?"]);
    await expectAccessible(page, "notice");
  });

  test.each(Object.entries(screens))(
    "on a %s, refunds wait for staff while their visitors chat on",
    async (name, screen) => {
      const [ann, bob] = [await visit(screen), await visit(screen)];
      await say(ann, `Refund Ann ${name}`);
      await say(bob, `Refund Bob ${name}`);
      await expectText(ann, ".background .progress").toEqual(["Waiting for staff"]);
      await say(ann, "Any news?");
      await expectThread(ann).toContainEqual(has("scripted demo"));
      await expectAccessible(ann, "refund");

      const { pending } = await (await ann.request.get(`${routesOf(ann)}/messages`)).json();
      const approve = (callId: string) => post(ann, `${routesOf(ann)}/runs`, { answers: [{ callId, approved: true }] });
      expect([(await approve(pending[0].call.id)).status(), (await approve("other")).status()]).toEqual([403, 409]);

      const staff = await openTab(await newVisitor(browser, screen), `${app.url}/staff`);
      const card = (who: string) => staff.getByRole("region", { name: `refund in Refund ${who} ${name}` });
      await card("Bob").getByLabel("Reason for a denial").fill("Too late");
      await expectAccessible(staff, "staff");
      await card("Bob").getByRole("button", { name: "Deny" }).click();
      await card("Ann").getByRole("button", { name: "Approve" }).click();
      await expectThread(ann).toContainEqual(has("€240 for booking LX-204 is on its way back"));
      await expectThread(bob).toContain("The refund did not go ahead.");
      expect(await bob.locator(".notice").textContent()).toContain("Too late");

      const late = { id: new URL(ann.url()).hash.slice(1), callId: pending[0].call.id, approved: false };
      const answer = async (data: unknown) => (await post(staff, `${app.url}/api/staff/approvals`, data)).status();
      expect([await answer(late), await answer({ id: 1 }), await answer("text")]).toEqual([409, 400, 415]);
    },
  );

  test.each(Object.entries(screens))(
    "on a %s, the workflow draws its steps, and waits for its sign-off through a reload",
    async (_, screen) => {
      const page = await openTab(await newVisitor(browser, screen), `${app.url}/workflow`);
      const steps = () => expectText(page, ".step .state");
      await page.getByLabel("City").fill("<b>Porto</b>");
      await page.keyboard.press("Enter");
      await steps().toEqual(["Done", "Done", "Done", "Done", "Waiting for you", "Not begun"]);
      await page.reload();
      await expectText(page, ".approval :is(h2, h3)").toEqual([
        "<b>Porto</b>",
        "What to see",
        "Where to eat",
        "Getting around",
      ]);
      await expectAccessible(page, "workflow");
      await button(page, "Sign off").click();
      await expectText(page, "[role=status]").toEqual([has("Published")]);
      await steps().toEqual(Array(6).fill("Done"));
      const { prefix, tokensLeft } = await (await page.request.get(`${app.url}/api/welcome`)).json();
      expect(tokensLeft).toBeLessThan(200_000);
      expect((await fetch(`${app.url}/api/guides/${prefix}guide`)).status).toBe(403);

      await button(page, "Write another").click();
      await button(page, "Start").click();
      await button(page, "Reject").click();
      await expectText(page, "[role=status]").toEqual([has("not published")]);
      await steps().toContain("Not begun");
    },
  );

  test("the inspector, which npm start links to, lists and opens conversations and jobs", async () => {
    const page = await visit();
    await say(page, "Inspect me");
    await button(page, "Regenerate").waitFor();
    const id = new URL(page.url()).hash.slice(1);
    const job = `${id}-job`;
    await post(page, `${app.url}/api/guides/${job}/start`, { input: { city: "Oslo" } });
    const inspect = async (query = "") => (await page.request.get(`${app.url}/inspector${query}`)).text();
    expect(app.log()).toContain(`${app.url}/inspector`);
    await expect
      .poll(inspect, { timeout: 30_000 })
      .toMatch(new RegExp(`id=${id}"[^]*id=${job}"|id=${job}"[^]*id=${id}"`));
    expect(await inspect(`?id=${id}`)).toContain("Inspect me");
    expect(await inspect(`?id=${job}`)).toContain("look-up");
  });

  test("a visitor can withdraw a refund", async () => {
    const page = await visit();
    await say(page, "A refund");
    await expectList(page).toEqual(["A refund\nWaiting for staff"]);
    await button(page, "Cancel refund").click();
    await expectThread(page).toContain("The refund did not go ahead.");
    await expectList(page).toEqual(["A refund"]);
  });

  test("in the browser, research that a reload cut off is carried on, and the user decides a refund", async () => {
    const page = await visit();
    await page.getByLabel("Model").selectOption("browser.demo");
    await say(page, "Research night trains");
    await page.getByText(/Read [1-9] of 10/).waitFor();
    await page.reload();
    await say(page, "A refund");
    await button(page, "Approve").click();
    await expectThread(page).toContainEqual(has("on its way back"));
    await expectThread(page).toContainEqual(has("All ten sources"));
    await page.getByRole("navigation").getByRole("link", { name: "Research" }).hover();
    await button(page, "Delete Research night trains").click();
    await button(page, "Delete").click();
    await expectList(page).toEqual([]);
  });
});
