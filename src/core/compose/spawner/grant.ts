import { type Config, SPAWN_TOOL, type SpawnInput } from "./options.ts";

export function grantableTools({ tools, maxDepth, agentsOnly }: Config): string[] {
  return [...tools.keys(), ...(maxDepth > 1 && !agentsOnly ? [SPAWN_TOOL] : [])];
}

/** Why the host's lists do not allow this grant, in words for the model. `undefined` if they do. */
export function grantProblem(config: Config, input: SpawnInput): string | undefined {
  const problems = [
    !input.task.trim() && "the task is empty",
    ...(input.agent || config.agentsOnly ? agentProblems(config, input) : listProblems(config, input)),
  ];
  return problems.filter(Boolean).join(". ") || undefined;
}

function agentProblems({ agents }: Config, { agent, instructions, tools = [], model }: SpawnInput): string[] {
  const problems = agent ? outside("agent", [agent], [...agents.keys()]) : [missing("agent", [...agents.keys()])];
  if (instructions || model || tools.length > 0) {
    problems.push('A named agent has its own instructions, tools and model, so give none of them with "agent"');
  }
  return problems;
}

/**
 * The model must name its choice wherever there is a list. With a default, the stored call would not say what was
 * granted, and a deploy that changed the list would change a worker that is under way.
 */
function listProblems(config: Config, input: SpawnInput): string[] {
  const choices = [
    ["instructions", [...config.instructions.keys()]],
    ["model", [...config.models.keys()]],
  ] as const;
  return [
    ...choices.flatMap(([field, allowed]) => {
      const chosen = input[field];
      if (chosen) return outside(field, [chosen], allowed);
      return allowed.length > 0 ? missing(field, allowed) : [];
    }),
    ...outside("tools", input.tools ?? [], grantableTools(config)),
  ];
}

function outside(field: string, chosen: readonly string[], allowed: readonly string[]): string[] {
  const unknown = [...new Set(chosen)].filter((name) => !allowed.includes(name)).map((name) => JSON.stringify(name));
  if (unknown.length === 0) return [];
  return [`"${field}" cannot be ${unknown.join(" or ")}. Allowed: ${allowed.join(", ") || "none"}`];
}

function missing(field: string, allowed: readonly string[]): string {
  return `"${field}" is missing. Allowed: ${allowed.join(", ") || "none"}`;
}

/**
 * Standing approvals are kept under this name, so an `always` covers only workers with the same grant. An agent's name
 * has no comma once it is encoded, and any other grant's has one.
 */
export function grantName({ agent, instructions = "", model = "", tools = [] }: SpawnInput): string {
  const names = agent ? [agent] : [instructions, model, ...[...new Set(tools)].sort()];
  return names.map(encodeURIComponent).join(",");
}
