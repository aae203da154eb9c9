import { parseDocument } from "yaml";
import { configError } from "../core/error.ts";
import { isString } from "../core/util/check.ts";
import { isObject } from "../core/util/json.ts";

export interface Parsed {
  readonly name: string;
  /** On one line. */
  readonly description: string;
  readonly body: string;
}

const NAME = /^[\p{L}\p{M}\p{N}]+(-[\p{L}\p{M}\p{N}]+)*$/u;
const MAX_NAME = 64;
const MAX_DESCRIPTION = 1024;

/** Reads a SKILL.md. `where` says which one it is, for when it is too broken to have a name. */
export function parseSkill(given: string, where: string): Parsed {
  const text = given.replace(/^\uFEFF/, "").replace(/\r\n?/g, "\n");
  const label =
    /^name:[ \t]*["']?([^\n"']{1,64})/m.exec(text)?.[1]?.trim() ?? text.trim().split("\n", 1)[0]?.slice(0, 40);
  const broken = (problem: string) => configError(`${where} (${JSON.stringify(label)}) ${problem}`);

  if (text.includes("\0")) throw broken("looks like UTF-16. Save it as UTF-8.");
  const lines = text.split("\n");
  const isFence = (line = ""): boolean => line.trimEnd() === "---";
  const first = lines.findIndex((line) => line.trim());
  if (!isFence(lines[first]?.trimStart())) {
    throw broken('has no front matter. Pass the text of a SKILL.md, which starts with a "---" line.');
  }
  const last = lines.findIndex((line, at) => at > first && isFence(line));
  if (last < 0) throw broken('has front matter that never ends. Close it with a "---" line.');

  // Blank lines stand in for what came before, so that an error's line number is the file's.
  const front = "\n".repeat(first + 1) + lines.slice(first + 1, last).join("\n");
  let fields: unknown;
  try {
    // Text that was pasted from a page has no-break spaces, which YAML does not count as spaces.
    fields = readYaml(front.replaceAll("\u00a0", " "));
  } catch (error) {
    throw broken(`has front matter that is not valid YAML: ${(error as Error).message.split(":\n")[0]}.`);
  }
  const field = (key: string): string => {
    const value = isObject(fields) && fields[key];
    if (!isString(value) || !value.trim()) throw broken(`needs "${key}: …" in its front matter, as text.`);
    return value.trim().replace(/\s+/g, " ");
  };
  const name = field("name").normalize();
  const description = field("description");
  if (!NAME.test(name) || name !== name.toLowerCase() || [...name].length > MAX_NAME) {
    throw broken(`needs a name of up to ${MAX_NAME} lower-case letters and digits, with single hyphens between them.`);
  }
  if ([...description].length > MAX_DESCRIPTION) {
    throw broken(`has a description of over ${MAX_DESCRIPTION} characters. Move the detail into its body.`);
  }
  return {
    name,
    description,
    body: lines
      .slice(last + 1)
      .join("\n")
      .replace(/^\s*\n/, "")
      .trimEnd(),
  };
}

/** The failsafe schema keeps every scalar as text, so that `name: 2048` is a name. */
function readYaml(front: string): unknown {
  const read = (text: string) => parseDocument(text, { schema: "failsafe", logLevel: "error" });
  const strict = read(front);
  if (strict.errors.length === 0) return strict.toJS();
  // "description: Use when: …" is no YAML, yet people write it and it has only one meaning.
  const lenient = read(front.replace(/^description: +(?=[^\s"'>|[{])/m, "description: >-\n "));
  if (lenient.errors.length > 0) throw strict.errors[0];
  return lenient.toJS();
}
