import { execFileSync } from "node:child_process";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { memoryFiles } from "isolane/session";
import { afterAll, beforeAll, describe, expect, onTestFinished, test } from "vitest";
import { outline, setUp } from "../server/kit.ts";
import { bundle, tempFolder } from "../support/e2e.ts";
import { root } from "../support/setup.ts";

const RELEASE = "ccdab8a";
const folder = tempFolder();
afterAll(folder.remove);

function extractRelease() {
  try {
    const archive = execFileSync("git", ["archive", RELEASE, "src"], { cwd: root, maxBuffer: 2 ** 26 });
    execFileSync("tar", ["-x", "-C", folder.path], { input: archive });
    return true;
  } catch {
    console.warn(`Skipped: this clone's history lacks ${RELEASE}.`);
    return false;
  }
}

describe.runIf(extractRelease())("the first release's client", () => {
  let released: any;
  beforeAll(async () => {
    const path = join(folder.path, "client.mjs");
    writeFileSync(
      path,
      await bundle(join(folder.path, "src/client/index.ts"), { nodePaths: [join(root, "node_modules")] }),
    );
    released = await import(path);
  });

  function open(server: ReturnType<typeof setUp>, options = {}) {
    const fetch = (url: string, init: RequestInit) => server.serve(new Request(url, init));
    const page = released.chat({ url: "http://localhost", id: "c", fetch, ...options });
    page.subscribe(() => {});
    onTestFinished(() => page.close());
    return page;
  }

  test("sends, approves, edits and stops", async () => {
    const server = setUp({ files: memoryFiles(), onChange() {} });
    const page = open(server);
    const { pending } = await page.send("pay");
    const paid = await page.approve(pending[0].call.id);
    expect(outline(paid.messages)).toEqual(["user: pay", "assistant: ", "tool: ok", "assistant: Heard pay done"]);
    const edited = await page.edit(paid.messages[0].id, "hi");
    expect(outline(edited.messages)).toEqual(["user: hi", "assistant: Heard hi"]);

    const slow = page.send("slow");
    await expect.poll(() => server.ran).toHaveLength(2);
    await page.stop();
    expect((await slow).messages).toEqual((await server.chat.standing()).messages);
    expect([page.snapshot.error, server.errors]).toEqual([undefined, []]);
  });

  test("sees a run that the server began", async () => {
    const server = setUp();
    const page = open(server, { pollMs: 20 });
    await page.send("one");
    await server.handle.conversation("c").send("two");
    await expect.poll(() => outline(page.snapshot.messages).at(-1)).toBe("assistant: Heard two");
  });

  test("shows the server's reason for a refusal", async () => {
    const error = { code: "quota", message: "Come back tomorrow." };
    const authorize = (_: Request, { action }: any) => action === "read" || Response.json({ error }, { status: 402 });
    expect((await open(setUp({ authorize })).send("hi")).error).toMatchObject(error);
  });
});
