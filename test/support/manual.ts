import { mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { onTestFinished } from "vitest";
import { bundle, tempFolder } from "./e2e.ts";
import { root } from "./setup.ts";

/** The code blocks of a page of the manual whose first line is a comment with a file's name, in their order. */
export function filesOf(page: string) {
  const blocks = readFileSync(join(root, "docs", page), "utf8").matchAll(
    /^```\w+\n(?:\/\/|#|--|<!--) ([\w./-]*\.\w+)(?: -->)?\n(.*?)^```/gms,
  );
  return [...blocks].map(([, name, text]) => ({ name: name!, text: text! }));
}

/** A folder with those files, for the length of the test. Of two with one name, the later one stays. */
export function projectOf(files: { name: string; text: string }[]) {
  const { path, remove } = tempFolder();
  onTestFinished(remove);
  for (const { name, text } of files) {
    mkdirSync(dirname(join(path, name)), { recursive: true });
    writeFileSync(join(path, name), text);
  }
  return {
    path: (name: string) => join(path, name),
    bundle: (name: string, options = {}) =>
      bundle(join(path, name), { nodePaths: [join(root, "node_modules")], ...options }),
  };
}
