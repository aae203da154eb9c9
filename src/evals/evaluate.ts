import { type Agent, type BatchProgress, batch, type RunOptions, type RunResult, type Usage } from "../core/index.ts";
import {
  type Awaitable,
  assertValid,
  checkOptions,
  type OptionsArgument,
  type Rule,
  type Rules,
  rules,
  toAgentError,
} from "../extension/index.ts";
import { describeCases, readCases } from "./cases.ts";
import { notStarted, type Played, playCase } from "./conversation.ts";
import { buildReport, type Outcome, outcomeOf, unscored } from "./outcomes.ts";
import { type NamedScorer, readScorers, scoreRun } from "./scoring.ts";
import type { Case, Report, Scorer } from "./types.ts";

/** What scorers get as `output`: the text, unless the agent has an output schema. */
type ScoredOutput<Output> = [Output] extends [undefined] ? string : Output;

type CaseOptions<C, App> = (given: C) => Awaitable<Omit<RunOptions<App>, "output">>;

/** The options of `evaluate`. `options` is demanded as soon as the agent needs an `app`. */
export type EvaluateOptions<C extends Case = Case, App = unknown, Output = undefined, Name extends string = string> = {
  /** Each under its name. In an array, each goes by its function's name. */
  readonly scorers?:
    | Readonly<Record<Name, Scorer<ScoredOutput<Output>, C>>>
    | readonly Scorer<ScoredOutput<Output>, C>[];
  /** Runs of each case. They are averaged, and never counted as further cases. Default 1. */
  readonly repeats?: number;
  /** Cases that run or are scored at once. Default 4. */
  readonly concurrency?: number;
  /** Stops the evaluation. The report lists each run that was left as a failure. */
  readonly signal?: AbortSignal;
  /** Called each time a run has been scored. */
  readonly onProgress?: (progress: Readonly<{ done: number; failed: number; total: number; usage: Usage }>) => void;
} & (undefined extends App ? { readonly options?: CaseOptions<C, App> } : { readonly options: CaseOptions<C, App> });

/** One run of one case. */
interface Trial {
  readonly case: Case;
  outcome?: Outcome;
}

const anAgent: Rule = [
  "an agent, such as agent({ model })",
  (value) => typeof (value as Agent | undefined)?.run === "function",
];

const optionRules: Rules = {
  scorers: ["an object, with each scorer under its name", (value) => typeof value === "object" && value !== null],
  repeats: /* @__PURE__ */ rules.integer(1),
  concurrency: rules.number,
  signal: rules.signal,
  onProgress: rules.function,
  options: rules.function,
};

/**
 * Runs the agent on each case, and scores each run. A run that fails, or a scorer that throws, scores 0 and is listed
 * in `failures`.
 *
 * @example
 * const report = await evaluate(assistant, [{ input: "Capital of Norway?", expected: "Oslo" }], {
 *   scorers: { correct: outputIncludes(), brief: ({ output }) => output.length < 80 },
 *   repeats: 3,
 * });
 * console.log(report.scores.correct); // { mean, low, high }
 */
export async function evaluate<C extends Case, App = unknown, Output = undefined, Name extends string = string>(
  agent: Agent<App, Output>,
  cases: Iterable<C>,
  ...[given]: OptionsArgument<App, EvaluateOptions<NoInfer<C>, NoInfer<App>, NoInfer<Output>, Name>>
): Promise<Report<Name>> {
  assertValid("The first argument of evaluate()", agent, anAgent);
  checkOptions("the options of evaluate()", given ?? {}, optionRules);
  const options = { ...given } as EvaluateOptions;
  const { repeats = 1, concurrency, signal, onProgress } = options;
  const scorers = readScorers(options.scorers ?? {});
  const all = readCases(cases);
  const headings = await describeCases(all);
  const trials = all.map((each) => Array.from({ length: repeats }, (): Trial => ({ case: each })));

  const entries = batch(trialRunner(agent as Agent, scorers, options), trials.flat(), {
    input: () => "",
    options: (trial) => ({ app: trial }),
    concurrency,
    signal,
    onProgress: onProgress as ((progress: BatchProgress) => void) | undefined,
  });
  for await (const _entry of entries);

  const stopped = outcomeOf(
    { result: { ...notStarted(), status: "aborted" }, error: "The evaluation was stopped before this run." },
    unscored(scorers),
  );
  const outcomes = trials.map((runs) => runs.map(({ outcome }) => outcome ?? stopped));
  return buildReport(
    headings,
    outcomes,
    scorers.map(([name]) => name),
  ) as Report<Name>;
}

/**
 * To `batch` a whole trial is one run, with the trial as its `app`. So a case's turns and its scorers share one slot,
 * and every turn waits when one run meets a rate limit.
 */
function trialRunner(agent: Agent, scorers: readonly NamedScorer[], { options }: EvaluateOptions): Agent<Trial> {
  async function run(_input: unknown, slot: Required<RunOptions<Trial>>): Promise<RunResult> {
    const trial = slot.app;
    const signal = slot.signal as AbortSignal;
    let played: Played;
    try {
      const own = (await options?.(trial.case)) ?? {};
      assertValid("The result of options()", own, rules.object);
      played = await playCase(agent, trial.case, {
        ...own,
        signal: own.signal ? AbortSignal.any([signal, own.signal]) : signal,
        middleware: [...slot.middleware, ...(own.middleware ?? [])] as RunOptions["middleware"],
      });
    } catch (thrown) {
      played = { result: notStarted(), error: toAgentError(thrown, "hook", "options()").message };
    }
    const scored =
      played.error === undefined ? await scoreRun(scorers, trial.case, played.result, signal) : unscored(scorers);
    trial.outcome = outcomeOf(played, scored);
    return played.result as RunResult;
  }
  return { run } as unknown as Agent<Trial>;
}
