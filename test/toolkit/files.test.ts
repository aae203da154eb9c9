import { agent } from "isolane";
import { scriptedModel } from "isolane/testing";
import { fileTools } from "isolane/toolkit";
import { expect, test } from "vitest";
import { approve, call, newWorkspace, offered, use } from "./support.ts";

async function on(text, name, input, options?) {
  const docs = newWorkspace();
  await docs.write("a.md", text);
  const result = await use(fileTools(docs, options), name, { path: "a.md", ...input });
  return { ...result, file: (await docs.read("a.md")).text, paths: await docs.list() };
}

test.each([
  ["CRLF and a BOM", "\uFEFFa\r\nb\r\nc", "a\nb", "x\ny\nz", "\uFEFFx\r\ny\r\nz\r\nc"],
  ["mixed line ends", "a\nb\r\nc\r\n", "a\nb\nc", "a\nb\nC\nD", "a\nb\r\nC\r\nD\r\n"],
  ["LF, for a find with CRLF", "a\nb\n", "a\r\nb", "a\r\nc", "a\nc\n"],
  ["decomposed accents", "cafe\u0301 noir, the\u0301", "café noir", "café crème", "cafe\u0301 crème, the\u0301"],
  ["decomposed Hangul", "한 a 하".normalize("NFD"), "하", "b", "한 a b".normalize("NFD")],
  ["dollar signs", "cost", "cost", "$& $1", "$& $1"],
])("an edit keeps %s", async (_, text, find, replace, file) =>
  expect(await on(text, "edit_file", { find, replace })).toMatchObject({ status: "ok", file }),
);

test.each(["00a0", "202f", "200b", "00ad"])(
  "a miss shows an unseen U+%s, in a form that then matches",
  async (code) => {
    const file = `Meet at${String.fromCharCode(Number.parseInt(code, 16))}noon`;
    const { text } = await on(file, "edit_file", { find: "Meet at noon", replace: "x" });
    expect(text).toContain(`is: "Meet at\\u${code}noon"`);
    const find = JSON.parse(/is: (".*")/.exec(text)[1]);
    expect((await on(file, "edit_file", { find, replace: "x" })).file).toBe("x");
  },
);

test("a whole write keeps the file's BOM and line ends", async () =>
  expect((await on("\uFEFFa\r\n", "write_file", { text: "x\ny\n" })).file).toBe("\uFEFFx\r\ny\r\n"));

test.each([
  ["edit_file", { find: "", replace: "x" }, /"find" is empty/],
  ["edit_file", { find: "aa", replace: "x" }, /matches 2 places/],
  ["edit_file", { find: "the quik fox", replace: "x" }, /from line 2, is: "The quick fox."/],
  ["edit_file", { find: "end", replace: "x".repeat(50) }, /the limit is 50/],
  ["edit_file", { path: "b/A.md", find: "a", replace: "x" }, /The files are: a.md/],
  ["write_file", { text: "x".repeat(51) }, /the limit is 50/],
  ["write_file", { path: "../b.md", text: "x" }, /cannot have "\.\."/],
  ["write_file", { path: "b\\..\\a.md", text: "x" }, /cannot have "\.\."/],
  ["write_file", { path: "b\n.md", text: "x" }, /control characters/],
  ["write_file", { path: "b/", text: "x" }, /file's name/],
  ["read_file", { startLine: 4 }, /ends at line 3/],
])("%s with %j says what is wrong, and changes nothing", async (name, input, reason) => {
  const file = "aaa\nThe quick fox.\nend";
  const text = expect.stringMatching(reason);
  expect(await on(file, name, input, { maxFileChars: 50 })).toMatchObject({
    status: "error",
    text,
    file,
    paths: ["a.md"],
  });
});

test("following each range's note reads a long file whole, long lines included", async () => {
  const file = `${"short line\n".repeat(3000)}x${"😀".repeat(25_000)}\nlast`;
  let read = "";
  for (let range = {}; range; ) {
    const [, note, text] = /^(.*)\n([\s\S]*)$/.exec((await on(file, "read_file", range)).text);
    expect(text.length).toBeLessThanOrEqual(20_000);
    read += text;
    const [, line, column = 1] = /startLine (\d+)(?: and startColumn (\d+))?/.exec(note) ?? [];
    range = line && { startLine: Number(line), startColumn: Number(column) };
  }
  expect(read).toBe(file);
});

test("a search is literal, in any case, and goes through a wrapper's own read", async () => {
  const docs = newWorkspace();
  await docs.write("a", "x\r\nCafe\u0301 (.*)\r\n");
  await docs.write("hidden", "café (.*)");
  const guarded = { ...docs, read: (path) => (path === "hidden" ? undefined : docs.read(path)) };
  expect((await use(fileTools(guarded), "search_files", { query: "café (.*" })).text).toBe("a:2: Café (.*)");
  expect((await use(fileTools(docs), "search_files", { query: "café" })).text).toContain("hidden:1:");
});

test("a long listing comes in pages", async () => {
  const paths = Array.from({ length: 501 }, (_, at) => `f${1000 + at}`);
  const tools = fileTools({ list: () => paths, read() {}, write() {} });
  expect((await use(tools, "list_files")).text).toMatch(/f1499\n\[1 more/);
  expect((await use(tools, "list_files", { after: "f1499" })).text).toBe("f1500");
});

test("on a host's own workspace, an edit that loses a write keeps the other's change", async () => {
  const path = "e\u0301.md";
  let row = { text: "one two", revision: 0 };
  const column = {
    list: () => [path],
    read: (asked) => (asked === path ? row : undefined),
    write(_, text, { ifRevision }) {
      if (row.revision === 0) row = { text: "ONE two", revision: 1 };
      if (ifRevision !== row.revision) return false;
      row = { text, revision: row.revision + 1 };
    },
  };
  await use(fileTools(column), "edit_file", { path: "é.md", find: "two", replace: "TWO" });
  expect(row.text).toBe("ONE TWO");
});

test("a read-only workspace has no tool that writes", async () => {
  const { file, requests } = await on("a", "write_file", { text: "b" }, { readOnly: () => true });
  expect([file, offered(requests[0])]).toEqual(["a", ["list_files", "read_file", "search_files"]]);
});

test("a write waits for approval, whichever way its path is spelt", async () => {
  const docs = newWorkspace();
  const model = scriptedModel([call("write_file", { path: ".//law\\a", text: "x" }), "Done."]);
  const bot = agent({ model, middleware: [fileTools(docs, { needsApproval: ({ path }) => path.startsWith("law/") })] });
  const paused = await bot.run("Go.");
  expect([paused.status, await docs.list()]).toEqual(["paused", []]);
  await bot.resume(approve(paused), { history: paused.messages });
  expect(await docs.list()).toEqual(["law/a"]);
});
