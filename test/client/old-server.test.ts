import { execFileSync, spawnSync } from "node:child_process";
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { build } from "esbuild";
import { beforeAll, describe, expect, test, vi } from "vitest";
import * as z from "zod";
import { root } from "../support/setup.ts";
import { lines, opened, until } from "./support.ts";

const RELEASE = "ccdab8a";
const hasHistory = spawnSync("git", ["cat-file", "-e", RELEASE], { cwd: root }).status === 0;
let old: any;

describe.skipIf(!hasHistory)(`against the server of ${RELEASE} (skipped without git history)`, () => {
  beforeAll(async () => {
    const folder = mkdtempSync(join(tmpdir(), "isolane-"));
    const input = execFileSync("git", ["archive", RELEASE, "src"], { cwd: root, maxBuffer: 2 ** 26 });
    execFileSync("tar", ["-x", "-C", folder], { input });
    const entries = ["core", "server", "session", "testing"].map((name) => `export * from "./src/${name}/index.ts";`);
    const { outputFiles } = await build({
      stdin: { contents: entries.join(""), resolveDir: folder },
      nodePaths: [join(root, "node_modules")],
      bundle: true,
      format: "cjs",
      write: false,
    }).finally(() => rmSync(folder, { recursive: true }));
    const module = { exports: {} };
    new Function("module", outputFiles[0]!.text)(module);
    old = module.exports;
  });

  function setUp(replies: unknown[]) {
    const execute = vi.fn(() => "paid");
    const pay = old.tool({ description: "Pays", input: z.object({}), needsApproval: true, execute });
    const agent = old.agent({ model: old.scriptedModel(replies), tools: { pay } });
    const handle = old.handler({ agent, store: old.memoryStore(), authorize: () => true, onError() {} });
    const fetch = (url: string, init: RequestInit) => handle(new Request(url, init));
    return { execute, open: (more = {}) => opened({ url: "http://localhost:3000", id: "a", fetch, ...more }) };
  }

  test("a chat sends, approves and edits, and another follows", async () => {
    const { open, execute } = setUp([{ calls: [{ id: "1", name: "pay" }] }, "Done", "Other"]);
    const [page, follower] = [open(), open({ pollMs: 5, limit: 1, socket: true })];
    follower.subscribe(() => {});
    expect((await page.send("Pay")).status).toBe("paused");
    const done = await page.approve("1");
    expect(lines(done)).toEqual(["Pay", "<tool-call>", "1: ok", "Done"]);
    await expect.poll(() => follower.snapshot).toMatchObject({ messages: done.messages, hasOlder: false });
    expect(lines(await page.edit(done.messages[0]!.id, "No"))).toEqual(["No", "Other"]);
    await expect.poll(() => lines(follower.snapshot)).toEqual(["No", "Other"]);
    expect(execute).toHaveBeenCalledTimes(1);
  });

  test("a chat stops a run, and does not offer what the server lacks", async () => {
    const page = setUp([{ text: "So", stall: true }]).open();
    void page.send("Hi");
    await until(page, (now) => lines(now)[1]);
    expect(await page.stop()).toMatchObject({ end: { status: "aborted" }, canCarryOn: false });
    expect((await page.carryOn()).error!.message).toBe("This server cannot carry a run on.");
  });
});
