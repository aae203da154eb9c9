import { AgentError } from "../core/index.ts";
import { frontMatter } from "../skills/index.ts";

/** What a definition says, before its names are looked up. */
export interface Definition {
  /** What an error calls it. */
  readonly subject: string;
  readonly name: string;
  readonly description: string;
  readonly model: string;
  /** `undefined` where the file does not limit them. */
  readonly tools: readonly string[] | undefined;
  readonly disallowedTools: readonly string[];
  readonly maxTurns: number | undefined;
  readonly body: string;
  readonly linesBeforeBody: number;
}

const KEYS = ["name", "description", "model", "tools", "disallowedTools", "maxTurns"];

/** Lines that were meant to limit the tools. Ignoring one that is misspelt or indented would grant every tool. */
const LIMITS = {
  tools: /^[ \t]*(allowed[-_ ]?)?tools?[ \t]*[:=：]/im,
  disallowedTools: /^[ \t]*disallowed[-_ ]?tools?[ \t]*[:=：]/im,
};

/** A limit in a block of lines that ends in "---", which means that an earlier "---" cut the front matter short. */
const LIMIT_IN_BODY = /^(tools|disallowedTools):.*\n(?:.+\n)*?---$/m;

export function definitionError(subject: string, problem: string): AgentError {
  return new AgentError("config", `${subject} ${problem}`);
}

export function readDefinition(markdown: string): Definition {
  const { fields, header, body } = frontMatter(markdown, { keys: KEYS, subject: "The definition" });
  if (!fields) {
    throw definitionError("The definition", 'has no front matter. Pass the text of a file that starts with "---".');
  }
  const subject = typeof fields.name === "string" ? `The definition ${JSON.stringify(fields.name)}` : "The definition";
  // An example of front matter in the body comes after a "---" of its own, or in a code block.
  const [beforeFence = ""] = /^.*?^(---|```|~~~)/ms.exec(body) ?? [];
  const strayKey = LIMIT_IN_BODY.exec(beforeFence)?.[1];
  if (strayKey) {
    throw definitionError(
      subject,
      `has "${strayKey}:" after its front matter. Remove the "---" line that ends it early.`,
    );
  }

  function text(key: string): string {
    const value = fields?.[key] ?? "";
    if (typeof value !== "string") throw definitionError(subject, `must give "${key}" as text.`);
    return value.trim();
  }

  function names(key: keyof typeof LIMITS): string[] | undefined {
    const value = fields?.[key];
    if (value === undefined) {
      const line = LIMITS[key].exec(header)?.[0];
      if (!line) return undefined;
      throw definitionError(subject, `has ${JSON.stringify(line)}. Write "${key}:", at the start of its line.`);
    }
    const items = [value ?? []].flat();
    if (items.every((item) => typeof item === "string")) return items.flatMap(splitNames);
    throw definitionError(subject, `must give "${key}" as a list of names, or as names with commas between them.`);
  }

  const maxTurns = text("maxTurns");
  if (!/^([1-9]\d*)?$/.test(maxTurns))
    throw definitionError(subject, 'must give "maxTurns" as a whole number above 0.');
  return {
    subject,
    name: text("name"),
    // Claude Code writes a description's line breaks as "\n", without the quotes that YAML would need.
    description: text("description").replaceAll("\\n", "\n"),
    model: text("model"),
    tools: names("tools"),
    disallowedTools: names("disallowedTools") ?? [],
    maxTurns: maxTurns ? Number(maxTurns) : undefined,
    body,
    linesBeforeBody: header.split("\n").length - 1,
  };
}

/** A comma inside brackets, as in `Agent(a, b)`, separates nothing. */
function splitNames(line: string): string[] {
  return (line.match(/(?:\([^()]*\)|[^,])+/g) ?? []).map((name) => name.trim()).filter(Boolean);
}
