// Type-checks each ts and tsx block of the Markdown files as a module of its own, and checks their relative links.
// A block that starts with a file's name, such as `// agent.ts`, can be imported by the other blocks of its page.
import { execFileSync } from "node:child_process";
import { existsSync, readFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { fileURLToPath } from "node:url";
import ts from "typescript";

const root = fileURLToPath(new URL("..", import.meta.url));
const pages = execFileSync("git", ["ls-files", "-co", "--exclude-standard", "*.md", ":!test"], {
  cwd: root,
  encoding: "utf8",
})
  .split("\n")
  .filter((page) => page && existsSync(join(root, page)));
const faults = [];
const blocks = new Map();

const anchorsOf = (path) =>
  [...readFileSync(path, "utf8").matchAll(/^#+ (.*)/gm)].map(([, title]) =>
    title
      .toLowerCase()
      .replace(/[^\w -]/g, "")
      .replaceAll(" ", "-"),
  );

for (const page of pages) {
  const text = readFileSync(join(root, page), "utf8");
  for (const { 1: kind, 2: code, index } of text.matchAll(/^ *```(tsx?)\n(.*?)^ *```/gms)) {
    const line = text.slice(0, index).split("\n").length;
    const folder = join(root, `${page}.blocks`);
    const name = code.match(/^\/\/ ([\w./-]+\.tsx?)\n/)?.[1];
    const path = name && !blocks.has(join(folder, name)) ? join(folder, name) : join(folder, `${line}.${kind}`);
    blocks.set(path, { page, line, code: `${code}\nexport {};` });
  }
  for (const [, path, anchor] of text
    .replace(/```.*?```|`[^`\n]*`/gs, "")
    .matchAll(/\]\((?!\w+:)([^)#]*)#?([^)]*)\)/g)) {
    const target = path ? join(root, dirname(page), path) : join(root, page);
    if (!existsSync(target) || (anchor && !anchorsOf(target).includes(anchor)))
      faults.push(`${page}: broken link to ${path}#${anchor}`);
  }
}

const { config } = ts.readConfigFile(join(root, "tsconfig.json"), ts.sys.readFile);
const { options } = ts.parseJsonConfigFileContent(config, ts.sys, root);
const host = ts.createCompilerHost(options);
const { readFile, fileExists, directoryExists } = host;
host.fileExists = (path) => blocks.has(path) || fileExists(path);
host.directoryExists = (path) => path.includes(".md.blocks") || directoryExists(path);
host.readFile = (path) => blocks.get(path)?.code ?? readFile(path);
const program = ts.createProgram(
  [...blocks.keys()],
  { ...options, types: ["node"], noUncheckedIndexedAccess: false },
  host,
);

for (const [path, { page, line }] of blocks) {
  const file = program.getSourceFile(path);
  for (const { start, messageText } of [
    ...program.getSyntacticDiagnostics(file),
    ...program.getSemanticDiagnostics(file),
  ]) {
    const at = line + 1 + file.getLineAndCharacterOfPosition(start).line;
    faults.push(`${page}:${at}: ${ts.flattenDiagnosticMessageText(messageText, "\n")}`);
  }
}

console.log(
  faults.join("\n") || `${blocks.size} code blocks in ${pages.length} pages type-check, and their links hold.`,
);
if (faults.length > 0 || blocks.size === 0) process.exitCode = 1;
