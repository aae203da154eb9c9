import { parseDocument } from "yaml";
import { AgentError } from "../core/index.ts";

/** Which fields of a file's front matter are wanted, and what an error calls the file. */
export interface FrontMatterOptions {
  /** The fields that you use. Where the whole is not valid YAML only these are read, each on its own. */
  readonly keys: readonly string[];
  /** What an error calls the file. */
  readonly subject?: string;
}

/** A Markdown file, split into its YAML front matter and its body. */
export interface FrontMatter {
  /** Scalars stay text, so `name: 2048` is "2048". `undefined` if the file has no front matter. */
  readonly fields: Readonly<Record<string, unknown>> | undefined;
  /** All that comes before the body, as it is written. */
  readonly header: string;
  readonly body: string;
}

/** A line that begins a top-level field, with the field's key. */
const FIELD_START = /^["']?([\p{L}_][\p{L}\p{N}_.-]*)["']?[ \t]*:/u;

/**
 * Splits a Markdown file into its front matter and its body, as people really write them: with a BOM, CRLF, or front
 * matter that is not valid YAML.
 *
 * @example
 * const { fields, body } = frontMatter(text, { keys: ["name", "description"] });
 */
export function frontMatter(markdown: string, { keys, subject = "The file" }: FrontMatterOptions): FrontMatter {
  const text = markdown.replace(/^\uFEFF/, "").replace(/\r\n?/g, "\n");
  const broken = (problem: string) => new AgentError("config", `${subject} ${problem}`);
  if (text.includes("\0")) throw broken("looks like UTF-16. Save it as UTF-8.");

  const lines = text.split("\n");
  const isFence = (line = ""): boolean => line.trimEnd() === "---";
  // Generators and licence tools put an HTML comment above the front matter.
  const first = (/^(\s*<!--.*?-->)*\s*/s.exec(text)?.[0] ?? "").split("\n").length - 1;
  if (!isFence(lines[first]?.trimStart())) return { fields: undefined, header: "", body: text };
  const last = lines.findIndex((line, at) => at > first && isFence(line));
  if (last < 0) throw broken('has front matter that never ends. Close it with a "---" line.');

  // Blank lines stand in for what came before, so that an error's line number is the file's.
  const front = lines.slice(0, last).map((line, at) => (at > first ? line : ""));
  try {
    // Text that was pasted from a page has no-break spaces, which YAML does not count as spaces.
    const fields = readFields(front.join("\n").replaceAll("\u00a0", " "), keys);
    return { fields, header: `${lines.slice(0, last + 1).join("\n")}\n`, body: lines.slice(last + 1).join("\n") };
  } catch (error) {
    throw broken(`has front matter that is not valid YAML: ${(error as Error).message}.`);
  }
}

/** The mapping that `text` holds, if it is valid YAML. */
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
 * Much real front matter is no YAML: `argument-hint: [file] [flags]`, or `description: Use when: …`. Then the fields
 * in use are read apart from the others, so that a mistake elsewhere does not matter.
 */
function readFields(front: string, keys: readonly string[]): Record<string, unknown> {
  const whole = readYaml(front);
  // YAML takes "Use when: …" for a mapping if it begins on a line of its own.
  if (whole && typeof whole.description !== "object") return whole;
  const written = new Map<string, string[]>();
  let valueLines: string[] = [];
  let inExample = false;
  for (const [at, line] of front.split("\n").entries()) {
    const [start, key] = FIELD_START.exec(line) ?? [];
    // Descriptions quote dialogues in <example> tags, whose lines begin with "user:" and "assistant:".
    if (start && key && (!inExample || keys.includes(key))) {
      if (written.has(key)) throw new Error(`"${key}" is given a second time at line ${at + 1}`);
      valueLines = [line.slice(start.length).trim()];
      if (keys.includes(key)) written.set(key, valueLines);
      inExample = false;
    } else if (!line.startsWith("#")) valueLines.push(line.trim());
    if (line.includes("example>")) inExample = line.lastIndexOf("<example>") > line.lastIndexOf("</example>");
  }
  return Object.fromEntries([...written].map(([key, lines]) => [key, readValue(key, lines.join("\n ").trim())]));
}

/** A value as YAML reads it, or else as it is written, less the quotes or block marker around it. */
function readValue(key: string, value: string): unknown {
  const isList = key !== "description" && value.startsWith("- ");
  const read = readYaml(`value:${isList ? "\n" : ""} ${value}`)?.value;
  return read ?? value.replace(/^(["'])(.*)\1$/s, "$2").replace(/^[>|][+-]?(?=\s)/, "");
}
