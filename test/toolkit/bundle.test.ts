import { build } from "esbuild";
import { expect, test } from "vitest";
import { root } from "../support/setup.ts";

const marks = {
  workspace: "of workspace",
  fileTools: "edit_file",
  memory: "memory.md",
  todos: "set_todos",
  planMode: "cannot run in plan mode",
  toolSearch: "MiniSearch",
};

test.each(Object.keys(marks))("a bundle of %s, from the built package, holds no other part", async (name) => {
  const stdin = { contents: `export { ${name} } from "./dist/toolkit.js";`, resolveDir: root };
  const { outputFiles } = await build({ stdin, bundle: true, format: "esm", minify: true, write: false });
  expect(Object.keys(marks).filter((part) => outputFiles[0].text.includes(marks[part]))).toEqual([name]);
});
