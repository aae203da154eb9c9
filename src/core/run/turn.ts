import { configError } from "../error.ts";
import { mergeTools, type ToolSet } from "../tools/tool.ts";
import type { Turn } from "../types/agent.ts";
import type { Awaitable, Context } from "../types/context.ts";
import type { Message } from "../types/messages.ts";
import type { Model } from "../types/model.ts";
import type { Tools } from "../types/tools.ts";
import { unlessAborted } from "../util/abort.ts";
import { aList, aModel, anObject, aString, assertValid, checkOptions, isFunction } from "../util/check.ts";
import { frozenJson } from "../util/json.ts";
import { memo } from "../util/memo.ts";
import { type Options, resolvedOptionsOf, settingRules } from "./options.ts";
import { type Run, setAgent } from "./run.ts";

/** The options for one model call and the tool calls in its reply. */
export type TurnOptions = Options & {
  /** The path to the agent whose turn it is, such as "toBilling>". Absent for the run's own. */
  readonly agentPath?: string;
};

const agentSelectorOf = /* @__PURE__ */ memo(
  (tools: ToolSet) => Object.values(tools).find(({ selectAgent }) => selectAgent) ?? false,
);

/** The options for the turn after the first `length` messages: a tool may select the agent, and hooks then prepare. */
export function prepareTurn(run: Run, length = run.messages.length): Awaitable<TurnOptions> {
  const selector = agentSelectorOf(run.options.tools);
  if (!selector && !hasPrepareHook(run.options)) return run.options;
  const messages = Object.freeze(run.messages.slice(0, length));
  return unlessAborted(run.signal, async () => {
    const selected = selector ? await selector.selectAgent?.(messages, run.ctx) : undefined;
    const options = selected ? resolvedOptionsOf(selected.agent, "The agent that selectAgent gives") : run.options;
    if (options !== run.agentOptions) setAgent(run, options);
    const prepared = hasPrepareHook(options) ? await applyHooks(run, options, messages) : options;
    return selected?.name ? { ...prepared, agentPath: `${selected.name}>` } : prepared;
  });
}

function hasPrepareHook({ middleware }: Options): boolean {
  return middleware.some((each) => isFunction(each.prepareTurn) || isFunction(each.activeTools));
}

async function applyHooks(run: Run, options: Options, messages: readonly Message[]): Promise<Options> {
  let turn: Turn = {
    ...(await resolvePrompt(run, options)),
    tools: options.tools,
    settings: options.settings,
    messages,
  };
  for (const middleware of options.middleware) {
    if (!isFunction(middleware.prepareTurn)) continue;
    run.signal.throwIfAborted();
    const tools = Object.assign(Object.create(null), turn.tools);
    turn = await middleware.prepareTurn({ ...turn, tools, settings: { ...turn.settings }, messages }, run.ctx);
    checkTurn(turn);
  }
  const { model, instructions, settings } = turn;
  const tools = await activeTools(run, options, { ...turn, messages });
  return { ...options, model, instructions, settings: frozenJson(settings), tools: checkedTools(run, tools) };
}

/** The turn's tools that every `activeTools` hook names. Each hook sees them all. */
async function activeTools(run: Run, options: Options, turn: Turn): Promise<Tools> {
  let active = Object.entries(turn.tools);
  for (const middleware of options.middleware) {
    if (!isFunction(middleware.activeTools)) continue;
    const names = await middleware.activeTools(turn, run.ctx);
    assertValid("The result of activeTools", names, aList);
    active = active.filter(([name]) => names.includes(name));
  }
  return Object.fromEntries(active);
}

function checkTurn(turn: Turn): void {
  if (turn === undefined) throw configError("A prepareTurn hook returned nothing. Return the turn.");
  const subject = "the turn that prepareTurn returns";
  assertValid("The result of prepareTurn", turn, anObject);
  assertValid(`"model" in ${subject}`, turn.model, aModel);
  assertValid(`"instructions" in ${subject}`, turn.instructions ?? "", aString);
  assertValid(`"tools" in ${subject}`, turn.tools, anObject);
  checkOptions(`"settings" in ${subject}`, turn.settings, settingRules);
}

/** The last turn's set again if the tools are the same, so that they are neither checked nor serialised anew. */
function checkedTools(run: Run, tools: Tools): ToolSet {
  const given = Object.entries(tools).flat();
  const last = run.state.get(checkedTools) as { given: typeof given; checked: ToolSet } | undefined;
  const isSame = (item: unknown, at: number): boolean => item === last?.given[at] && Object.isFrozen(item);
  if (last?.given.length === given.length && given.every(isSame)) return last.checked;
  const checked = mergeTools(undefined, tools);
  run.state.set(checkedTools, { given, checked });
  return checked;
}

/** The model and the instructions, where either may have been given as a function. */
export async function resolvePrompt(run: Run, options: Options): Promise<Pick<Turn, "model" | "instructions">> {
  let { model, instructions } = options;
  if (isFunction(model)) model = (await resolveOnce(run, model)) as Model;
  if (isFunction(instructions)) instructions = (await resolveOnce(run, instructions)) as string;
  assertValid("model", model, aModel);
  if (instructions !== undefined) assertValid("instructions", instructions, aString);
  return { model, instructions };
}

/** A function is asked once in a run, so that the prompt stays the same and the provider's cache keeps working. */
async function resolveOnce(run: Run, option: (ctx: Context) => unknown): Promise<unknown> {
  if (!run.state.has(option)) run.state.set(option, await unlessAborted(run.signal, () => option(run.ctx)));
  return run.state.get(option);
}
