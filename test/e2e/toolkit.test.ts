import { execFile } from "node:child_process";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { promisify } from "node:util";
import { postgres, sqlStore } from "isolane/session";
import { fileTools, workspace } from "isolane/toolkit";
import { Miniflare } from "miniflare";
import pg from "pg";
import { expect, onTestFinished, test } from "vitest";
import { bundle, launchChromium, tempFolder } from "../support/e2e.ts";
import { findPostgres, startPostgres } from "../support/postgres.ts";
import { compatibilityDate, findChromium, root } from "../support/setup.ts";
import { use } from "../toolkit/support.ts";

const script = await bundle("test/e2e/toolkit/scenario.ts");
const chromium = findChromium();
const expected = {
  file: "\uFEFFcafe\u0301\r\nmilk\r\n",
  remembered: true,
  todos: [{ text: "Edit", status: "completed" }],
};

test.skipIf(!findPostgres())("twenty runs edit one document at once over PostgreSQL, and lose nothing", async () => {
  const server = await startPostgres();
  const pool = new pg.Pool({ connectionString: server.url, max: 20 });
  onTestFinished(() => pool.end().then(server.stop));
  // A store for each run, so that they share only the database.
  const open = () => workspace({ store: sqlStore(postgres(pool)), id: "docs" });
  const lines = Array.from({ length: 20 }, (_, at) => `line ${at}.`);
  await open().write("a.md", lines.join("\r\n"));
  const edit = (find) => use(fileTools(open()), "edit_file", { path: "a.md", find, replace: `${find} Edited.` });
  const results = await Promise.all(lines.map(edit));
  expect(results.map(({ status }) => status)).toEqual(lines.map(() => "ok"));
  expect((await open().read("a.md")).text).toBe(lines.map((line) => `${line} Edited.`).join("\r\n"));
});

test("every part runs in workerd, for requests at once", async () => {
  const modules = [{ type: "ESModule", path: "worker.mjs", contents: script }];
  const worker = new Miniflare({ modules, compatibilityDate, cf: false });
  onTestFinished(() => worker.dispose());
  const ask = async (user) => (await worker.dispatchFetch(`http://localhost/${user}`)).json();
  expect(await Promise.all([..."abcde"].map(ask))).toEqual(Array(5).fill(expected));
});

test("every part runs in Deno", async () => {
  const folder = tempFolder();
  onTestFinished(folder.remove);
  writeFileSync(join(folder.path, "main.mjs"), `${script}\nconsole.log(await scenario("a"));`);
  const options = { cwd: folder.path, env: { ...process.env, DENO_NO_UPDATE_CHECK: "1" } };
  const deno = join(root, "node_modules/.bin/deno");
  const { stdout } = await promisify(execFile)(deno, ["run", "--no-lock", "main.mjs"], options);
  expect(JSON.parse(stdout)).toEqual(expected);
});

test.skipIf(!chromium)("every part runs in Chromium", async () => {
  const browser = await launchChromium(chromium);
  onTestFinished(() => browser.close());
  const page = await browser.newPage();
  const url = `URL.createObjectURL(new Blob([${JSON.stringify(script)}], { type: "text/javascript" }))`;
  expect(JSON.parse(await page.evaluate(`import(${url}).then(({ scenario }) => scenario("a"))`))).toEqual(expected);
});
