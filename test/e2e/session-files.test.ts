import { execFile } from "node:child_process";
import { mkdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { promisify } from "node:util";
import { expect, onTestFinished, test } from "vitest";
import { bundle, tempFolder } from "../support/e2e.ts";

test("100 turns with a 4 MiB photo each fit a 128 MB heap, and can be read and deleted", async () => {
  const folder = tempFolder();
  onTestFinished(folder.remove);
  const [script, files] = [join(folder.path, "photos.mjs"), join(folder.path, "files")];
  writeFileSync(script, await bundle("test/e2e/stores/photos.ts", { platform: "node" }));
  mkdirSync(files);
  const { stdout } = await promisify(execFile)(process.execPath, ["--max-heap-size=128", script, files]);
  const expected = { messages: 200, stored: 100, firstPhoto: 4 * 2 ** 20, sentMiB: 16, omitted: 97, left: [] };
  expect(JSON.parse(stdout)).toEqual(expected);
}, 180_000);

test("neither a session nor a long run keeps the data: URLs that it has stored", async () => {
  const folder = tempFolder();
  onTestFinished(folder.remove);
  const script = join(folder.path, "documents.mjs");
  writeFileSync(script, await bundle("test/e2e/stores/documents.ts", { platform: "node" }));
  const { count, growth } = JSON.parse((await promisify(execFile)(process.execPath, ["--expose-gc", script])).stdout);
  expect(count).toBe(32);
  expect(growth).toBeLessThan(8_000_000);
});
