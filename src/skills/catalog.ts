import { AgentError } from "../core/index.ts";
import { assertValid, checkOptions, type Dynamic, type Rule, rules } from "../extension/index.ts";
import { type FileData, isFileData } from "./content.ts";
import { type Parsed, parseSkill } from "./parse.ts";

/** A function is called each time the model reads the file, and never before. */
export type SkillFile<App = unknown> = Dynamic<string | FileData, App>;

/** The text of a SKILL.md, alone or with its resource files, each under its path from the skill's folder. */
export type SkillSource<App = unknown> =
  | string
  | {
      readonly text: string;
      readonly files?: Readonly<Record<string, SkillFile<App>>>;
      /** Used if the front matter has no name. Other agents use the name of the skill's folder. */
      readonly name?: string;
      /** Used if the front matter has no description. */
      readonly description?: string;
    };

export interface Skill extends Parsed {
  readonly files: ReadonlyMap<string, SkillFile>;
}

export const aFile: Rule = ["a string, a Blob or bytes", (value) => typeof value === "string" || isFileData(value)];

const sourceRules = { text: rules.string, files: rules.object, name: rules.string, description: rules.string };
const [, isObject] = rules.object;

/** Paths are only keys. This evens out their spelling, and resolves nothing. */
export function keyOf(path: string): string {
  return path
    .normalize()
    .replaceAll("\\", "/")
    .replace(/^(\.?\/)+/, "");
}

export function readSkills(sources: readonly SkillSource[]): Skill[] {
  assertValid("The argument of skills()", sources, rules.array);
  return Array.from(sources, (given, at) => {
    const where = `skills[${at}]`;
    assertValid(where, given, [
      "the text of a SKILL.md, or { text, files }",
      (value) => typeof value === "string" || (isObject(value) && !isFileData(value)),
    ]);
    const source = typeof given === "string" ? { text: given } : given;
    checkOptions(where, source, sourceRules, ["text"]);
    const parsed = parseSkill(source.text, where, source);
    const files = new Map<string, SkillFile>();
    for (const [path, file] of source.files instanceof Map ? source.files : Object.entries(source.files ?? {})) {
      const subject = `The file "${path}" of the skill "${parsed.name}"`;
      assertValid(subject, file, rules.orFunction(aFile));
      if (files.has(keyOf(path))) throw new AgentError("config", `${subject} is given twice. Remove one.`);
      files.set(keyOf(path), file);
    }
    return { ...parsed, files };
  });
}

/** The keys are in lower case, since a model does not keep to the case of a name. */
export function byName(list: readonly Skill[]): ReadonlyMap<string, Skill> {
  const catalog = new Map<string, Skill>();
  for (const skill of list) {
    const key = skill.name.toLowerCase().normalize();
    if (catalog.has(key)) throw new AgentError("config", `Two skills are named "${skill.name}". Rename or remove one.`);
    catalog.set(key, skill);
  }
  return catalog;
}
