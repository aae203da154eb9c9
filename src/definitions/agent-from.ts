import { type Agent, agent, type Context, type Model, type Tools } from "../core/index.ts";
import { assertValid, checkOptions, type Dynamic, rules, scopeOf } from "../extension/index.ts";
import { type Definition, definitionError, readDefinition } from "./definition.ts";
import { templateOf, type Variables } from "./template.ts";

/** The options of `agentFrom`: all that a definition is allowed to name. */
export interface DefinitionOptions<App = unknown> {
  /** The models that a definition may name. The first is for one that names none. */
  readonly models: Readonly<Record<string, Dynamic<Model<App>, App>>>;
  /** The tools that a definition may name. A name whose tool is `undefined` is accepted, and grants nothing. */
  readonly tools?: Tools<App>;
  /** Makes the body a Liquid template, which needs the package `liquidjs`. */
  readonly variables?: Dynamic<Variables, App>;
}

/** An agent, with the `name` and `description` of its front matter. Each is empty if the file has none. */
export interface DefinedAgent<App = unknown> extends Agent<App, undefined> {
  readonly name: string;
  readonly description: string;
}

/**
 * Makes an agent of a Markdown file, such as a Claude Code sub-agent. The front matter picks a model and tools by name
 * from those given here, and the body is the instructions.
 *
 * @example
 * const reviewer = agentFrom(markdown, { models: { sonnet }, tools: { Read, Grep } });
 * const review = subagent(reviewer, { description: reviewer.description });
 */
export function agentFrom<App = unknown>(markdown: string, options: DefinitionOptions<App>): DefinedAgent<App> {
  assertValid("The first argument of agentFrom()", markdown, rules.string);
  const optionRules = { models: rules.object, tools: rules.object, variables: rules.orFunction(rules.object) };
  checkOptions("the options of agentFrom()", options, optionRules, ["models"]);
  const { models, tools = {}, variables } = options;

  const definition = readDefinition(markdown);
  const { name, description, body, maxTurns } = definition;
  const defined = agent<App>({
    model: pickModel(definition, models),
    tools: pickTools(definition, tools),
    instructions: variables ? templateOf(definition, variables) : body.trim() || undefined,
    ...(maxTurns && { maxSteps: maxTurns }),
  });
  return Object.freeze({ ...defined, name, description });
}

function unknownNames(
  subject: string,
  kind: string,
  names: readonly string[],
  known: readonly string[],
  hint = "",
): Error {
  const quoted = names.map((name) => JSON.stringify(name)).join(", ");
  const remedy = known.length > 0 ? `The known ${kind}s are: ${known.join(", ")}` : `No ${kind}s were given`;
  return definitionError(subject, `names an unknown ${kind}: ${quoted}. ${remedy}.${hint}`);
}

function pickModel<App>({ subject, model }: Definition, models: DefinitionOptions<App>["models"]) {
  const named = Object.hasOwn(models, model) ? models[model] : undefined;
  if (named) return named;
  if (model && model !== "inherit") throw unknownNames(subject, "model", [model], Object.keys(models));
  const [first] = Object.values(models);
  if (!first) throw definitionError(subject, 'needs a model. Give at least one in "models".');
  return model === "inherit" ? inheritedModel(first) : first;
}

/** The model of the agent that called this one, or `fallback` in a run of its own. */
function inheritedModel<App>(fallback: Dynamic<Model<App>, App>): (ctx: Context<App>) => Promise<Model<App>> {
  return async (ctx) => {
    const { parent } = scopeOf(ctx);
    const model = parent && scopeOf(parent).agentOptions.model;
    if (parent && model) return typeof model === "function" ? model(parent) : model;
    return typeof fallback === "function" ? fallback(ctx) : fallback;
  };
}

function pickTools<App>({ subject, tools: wanted, disallowedTools }: Definition, tools: Tools<App>): Tools<App> {
  const known = Object.keys(tools);
  const matching = (pattern: string): string[] =>
    known.filter((name) => (pattern.endsWith("*") ? name.startsWith(pattern.slice(0, -1)) : name === pattern));
  const unknown = [...(wanted ?? []), ...disallowedTools].filter((name) => name !== "*" && !matching(name).length);
  if (unknown.length > 0) {
    // Not for `disallowedTools`, where passing over a misspelt name would grant the tool that was meant.
    const name = unknown.find((name) => wanted?.includes(name));
    const hint = name && ` To go without one, put ${JSON.stringify(name)}: undefined in "tools".`;
    throw unknownNames(subject, "tool", unknown, known, hint);
  }

  const denied = new Set(disallowedTools.flatMap(matching));
  const granted = (wanted?.flatMap(matching) ?? known).filter((name) => tools[name] && !denied.has(name));
  return Object.fromEntries(granted.map((name) => [name, tools[name]]));
}
