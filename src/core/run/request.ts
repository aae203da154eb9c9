import { configError } from "../error.ts";
import { callsOf } from "../messages/read.ts";
import { specsOf } from "../tools/tool.ts";
import type { Awaitable, Context } from "../types/context.ts";
import type { Message } from "../types/messages.ts";
import type { Model, ModelRequest, Settings } from "../types/model.ts";
import { unlessAborted } from "../util/abort.ts";
import { aString, assertValid, isFunction } from "../util/check.ts";
import { aModel, type Options } from "./options.ts";
import { outputSchema } from "./output.ts";
import { type Preparer, prepare, type Run } from "./run.ts";

/** The options for the turn after `messages`. A tool may swap in another agent's, and middleware may then add to them. */
export function optionsFor(run: Run, messages: readonly Message[]): Awaitable<Options> {
  let { options } = run;
  const byTool = (Object.values(options.tools) as Preparer[]).find((tool) => tool[prepare])?.[prepare];
  if (!byTool && options.middleware.length === 0) return options;
  return unlessAborted(run.ctx.signal, async () => {
    if (byTool) options = await byTool(options, run, messages);
    for (const each of options.middleware as readonly Preparer[]) {
      if (each[prepare]) options = await each[prepare](options, run, messages);
    }
    return options;
  });
}

async function resolve({ ctx, resolved }: Run, option: (ctx: Context) => unknown): Promise<unknown> {
  if (!resolved.has(option)) resolved.set(option, await unlessAborted(ctx.signal, () => option(ctx)));
  return resolved.get(option);
}

/** A forced choice that stayed after it was met would keep the model calling tools for ever. */
function settingsFor(run: Run, options: Options): Settings {
  const { toolChoice, ...rest } = options.settings;
  if (toolChoice !== "required" && typeof toolChoice !== "object") return options.settings;
  const names = Object.keys(options.tools);
  // The call that handed the conversation to this agent was to another's tool, and does not count.
  const fits = (name: string): boolean =>
    toolChoice === "required" ? names.length === 0 || names.includes(name) : toolChoice.name === name;
  const sinceInput = run.messages.slice(run.messages.findLastIndex(({ role }) => role === "user") + 1);
  run.released ||= sinceInput.flatMap(callsOf).some(({ name }) => fits(name));
  if (run.released) return Object.freeze(rest);
  if (names.some(fits)) return options.settings;
  throw configError(
    `toolChoice ${JSON.stringify(toolChoice)} matches no tool. The tools are: ${names.join(", ") || "none"}.`,
  );
}

export async function buildRequest(run: Run, options: Options): Promise<ModelRequest> {
  let { model, instructions } = options;
  if (isFunction(model)) model = (await resolve(run, model)) as Model;
  if (isFunction(instructions)) instructions = (await resolve(run, instructions)) as string;
  assertValid("model", model, aModel);
  if (instructions !== undefined) assertValid("instructions", instructions, aString);
  return Object.freeze({
    model,
    instructions: instructions?.toWellFormed(),
    messages: Object.freeze([...run.messages]),
    tools: specsOf(options.tools),
    settings: settingsFor(run, options),
    headers: options.headers,
    output: options.output && outputSchema(options.output),
    signal: run.ctx.signal,
    context: run.ctx,
  });
}
