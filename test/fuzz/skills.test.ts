import { AgentError } from "isolane";
import { expect, test } from "vitest";
import { parseSkill } from "../../src/skills/parse.ts";
import { forSeeds, garble, orRefusal, text } from "./generate.ts";

const samples = [
  "---\nname: pdf-tools\ndescription: Use when: a PDF comes\n---\n\n# PDF\n---\nRead it.\n",
  '\ufeff---\r\nname: "pdf"\r\ndescription: >-\r\n  Two\r\n  lines\r\nmetadata: &m { a: [1, 2] }\r\nagain: *m\r\n---\r\nBody',
];

test("a damaged SKILL.md is refused with its place, or has a usable name and description", async () => {
  const outcomes = new Set<string>();
  await forSeeds(1000, async (random, show) => {
    const skill = await orRefusal(() => parseSkill(show(garble(random, random.pick(samples))), "skills[0]"));
    outcomes.add(skill instanceof AgentError ? skill.code : "read");
    if (skill instanceof AgentError) return expect(skill.message).toContain("skills[0]");
    expect(skill.name).toMatch(/^\S.*$/);
    expect(skill.description).toMatch(/^\S.*$/);
  });
  expect([...outcomes].sort()).toEqual(["config", "read"]);
});

test("any quoted description is read back, on one line", () =>
  forSeeds(500, (random, show) => {
    const description = show(`a${text(random, 20).toWellFormed()}b`);
    const skill = parseSkill(`---\nname: a\ndescription: ${JSON.stringify(description)}\n---\nBody`, "skills[0]");
    expect(skill).toEqual({ name: "a", description: description.replace(/\s+/g, " "), body: "Body" });
  }));
