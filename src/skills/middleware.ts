import { configError } from "../core/error.ts";
import type { Options } from "../core/run/options.ts";
import { type Preparer, prepare } from "../core/run/run.ts";
import { mergeTools } from "../core/tools/tool.ts";
import type { Middleware } from "../core/types/agent.ts";
import { byName, readSkills, type Skill, type SkillSource } from "./catalog.ts";
import { skillTools } from "./tools.ts";

const held: unique symbol = Symbol.for("isolane.skills");
type Holder = { readonly [held]?: readonly Skill[] };

const HEADING = "Skills. When a task fits one of these, call load_skill with its name first, and follow what it gives.";

/** A middleware that lists each skill in one line of the instructions, and lets the model load the rest. */
export function skills<App = unknown>(sources: readonly SkillSource<App>[]): Middleware<App> {
  const list = [...byName(readSkills(sources as SkillSource[])).values()];
  const section = [HEADING, ...list.map(({ name, description }) => `- ${name}: ${description}`)]
    .join("\n")
    .toWellFormed();
  const middleware: Middleware<App> & Preparer & Holder = {
    [held]: list,
    [prepare]: addTools,
    model(request, next) {
      const { instructions } = request;
      if (list.length === 0 || instructions?.includes(section)) return next(request);
      return next({ ...request, instructions: instructions ? `${instructions}\n\n${section}` : section });
    },
  };
  return Object.freeze(middleware);
}

/** An agent and its run may each bring skills. The first middleware adds the tools, for all of them. */
function addTools(options: Options): Options {
  if ((options as Holder)[held]) return options;
  const all = [...new Set(options.middleware)].flatMap((each) => (each as Holder)[held] ?? []);
  if (all.length === 0) return options;
  const tools = skillTools(byName(all));
  const taken = Object.keys(tools).find((name) => options.tools[name]);
  if (taken) throw configError(`skills() adds a tool "${taken}", and the agent has one. Rename the agent's.`);
  return Object.freeze({ ...options, [held]: all, tools: mergeTools(options.tools, tools) });
}
