import { assertValid, checkOptions, type Dynamic, rules } from "../../../extension/index.ts";
import { type Agent, AgentError, type AgentOptions, agent, type Model, type Tool, type Tools } from "../../index.ts";
import { anAgent, lazily } from "../agent-ref.ts";

export const SPAWN_TOOL = "spawn_worker";

/** What the model writes to start a worker. It is the whole grant, and is stored with the call. */
export interface SpawnInput {
  readonly task: string;
  /** A label, by which a page and the model can tell workers apart. */
  readonly name?: string;
  /** One of the host's named agents, in place of `instructions`, `tools` and `model`. */
  readonly agent?: string;
  readonly instructions?: string;
  readonly tools?: readonly string[];
  readonly model?: string;
  readonly background?: boolean;
}

/** The options of `spawner`. In each list, the key is the name by which the model picks. */
export interface SpawnerOptions<App = unknown>
  extends Pick<Tool<SpawnInput, App>, "needsApproval" | "approvalTimeoutMs" | "timeoutMs"> {
  /** The tools that the model may grant. Default: none. */
  readonly tools?: Tools<App>;
  /** The models that it picks one of. Default: a worker has the model of the agent that starts it. */
  readonly models?: Readonly<Record<string, Dynamic<Model<App>, App>>>;
  /** The instructions that it picks one of. Default: a worker has only its task. */
  readonly instructions?: Readonly<Record<string, Dynamic<string, App>>>;
  /** Agents that it may start as they are. One from `agentFrom` brings its own description. */
  readonly agents?: Readonly<Record<string, ListedAgent<App> | DescribedAgent<App>>>;
  /** Further options, such as `maxSteps` and `middleware`, for each worker that is not a named agent. */
  readonly worker?: Omit<AgentOptions<App>, "model" | "instructions" | "tools">;
  /** `true` or `false` decides for every worker. Default: the model decides for each. */
  readonly background?: boolean;
  /** Levels of workers. Above 1, a worker may be granted `spawn_worker` too. Default 1. */
  readonly maxDepth?: number;
  /** Tells the model when to start a worker. The lists are added to it. */
  readonly description?: string;
}

/** An agent, typed only by the `app` that it needs, so that one list can mix agents which need it and which do not. */
type AgentNeeding<App> = { readonly run: (input: never, options: { readonly app: App }) => unknown };

type ListedAgent<App> = AgentNeeding<App> | (() => AgentNeeding<App>);

interface DescribedAgent<App> {
  readonly agent: ListedAgent<App>;
  readonly description: string;
}

export interface NamedAgent {
  readonly get: () => Agent;
  readonly description: string;
}

/** The options, checked and copied. The lists are maps, so that a model which names "constructor" finds nothing. */
export interface Config extends Omit<SpawnerOptions, "tools" | "models" | "instructions" | "agents"> {
  readonly tools: ReadonlyMap<string, NonNullable<Tools[string]>>;
  readonly models: ReadonlyMap<string, Dynamic<Model>>;
  readonly instructions: ReadonlyMap<string, Dynamic<string>>;
  readonly agents: ReadonlyMap<string, NamedAgent>;
  /** The host gave agents and no other list, so the model may not put a worker together. */
  readonly agentsOnly: boolean;
  readonly maxDepth: number;
}

export function readOptions(options: SpawnerOptions): Config {
  checkOptions("the options of spawner()", options, {
    tools: rules.object,
    models: rules.object,
    instructions: rules.object,
    agents: rules.object,
    worker: rules.object,
    background: rules.boolean,
    maxDepth: rules.integer(1),
    description: rules.string,
    needsApproval: rules.orFunction(rules.boolean),
    approvalTimeoutMs: rules.positive,
    timeoutMs: rules.positive,
  });
  const { tools, models, instructions, agents, maxDepth = 1 } = options;
  checkWorkerOptions(options);
  for (const [name, model] of listOf(models)) assertValid(`The model "${name}"`, model, rules.orFunction(rules.model));
  for (const [name, text] of listOf(instructions)) {
    assertValid(`The instructions "${name}"`, text, rules.orFunction(rules.string));
  }
  if (models && listOf(models).size === 0) {
    throw new AgentError("config", '"models" in the options of spawner() is empty. Give a model, or leave it out.');
  }
  return {
    ...options,
    tools: listOf(tools),
    models: listOf(models),
    instructions: listOf(instructions),
    agents: new Map([...listOf(agents)].map(([name, given]) => [name, readAgent(name, given)])),
    agentsOnly: Boolean(agents && !tools && !models && !instructions),
    maxDepth,
  };
}

function listOf<T>(list: Readonly<Record<string, T | undefined>> = {}): Map<string, T> {
  return new Map(Object.entries(list).filter((entry): entry is [string, T] => entry[1] !== undefined));
}

function checkWorkerOptions({ worker = {}, tools = {} }: SpawnerOptions): void {
  const fixed = ["model", "instructions", "tools"].find((key) => key in worker);
  if (fixed) {
    const remedy = 'The model picks those from the lists "models", "instructions" and "tools".';
    throw new AgentError("config", `"worker" in the options of spawner() cannot have "${fixed}". ${remedy}`);
  }
  if (tools[SPAWN_TOOL]) {
    const remedy = 'To let workers start workers, set "maxDepth".';
    throw new AgentError("config", `"tools" in the options of spawner() cannot have "${SPAWN_TOOL}". ${remedy}`);
  }
  // It is never run. Making it reports a wrong option or tool now, and not when the first worker starts.
  agent({ ...worker, tools, model: () => undefined as never });
}

function readAgent(name: string, given: unknown): NamedAgent {
  const { agent: ref = given, description = "" } = Object(given) as Partial<DescribedAgent<unknown>>;
  assertValid(`The description of the agent "${name}"`, description, rules.string);
  const get = lazily(ref, (value) => {
    assertValid(`The agent "${name}" in the options of spawner()`, value, anAgent);
    return value as Agent;
  });
  return { get, description };
}
