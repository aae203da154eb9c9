export type { SkillFile, SkillSource } from "./catalog.ts";
export { type FrontMatter, type FrontMatterOptions, frontMatter } from "./front-matter.ts";
export { skills } from "./middleware.ts";
