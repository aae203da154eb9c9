import { type Context, type Message, type Middleware, type Tool, tool, toolResult } from "../core/index.ts";
import { assertValid, checkOptions, type Dynamic, rules, scopeOf, stringFields } from "../extension/index.ts";
import { perRun, toolNames } from "./options.ts";
import { dataBlock, extendTurn, planLimits, resultData } from "./turn.ts";

/** The options of `planMode`. */
export interface PlanModeOptions<App = unknown> {
  /** The tools that may run before a plan is approved, by the names that the model sees. Default: none. */
  readonly readOnly?: Dynamic<readonly string[], App>;
  /** Whether a user's message needs a plan of its own. By default none does, and an approval lasts. */
  readonly isNewTask?: (message: Message) => boolean;
}

type Mode =
  | { readonly name: "planning"; readonly readOnly: readonly string[] }
  | { readonly name: "approved"; readonly plan: string }
  | { readonly name: "off" };

const MAX_PLAN_CHARS = 20_000;
const PLANNING =
  "You are in plan mode: only the tools that you have now can run. Find out what you need, then call propose_plan. " +
  "The other tools become available once a person has approved the plan.";

/**
 * Holds back every tool but `readOnly` and `propose_plan`, until a person approves a plan. The limit follows handoffs,
 * and reaches into sub-agents. `false` in place of the options turns it off.
 *
 * @example
 * agent({ model, middleware: [fileTools(docs), planMode({ readOnly: ["read_file"] })] });
 */
export function planMode<App = unknown>(options: Dynamic<PlanModeOptions<App> | false, App> = {}): Middleware<App> {
  const optionsFor = perRun(options, checkPlanOptions);
  const propose_plan = proposePlanTool();
  /** The mode of a run's current turn. It is unset where this middleware has prepared none. */
  const stateOf = (ctx: Context): { mode?: Mode } => scopeOf(ctx).state(propose_plan, () => ({}));

  async function modeAfter(messages: readonly Message[], ctx: Context<App>): Promise<Mode> {
    const given = await optionsFor(ctx);
    if (!given) return { name: "off" };
    const plan = approvedPlan(messages, given.isNewTask);
    if (plan !== undefined) return { name: "approved", plan };
    const readOnly = typeof given.readOnly === "function" ? await given.readOnly(ctx) : (given.readOnly ?? []);
    assertValid('"readOnly" in the options of planMode()', readOnly, toolNames);
    return { name: "planning", readOnly };
  }

  return {
    reach: "subagents",
    async prepareTurn(turn, ctx) {
      const { parent } = scopeOf(ctx);
      // A sub-agent is in its parent's mode, and has no plan of its own to propose.
      const inherited = parent && stateOf(parent).mode;
      const mode = inherited ?? (await modeAfter(turn.messages, ctx));
      stateOf(ctx).mode = mode;
      if (mode.name !== "planning") planLimits(ctx).delete(propose_plan);
      else planLimits(ctx).set(propose_plan, inherited ? mode.readOnly : [...mode.readOnly, "propose_plan"]);

      if (inherited || mode.name === "off") return turn;
      if (mode.name === "planning") return extendTurn(turn, "planMode()", { propose_plan }, PLANNING);
      return extendTurn(turn, "planMode()", {}, `A person approved this plan:\n${dataBlock("plan", mode.plan)}`);
    },
    activeTools: (turn, ctx) => planLimits(ctx).get(propose_plan) ?? Object.keys(turn.tools),
    async tool(call, next, ctx) {
      if (stateOf(ctx).mode) return next(call);
      // runTools() prepares no turn, and has no history in which a plan could have been approved.
      const mode = await modeAfter([], ctx);
      if (mode.name !== "planning" || mode.readOnly.includes(call.name)) return next(call);
      throw new Error(`"${call.name}" cannot run in plan mode`);
    },
  };
}

function checkPlanOptions(options: unknown): void {
  if (options === false) return;
  const known = { readOnly: rules.orFunction(toolNames), isNewTask: rules.function };
  checkOptions("the options of planMode()", options, known);
}

/** Only the tool itself writes `data.plan`, so a hook that answers or renames the call approves nothing. */
function approvedPlan(messages: readonly Message[], isNewTask: PlanModeOptions["isNewTask"]): string | undefined {
  for (const message of [...messages].reverse()) {
    const plan = resultData(message, "propose_plan")?.plan;
    if (typeof plan === "string") return plan;
    // A notice is the outcome of a background call, and not a person's request.
    if (message.role === "user" && !("notice" in message) && isNewTask?.(message)) return undefined;
  }
  return undefined;
}

function proposePlanTool(): Tool<{ plan: string }> {
  function checked(plan: string): string {
    if (!plan.trim()) throw new Error("the plan is empty. Say what you will do, step by step");
    if (plan.length <= MAX_PLAN_CHARS) return plan;
    throw new Error(`the plan has ${plan.length} characters, and the limit is ${MAX_PLAN_CHARS}. Shorten it`);
  }

  return tool({
    description: "Asks a person to approve your plan. If they decline, revise it and propose it again.",
    input: stringFields({ plan: "What you will do, step by step, in Markdown." }),
    idempotent: true,
    needsApproval({ plan }) {
      // Nobody is asked about a plan that would be refused.
      checked(plan);
      return true;
    },
    execute: ({ plan }) =>
      toolResult({
        content: "The plan is approved, as it now stands in your instructions. Carry it out.",
        data: { plan: checked(plan) },
      }),
  });
}
