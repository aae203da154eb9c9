import { type Tools, tool, toolResult } from "../core/index.ts";
import { assertValid, stringFields } from "../extension/index.ts";
import { aFile, keyOf, type Skill } from "./catalog.ts";
import { type FileData, readContent } from "./content.ts";

export function skillTools(catalog: ReadonlyMap<string, Skill>): Tools {
  const name = "The skill's name, as it is listed.";
  const path = "The file's path, as load_skill lists it.";
  const listed = (map: ReadonlyMap<string, unknown>): string => [...map.keys()].join(", ") || "none";

  function find(wanted: string): Skill {
    const skill = catalog.get(wanted.trim().toLowerCase().normalize());
    if (!skill) throw new Error(`there is no skill "${wanted}". The skills are: ${listed(catalog)}`);
    return skill;
  }

  const load_skill = tool({
    description: "Gives a skill's full instructions.",
    input: stringFields({ name }),
    idempotent: true,
    execute(input) {
      const { body, description, files } = find(input.name);
      const text = (body || description) + (files.size > 0 ? `\n\nFiles, for read_skill_file: ${listed(files)}` : "");
      return toolResult({ content: [{ type: "text", text, pinned: true }] });
    },
  });

  const read_skill_file = tool({
    description: "Gives one of a skill's files.",
    input: stringFields({ name, path }),
    idempotent: true,
    async execute(input, ctx) {
      const { name, files } = find(input.name);
      const file = files.get(keyOf(input.path));
      if (file === undefined) throw new Error(`"${name}" has no file "${input.path}". Its files are: ${listed(files)}`);
      const content = (typeof file === "function" ? await file(ctx) : file) as string | FileData;
      assertValid(`The file "${input.path}"`, content, aFile);
      return typeof content === "string" ? content : readContent(content, keyOf(input.path), name);
    },
  });

  return [...catalog.values()].some(({ files }) => files.size > 0) ? { load_skill, read_skill_file } : { load_skill };
}
