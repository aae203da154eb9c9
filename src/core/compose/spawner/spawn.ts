import { scopeOf, toolFailure } from "../../../extension/index.ts";
import { type Agent, AgentError, agent, type Context, type Tool, type ToolContext, tool } from "../../index.ts";
import { delegate, workSoFar } from "../delegate.ts";
import { describeSpawn, spawnSchema } from "./describe.ts";
import { grantName, grantProblem } from "./grant.ts";
import { type Config, SPAWN_TOOL, type SpawnInput } from "./options.ts";

const TOO_DEEP = "you may not start workers. Do this task yourself";

/** The tool that starts a worker. The worker is built from the call's input and the host's lists, each time anew. */
export function spawnTool(config: Config): Tool<SpawnInput> {
  const { needsApproval = false, background, timeoutMs, approvalTimeoutMs } = config;
  const problemWith = (input: SpawnInput, ctx: Context): string | undefined =>
    levelsLeft(ctx) > 0 ? grantProblem(config, input) : TOO_DEEP;

  function execute(input: SpawnInput, ctx: ToolContext): unknown {
    const problem = problemWith(input, ctx);
    if (problem) return refusal(problem, ctx);
    const levelsBelow = Math.min(config.maxDepth, levelsLeft(ctx)) - 1;
    levelsByCall(ctx).set(ctx.callId, levelsBelow);
    const named = input.agent ? config.agents.get(input.agent) : undefined;
    const worker = named?.get ?? (() => buildWorker({ ...config, maxDepth: levelsBelow }, input, ctx));
    return delegate(ctx, worker, input.task, grantName(input));
  }

  return tool({
    description: describeSpawn(config),
    input: spawnSchema(config),
    needsApproval(input, ctx) {
      // A grant that would be refused fails here, before anyone is asked and before the call goes to the background.
      const problem = problemWith(input, ctx);
      if (problem) throw new Error(`no worker was started: ${problem}`);
      return typeof needsApproval === "function" ? needsApproval(input, ctx) : needsApproval;
    },
    background: background ?? ((input) => input.background === true),
    ...(timeoutMs && { timeoutMs }),
    ...(approvalTimeoutMs && { approvalTimeoutMs }),
    execute,
    // Calling it again repeats nothing, since the worker goes on from where it had got to.
    resumable: true,
    idempotent: true,
  });
}

function refusal(problem: string, ctx: ToolContext): unknown {
  const [messages] = scopeOf(ctx).earlierChildren;
  if (!messages?.length) return toolFailure(`[error: no worker was started: ${problem}]`);
  const note = `[error: the worker was ended midway, since its grant no longer holds: ${problem}]`;
  return toolFailure([note, ...workSoFar(messages, "unfinished, and may have taken effect")]);
}

/** `config.maxDepth` is how many levels of workers this one may start. */
function buildWorker(config: Config, input: SpawnInput, ctx: ToolContext): Agent {
  const parent = scopeOf(ctx).agentOptions;
  const model = (input.model && config.models.get(input.model)) || parent.model;
  if (!model) throw new AgentError("config", 'Outside an agent, spawner() needs "models".');
  const granted = new Map([...config.tools].filter(([name]) => input.tools?.includes(name)));
  // A worker can pass on only the tools that it has.
  const ownSpawn = input.tools?.includes(SPAWN_TOOL) && spawnTool({ ...config, tools: granted, background: false });
  // The parent's rule holds too, or its model could get round an approval by giving the tool to a worker.
  const approvals = [...new Set([parent.needsApproval, config.worker?.needsApproval])];
  return agent({
    ...config.worker,
    model,
    instructions: input.instructions ? config.instructions.get(input.instructions) : undefined,
    tools: { ...Object.fromEntries(granted), ...(ownSpawn && { [SPAWN_TOOL]: ownSpawn }) },
    needsApproval: async (call, own) => (await Promise.all(approvals.map((asks) => asks?.(call, own)))).some(Boolean),
  });
}

/** For each call of this run that has started a worker, how many levels of workers that one may start. */
function levelsByCall(ctx: Context): Map<string, number> {
  return scopeOf(ctx).state(levelsByCall, () => new Map());
}

/** The nearest worker above a run sets its limit, whichever spawner the run has, and through any sub-agents between. */
function levelsLeft(ctx: Context): number {
  const { parent } = scopeOf(ctx);
  return parent ? (levelsByCall(parent).get(parent.callId) ?? levelsLeft(parent)) : Infinity;
}
