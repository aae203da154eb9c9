// Compares the built package's exports and types with api.txt. `--write` records them there.
import { readdirSync, readFileSync, writeFileSync } from "node:fs";
import ts from "typescript";

const root = new URL("../", import.meta.url);
const read = (path) => readFileSync(new URL(path, root), "utf8");
const parse = (path) => ts.createSourceFile(path, read(path), ts.ScriptTarget.Latest);
const printer = ts.createPrinter({ removeComments: true });

const entries = Object.entries(JSON.parse(read("package.json")).exports)
  .filter(([, target]) => target.types)
  .map(([path, { types }]) => ({
    entry: `isolane${path.slice(1)}`,
    names: parse(types)
      .statements.filter(ts.isExportDeclaration)
      .flatMap(({ exportClause }) => exportClause.elements.map(({ name }) => name.text))
      .sort(),
  }));

// The declaration files hold only what an export can reach, so all that they declare is surface.
const declarations = readdirSync(new URL("dist", root))
  .filter((file) => file.endsWith(".d.ts"))
  .map((file) => parse(`dist/${file}`))
  .flatMap((file) =>
    file.statements
      .filter((node) => !ts.isImportDeclaration(node) && !ts.isExportDeclaration(node))
      .map((node) => printer.printNode(ts.EmitHint.Unspecified, node, file).replace(/\$\d+\b/g, "")),
  );

const surface = [
  ...entries.map(({ entry, names }) => `${entry}: ${names.join(", ")}`),
  "",
  ...[...new Set(declarations)].sort(),
  "",
].join("\n");

function fail(message) {
  console.error(message);
  process.exitCode = 1;
}

if (process.argv.includes("--write")) writeFileSync(new URL("api.txt", root), surface);
const recorded = read("api.txt");
if (recorded !== surface) {
  const only = (mark, text, other) =>
    text.split("\n").flatMap((line) => (other.split("\n").includes(line) ? [] : `${mark} ${line}`));
  fail([...only("-", recorded, surface), ...only("+", surface, recorded)].join("\n"));
  fail("The public surface has changed. If every program still works, record it: npm run surface -- --write");
}
if (declarations.some((text) => /\bany\b/.test(text))) fail("A public type holds `any`.");

const reference = read("docs/reference.md");
const codes = [...declarations.find((text) => text.startsWith("type ErrorCode")).matchAll(/"([\w-]+)"/g)].map(
  ([, code]) => code,
);
const missing = [...entries.flatMap(({ names }) => names), ...codes].filter(
  (name) => !new RegExp(`\`${name}[\`(<]`).test(reference),
);
if (missing.length > 0) fail(`docs/reference.md does not list: ${missing.join(", ")}`);
if (!process.exitCode) console.log(`The surface of ${entries.length} entries matches api.txt and the reference.`);
