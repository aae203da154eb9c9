import { readdirSync, rmSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { expect, onTestFinished, test } from "vitest";
import { expectList, expectThread, newVisitor, openTab, post, startPlayground } from "../playground/support.ts";
import { launchChromium, tempFolder } from "../support/e2e.ts";
import { findChromium } from "../support/setup.ts";

const chromium = findChromium();

test.skipIf(!chromium)(
  "a list that only local storage held moves to the server, in its order",
  async () => {
    const folder = tempFolder();
    const browser = await launchChromium(chromium!);
    onTestFinished(() => browser.close().then(folder.remove));
    const visitor = await newVisitor(browser);

    const before = await startPlayground({}, [], folder.path);
    onTestFinished(before.stop);
    const { prefix } = await (await visitor.request.get(`${before.url}/api/welcome`)).json();
    await post(visitor, `${before.url}/api/chat/${prefix}1/runs`, { input: "Book a hotel" });
    await post(visitor, `${before.url}/api/chat/${prefix}2/runs`, { input: "Hello" });
    // An object that is stopped before it has settled keeps its alarm, and would list itself at the next start.
    const running = async () => {
      const { conversations } = await (await visitor.request.get(`${before.url}/api/welcome`)).json();
      return conversations.map((each: any) => each.running);
    };
    await expect.poll(running, { timeout: 30_000 }).toEqual([false, false]);
    await sleep(2000);
    await before.stop();
    // That leaves conversations in Durable Objects, and no list.
    expect(readdirSync(join(folder.path, "v3"))).toContain("d1");
    rmSync(join(folder.path, "v3/d1"), { recursive: true });

    const app = await startPlayground({}, [], folder.path);
    onTestFinished(app.stop);
    const page = await openTab(visitor, app.url);
    const list = [
      { id: `${prefix}2`, model: "demo", title: "Newer" },
      { id: "browser.3", model: "browser.demo", title: "Here" },
      { id: `${prefix}1`, model: "demo", title: "Older" },
    ];
    await page.evaluate(
      ([key, value]) => localStorage.setItem(key!, value!),
      [`conversations ${prefix}`, JSON.stringify(list)],
    );
    await page.reload();
    await expectList(page).toEqual(["Newer", "Here\nIn this browser", "Older\nNeeds your approval"]);
    await page.evaluate("localStorage.clear()");
    await page.reload();
    await expectList(page).toEqual(["Newer", "Older\nNeeds your approval"]);
    await page.getByRole("link", { name: "Newer" }).click();
    await expectThread(page).toContain("Hello");

    const stranger = await newVisitor(browser);
    await stranger.request.get(`${app.url}/api/welcome`);
    const claim = await post(stranger, `${app.url}/api/carry-over`, { ...list[0], position: 0 });
    expect(await claim.json()).toEqual({ listed: false });
  },
  300_000,
);
