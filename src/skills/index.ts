export type { SkillFile, SkillSource } from "./catalog.ts";
export { skills } from "./middleware.ts";
