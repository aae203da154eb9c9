import { parseDocument } from "yaml";
import { AgentError } from "../core/index.ts";

export interface Parsed {
  /** As it is written, on one line. */
  readonly name: string;
  /** On one line. */
  readonly description: string;
  readonly body: string;
}

/** A line that begins a top-level field, with the field's key. */
const FIELD_START = /^["']?([\p{L}_][\p{L}\p{N}_.-]*)["']?[ \t]*:/u;
const USED_KEYS = ["name", "description"];

/**
 * Reads a SKILL.md. `where` says which one it is, for when it is too broken to have a name. `defaults` stand in for
 * fields that its front matter lacks.
 */
export function parseSkill(given: string, where: string, defaults: Partial<Omit<Parsed, "body">> = {}): Parsed {
  const text = given.replace(/^\uFEFF/, "").replace(/\r\n?/g, "\n");
  const label =
    /^name:[ \t]*["']?([^\n"']{1,64})/m.exec(text)?.[1]?.trim() ?? text.trim().split("\n", 1)[0]?.slice(0, 40);
  const broken = (problem: string) => new AgentError("config", `${where} (${JSON.stringify(label)}) ${problem}`);

  if (text.includes("\0")) throw broken("looks like UTF-16. Save it as UTF-8.");
  const lines = text.split("\n");
  const isFence = (line = ""): boolean => line.trimEnd() === "---";
  // Generators and licence tools put an HTML comment above the front matter.
  const first = (/^(\s*<!--.*?-->)*\s*/s.exec(text)?.[0] ?? "").split("\n").length - 1;
  const hasFrontMatter = isFence(lines[first]?.trimStart());
  if (!hasFrontMatter && !(defaults.name && defaults.description)) {
    throw broken('has no front matter. Pass the text of a SKILL.md, which starts with a "---" line.');
  }
  const last = hasFrontMatter ? lines.findIndex((line, at) => at > first && isFence(line)) : -1;
  if (hasFrontMatter && last < 0) throw broken('has front matter that never ends. Close it with a "---" line.');

  // Blank lines stand in for what came before, so that an error's line number is the file's.
  const front = lines.slice(0, Math.max(last, 0)).map((line, at) => (at > first ? line : ""));
  let fields: Record<string, unknown>;
  try {
    // Text that was pasted from a page has no-break spaces, which YAML does not count as spaces.
    fields = readFrontMatter(front.join("\n").replaceAll("\u00a0", " "));
  } catch (error) {
    throw broken(`has front matter that is not valid YAML: ${(error as Error).message}.`);
  }
  const field = (key: "name" | "description"): string => {
    const value = fields[key] || defaults[key];
    if (typeof value !== "string" || !value.trim()) throw broken(`needs "${key}: …" in its front matter, as text.`);
    return value.trim().replace(/\s+/g, " ");
  };
  const body = lines.slice(last + 1).join("\n");
  return {
    name: field("name").normalize(),
    description: field("description"),
    body: body.replace(/^\s*\n/, "").trimEnd(),
  };
}

/** The mapping that `text` holds, if it is valid YAML. The failsafe schema keeps `name: 2048` as text. */
function readYaml(text: string): Record<string, unknown> | undefined {
  const document = parseDocument(text, { schema: "failsafe", logLevel: "error" });
  try {
    const value = document.errors.length === 0 ? document.toJS() : undefined;
    return typeof value === "object" && value ? value : undefined;
  } catch {
    // A value that begins with "*" is taken for an alias, which only `toJS` finds to be missing.
    return undefined;
  }
}

/**
 * Much real front matter is no YAML: `argument-hint: [file] [flags]`, or `description: Use when: …`. Then the two
 * fields in use are read apart from the others, so that a mistake elsewhere does not matter.
 */
function readFrontMatter(front: string): Record<string, unknown> {
  const whole = readYaml(front);
  // YAML takes "Use when: …" for a mapping if it begins on a line of its own.
  if (whole && typeof whole.description !== "object") return whole;
  const written = new Map<string, string[]>();
  let valueLines: string[] = [];
  for (const [at, line] of front.split("\n").entries()) {
    const [start, key] = FIELD_START.exec(line) ?? [];
    if (!start || !key) {
      if (!line.startsWith("#")) valueLines.push(line.trim());
      continue;
    }
    valueLines = [line.slice(start.length).trim()];
    if (!USED_KEYS.includes(key)) continue;
    if (written.has(key)) throw new Error(`"${key}" is given a second time at line ${at + 1}`);
    written.set(key, valueLines);
  }
  return Object.fromEntries([...written].map(([key, lines]) => [key, readValue(lines.join("\n ").trim())]));
}

/** A value as YAML reads it, or else as it is written, less the quotes or block marker around it. */
function readValue(value: string): unknown {
  return readYaml(`value: ${value}`)?.value ?? value.replace(/^(["'])(.*)\1$/s, "$2").replace(/^[>|][+-]?(?=\s)/, "");
}
