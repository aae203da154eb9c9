// Prints Markdown tables, and puts them between their markers in docs/benchmarks.md.
import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { root } from "./setup.mjs";

/** By the name of its file in contenders/. `packages` is what a user installs, apart from a schema library. */
export const contenders = {
  floor: { title: "floor", packages: ["eventsource-parser"] },
  isolane: { title: "isolane", packages: ["isolane"] },
  xsai: { title: "xsai", packages: ["xsai"] },
  openai: { title: "openai runTools", packages: ["openai"] },
  "openai-agents": { title: "OpenAI Agents", packages: ["@openai/agents"] },
  "ai-sdk": { title: "AI SDK", packages: ["ai", "@ai-sdk/openai"] },
};

export function table(head, rows, { numeric = true } = {}) {
  const widths = head.map((_, column) => Math.max(3, ...[head, ...rows].map((row) => String(row[column]).length)));
  const isRight = (column) => numeric && column > 0;
  const pad = (cell, column) => String(cell)[isRight(column) ? "padStart" : "padEnd"](widths[column]);
  const rule = widths.map((width, column) => "-".repeat(width - 1) + (isRight(column) ? ":" : "-"));
  return [head, rule, ...rows].map((row) => `| ${row.map(pad).join(" | ")} |`).join("\n");
}

export function publish(name, text, write) {
  console.log(`\n${name}\n${text}`);
  if (!write) return;
  const path = join(root, "docs/benchmarks.md");
  const page = readFileSync(path, "utf8");
  const [open, close] = [`<!-- ${name} -->`, `<!-- /${name} -->`];
  if (!page.includes(open) || !page.includes(close)) throw new Error(`${path} needs the markers ${open} and ${close}.`);
  writeFileSync(path, `${page.slice(0, page.indexOf(open))}${open}\n${text}\n${page.slice(page.indexOf(close))}`);
}
