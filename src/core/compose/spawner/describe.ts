import { jsonSchema, type Schema } from "../../index.ts";
import { grantableTools } from "./grant.ts";
import { type Config, SPAWN_TOOL, type SpawnInput } from "./options.ts";

const SUMMARY_CHARS = 200;
const PURPOSE = "Starts a worker: another agent, which does one task and reports back.";

/** The description of `spawn_worker`, with what the model needs to know in order to choose from each list. */
export function describeSpawn(config: Config): string {
  const { description = PURPOSE, agents, instructions, tools } = config;
  const toolSummary = (name: string): string =>
    name === SPAWN_TOOL
      ? "Starts workers of its own, with tools from among its own."
      : summaryOf(tools.get(name)?.description);
  return [
    description,
    agents.size > 0 && !config.agentsOnly && 'Either name an "agent", or choose from the other lists.',
    section(
      "Agents",
      [...agents].map(([name, agent]) => [name, agent.description]),
    ),
    section(
      "Instructions",
      [...instructions].map(([name, text]) => [name, summaryOf(text)]),
    ),
    section(
      "Tools",
      grantableTools(config).map((name) => [name, toolSummary(name)]),
    ),
  ]
    .filter(Boolean)
    .join("\n\n");
}

function section(title: string, items: readonly (readonly [name: string, about: string])[]): string {
  const lines = items.map(([name, about]) => (about ? `- ${name}: ${about}` : `- ${name}`));
  return lines.length > 0 ? [`${title}:`, ...lines].join("\n") : "";
}

/** Instructions that are a function have no text until a worker starts. */
function summaryOf(text: unknown): string {
  return typeof text === "string" ? clip(text.trim().replace(/\s+/g, " "), SUMMARY_CHARS) : "";
}

export function clip(text: string, maxChars: number): string {
  return text.length > maxChars ? `${text.slice(0, maxChars).toWellFormed()}…` : text;
}

/**
 * The model is shown the lists, and only the types are validated. An invalid input is reported as one that never ran,
 * which would be untrue of a worker whose grant a deploy has withdrawn midway.
 */
export function spawnSchema(config: Config): Schema<SpawnInput> {
  const text = { type: "string" };
  const types = jsonSchema<SpawnInput>(
    objectOf(["task"], {
      task: text,
      name: text,
      agent: text,
      instructions: text,
      model: text,
      tools: { type: "array", items: text },
      background: { type: "boolean" },
    }),
  );
  const validate = (input: unknown) => types["~standard"].validate(withoutNulls(input));
  return jsonSchema(shownSchema(config), { "~standard": { validate } });
}

/** Under a strict schema, a model writes `null` for each field that it leaves out. */
function withoutNulls(input: unknown): unknown {
  return Object.fromEntries(Object.entries(Object(input)).filter(([, value]) => value !== null));
}

function shownSchema(config: Config): object {
  const oneOf = (names: readonly string[], description?: string): object | undefined =>
    names.length > 0 ? { type: "string", enum: names, description } : undefined;
  const hasAgents = config.agents.size > 0;
  const needed = hasAgents ? 'Required unless you name an "agent".' : undefined;
  const toolName = oneOf(grantableTools(config));
  const properties = {
    task: { type: "string", description: "The whole task. The worker sees nothing else of this conversation." },
    name: { type: "string", description: "A short label that tells this worker from others." },
    agent: oneOf([...config.agents.keys()]),
    instructions: oneOf([...config.instructions.keys()], needed),
    model: oneOf([...config.models.keys()], needed),
    tools: toolName && { type: "array", items: toolName, description: "Only those that the task needs." },
    background:
      config.background === undefined
        ? { type: "boolean", description: "True for long work: you go on at once, and its report follows." }
        : undefined,
  };
  const choices = config.agentsOnly ? (["agent"] as const) : hasAgents ? [] : (["instructions", "model"] as const);
  return objectOf(["task", ...choices.filter((field) => properties[field])], properties);
}

function objectOf(required: readonly string[], properties: object): object {
  return { type: "object", properties, required, additionalProperties: false };
}
