import {
  type AgentBrand,
  agentBrand,
  agentRules,
  defaults,
  mergeOptions,
  type Options,
  resolvedOptionsOf,
} from "./run/options.ts";
import { startRun } from "./run/start.ts";
import { streamOf } from "./run/stream.ts";
import type { Agent, AgentOptions, RunOptions } from "./types/agent.ts";
import type { ResolvedOptions } from "./types/scope.ts";
import { aModel, assertValid, orFunction } from "./util/check.ts";

/**
 * Makes an agent of a model, instructions and tools. It holds these options and nothing else, so one can serve any
 * number of runs at once.
 *
 * @example
 * const assistant = agent({ model, instructions: "Answer briefly.", tools: { weather } });
 * const { text, messages } = await assistant.run("Is it cold in Oslo?");
 * await assistant.run("And in Lima?", { history: messages });
 */
export function agent<App = unknown, Output = undefined, OwnTools = unknown>(
  options: AgentOptions<App, Output> & { readonly tools?: OwnTools },
): Agent<App, Output, OwnTools> {
  const merged = mergeOptions(defaults(), options, agentRules);
  assertValid('"model" in the options', merged.model, orFunction(aModel));
  return build(merged) as unknown as Agent<App, Output, OwnTools>;
}

function build(options: Options): object {
  const methods = {
    run: (input: unknown, given?: RunOptions) => startRun(options, input, given).result,
    resume: (answers: unknown, given?: RunOptions) => startRun(options, { answers }, given).result,
    stream: (input: unknown, given?: RunOptions) => streamOf((observe) => startRun(options, input, given, { observe })),
  };
  return Object.freeze({
    ...methods,
    with: (given: object) => build(mergeOptions(options, given, agentRules)),
    [agentBrand]: { options, methods } as unknown as AgentBrand,
  });
}

/** The options that an agent was made with. `subject` names it in the error, if it is not one that `agent()` made. */
export function optionsOf(value: unknown, subject = "The argument of optionsOf()"): ResolvedOptions {
  return resolvedOptionsOf(value, subject);
}
