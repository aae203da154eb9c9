import { AgentError } from "../core/index.ts";
import { frontMatter } from "./front-matter.ts";

export interface Parsed {
  /** As it is written, on one line. */
  readonly name: string;
  /** On one line. */
  readonly description: string;
  readonly body: string;
}

/**
 * Reads a SKILL.md. `where` says which one it is, for when it is too broken to have a name. `defaults` stand in for
 * fields that its front matter lacks.
 */
export function parseSkill(text: string, where: string, defaults: Partial<Omit<Parsed, "body">> = {}): Parsed {
  const label =
    /^name:[ \t]*["']?([^\r\n"']{1,64})/m.exec(text)?.[1]?.trim() ??
    text
      .trim()
      .split(/[\r\n]/, 1)[0]
      ?.slice(0, 40);
  const subject = `${where} (${JSON.stringify(label)})`;
  const broken = (problem: string) => new AgentError("config", `${subject} ${problem}`);

  const { fields, body } = frontMatter(text, { keys: ["name", "description"], subject });
  if (!fields && !(defaults.name && defaults.description)) {
    throw broken('has no front matter. Pass the text of a SKILL.md, which starts with a "---" line.');
  }
  const field = (key: "name" | "description"): string => {
    const value = fields?.[key] || defaults[key];
    if (typeof value !== "string" || !value.trim()) throw broken(`needs "${key}: …" in its front matter, as text.`);
    return value.trim().replace(/\s+/g, " ");
  };
  return {
    name: field("name").normalize(),
    description: field("description"),
    body: body.replace(/^\s*\n/, "").trimEnd(),
  };
}
