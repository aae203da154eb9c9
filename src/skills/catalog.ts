import { configError } from "../core/error.ts";
import { isFileData } from "../core/messages/file.ts";
import type { Dynamic } from "../core/types/context.ts";
import type { FileData } from "../core/types/messages.ts";
import {
  aList,
  anObject,
  aString,
  assertValid,
  checkOptions,
  isString,
  orFunction,
  type Rule,
} from "../core/util/check.ts";
import { isObject } from "../core/util/json.ts";
import { type Parsed, parseSkill } from "./parse.ts";

/** A function is called each time the model reads the file, and never before. */
export type SkillFile<App = unknown> = Dynamic<string | FileData, App>;

/** The text of a SKILL.md, alone or with its resource files, each under its path from the skill's folder. */
export type SkillSource<App = unknown> =
  string | { readonly text: string; readonly files?: Readonly<Record<string, SkillFile<App>>> };

export interface Skill extends Parsed {
  readonly files: ReadonlyMap<string, SkillFile>;
}

export const aFile: Rule = ["a string, a Blob or bytes", (value) => isString(value) || isFileData(value)];

/** Paths are only keys. This evens out their spelling, and resolves nothing. */
export function keyOf(path: string): string {
  return path
    .normalize()
    .replaceAll("\\", "/")
    .replace(/^(\.?\/)+/, "");
}

export function readSkills(sources: readonly SkillSource[]): Skill[] {
  assertValid("The argument of skills()", sources, aList);
  return Array.from(sources, (given, at) => {
    const where = `skills[${at}]`;
    assertValid(where, given, [
      "the text of a SKILL.md, or { text, files }",
      (value) => isString(value) || (isObject(value) && !isFileData(value)),
    ]);
    const source = isString(given) ? { text: given } : given;
    checkOptions(where, source, { text: aString, files: anObject }, ["text"]);
    const parsed = parseSkill(source.text, where);
    const files = new Map<string, SkillFile>();
    for (const [path, file] of source.files instanceof Map ? source.files : Object.entries(source.files ?? {})) {
      const subject = `The file "${path}" of the skill "${parsed.name}"`;
      assertValid(subject, file, orFunction(aFile));
      if (files.has(keyOf(path))) throw configError(`${subject} is given twice. Remove one.`);
      files.set(keyOf(path), file);
    }
    return { ...parsed, files };
  });
}

export function byName(list: readonly Skill[]): ReadonlyMap<string, Skill> {
  const catalog = new Map<string, Skill>();
  for (const skill of list) {
    if (catalog.has(skill.name)) throw configError(`Two skills are named "${skill.name}". Rename or remove one.`);
    catalog.set(skill.name, skill);
  }
  return catalog;
}
