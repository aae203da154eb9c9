import { agentRules, aModel, defaults, mergeOptions, type Options } from "./run/options.ts";
import { start } from "./run/start.ts";
import { streamOf } from "./run/stream.ts";
import type { Agent, AgentOptions, RunOptions } from "./types/agent.ts";
import { assertValid, orFunction } from "./util/check.ts";

const own: unique symbol = Symbol.for("isolane.options");

/** An agent holds options and nothing else, so one can serve any number of runs at once. */
export function agent<App = unknown, Output = undefined>(options: AgentOptions<App, Output>): Agent<App, Output> {
  const merged = mergeOptions(defaults(), options, agentRules);
  assertValid('"model" in the options', merged.model, orFunction(aModel));
  return build(merged) as unknown as Agent<App, Output>;
}

function build(options: Options): object {
  return Object.freeze({
    [own]: options,
    run: (input: unknown, given?: RunOptions) => start(options, input, given).result,
    resume: (answers: unknown, given?: RunOptions) => start(options, { answers }, given).result,
    stream: (input: unknown, given?: RunOptions) =>
      streamOf((observe) => {
        const { run, result } = start(options, input, given, { observe });
        return { result, abort: (reason) => run.stop(undefined, reason) };
      }),
    with: (given: object) => build(mergeOptions(options, given, agentRules)),
  });
}

/** The options of an agent, for the parts of isolane that start its runs themselves. */
export function optionsOf(value: unknown, subject: string): Options {
  assertValid(subject, value, ["an agent, made by agent()", (given) => own in Object(given)]);
  return (value as { [own]: Options })[own];
}
