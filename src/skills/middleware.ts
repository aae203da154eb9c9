import { AgentError, type Context, type Middleware, type Tools, type Turn } from "../core/index.ts";
import { scopeOf } from "../extension/index.ts";
import { byName, readSkills, type Skill, type SkillSource } from "./catalog.ts";
import { skillTools } from "./tools.ts";

/** A brand on a `skills()` middleware, which holds its skills. */
const skillsBrand: unique symbol = Symbol.for("isolane.skills");
type Holder = { readonly [skillsBrand]?: readonly Skill[] };

const HEADING = "Skills. When a task fits one of these, call load_skill with its name first, and follow what it gives.";

/**
 * A middleware that lists each skill in one line of the instructions, and lets the model load the rest.
 *
 * @example
 * const assistant = agent({ model, middleware: [skills([{ text: refundsSkillMarkdown }])] });
 */
export function skills<App = unknown>(sources: readonly SkillSource<App>[]): Middleware<App> {
  const list = [...byName(readSkills(sources as SkillSource[])).values()];
  const section = [HEADING, ...list.map(({ name, description }) => `- ${name}: ${description}`)]
    .join("\n")
    .toWellFormed();
  const middleware: Middleware<App> & Holder = {
    [skillsBrand]: list,
    reach: "agent",
    prepareTurn: (turn, ctx) => addTools(list, turn as Turn, ctx) as Turn<App>,
    model(request, next) {
      const { instructions } = request;
      if (list.length === 0 || instructions?.includes(section)) return next(request);
      return next({ ...request, instructions: instructions ? `${instructions}\n\n${section}` : section });
    },
  };
  return Object.freeze(middleware);
}

/** An agent and its run may each bring skills. The first middleware adds the tools, for all of them. */
function addTools(own: readonly Skill[], turn: Turn, ctx: Context): Turn {
  const scope = scopeOf(ctx);
  const { middleware } = scope.agentOptions;
  const byAgent = scope.state(addTools, () => new Map<object, Tools>());
  if (!byAgent.has(middleware)) {
    const all = [...new Set([...middleware.map((each) => (each as Holder)[skillsBrand] ?? []), own])].flat();
    byAgent.set(middleware, all.length > 0 ? skillTools(byName(all)) : {});
  }
  const tools = byAgent.get(middleware) as Tools;
  const taken = Object.keys(tools).find(
    (name) => turn.tools[name] && turn.tools[name].execute !== tools[name]?.execute,
  );
  if (taken)
    throw new AgentError("config", `skills() adds a tool "${taken}", and the agent has one. Rename the agent's.`);
  return { ...turn, tools: { ...turn.tools, ...tools } };
}
