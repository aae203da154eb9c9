import { readdirSync } from "node:fs";
import { join } from "node:path";
import ts from "typescript";
import { expect, test } from "vitest";
import { root } from "../support/setup.ts";

/** What a newcomer meets first. */
const NEED_AN_EXAMPLE = [
  ["agent", "tool", "AgentError", "subagent", "handoff", "batch", "fallback"],
  ["openaiChat", "openaiResponses", "anthropic", "gemini", "mcp", "mcpServer", "skills"],
  ["session", "sqlStore", "handler", "durableAgent", "routeAgent", "chat", "useChat", "workflow", "job"],
  ["scriptedModel", "fakeProvider", "preview", "evaluate", "compare", "inspector"],
].flat();

const src = join(root, "src");
const entries = readdirSync(src).map((folder) => join(src, folder, "index.ts"));
const sources = readdirSync(src, { recursive: true, encoding: "utf8" }).filter((file) => /\.tsx?$/.test(file));
// The source alone is loaded, which is far quicker than loading the types of every package that it uses.
const program = ts.createProgram(
  sources.map((file) => join(src, file)),
  {
    noResolve: true,
    module: ts.ModuleKind.ESNext,
    moduleResolution: ts.ModuleResolutionKind.Bundler,
    noLib: true,
    types: [],
  },
);
const checker = program.getTypeChecker();

/** Each export with the comment that an editor shows for it. That of a function is on its first overload. */
const exported = entries.flatMap((entry) =>
  checker.getExportsOfModule(checker.getSymbolAtLocation(program.getSourceFile(entry)!)!).map((symbol) => {
    const target = symbol.flags & ts.SymbolFlags.Alias ? checker.getAliasedSymbol(symbol) : symbol;
    const [declaration] = target.declarations!;
    const comment = ts.getJSDocCommentsAndTags(declaration).findLast(ts.isJSDoc);
    return {
      name: symbol.name,
      file: declaration.getSourceFile().fileName.replace(/.*\/src\//, "src/"),
      text: ts.getTextOfJSDocComment(comment?.comment) ?? "",
      hasExample: comment?.tags?.some(({ tagName }) => tagName.text === "example") ?? false,
    };
  }),
);

test("every export of every entry has a doc comment", () => {
  expect(exported.length).toBeGreaterThan(200);
  expect(exported.filter(({ text }) => !text.trim()).map(({ name, file }) => `${name} in ${file}`)).toEqual([]);
});

test("the main exports have an example", () => {
  const withExample = exported.filter(({ hasExample }) => hasExample).map(({ name }) => name);
  expect(NEED_AN_EXAMPLE.filter((name) => !withExample.includes(name))).toEqual([]);
});
