import { AgentError, configError } from "../core/error.ts";
import { callRules } from "../core/run/options.ts";
import type { OptionsArgument } from "../core/types/agent.ts";
import type { Awaitable } from "../core/types/context.ts";
import type { Json } from "../core/types/messages.ts";
import type { Store } from "../core/types/store.ts";
import { noop } from "../core/util/abort.ts";
import {
  aFunction,
  aList,
  anObject,
  anything,
  aPositive,
  assertValid,
  checkOptions,
  isFunction,
  type Rule,
  type Rules,
} from "../core/util/check.ts";
import { coordinatorOf } from "../session/coordinator/coordinator.ts";
import type { Log } from "../session/log/log.ts";
import { openRunOf } from "../session/log/state.ts";
import { aScheduler, type Scheduler, wakeThrough } from "../session/scheduler/scheduler.ts";
import type { SessionAnswer } from "../session/session.ts";
import { checkId } from "../session/stores/arguments.ts";
import { type AnyWorkflow, type JobConfig, POLL_MS, readJobLog } from "./config.ts";
import { failedJobError } from "./errors.ts";
import { jobOf } from "./log/state.ts";
import { statusOf, summaryOf } from "./log/view.ts";
import { answerCalls, assertSameWorkflow, beginJob, cancelJob, reopenJob, sendValue } from "./operations.ts";
import { type Claim, claimAndRun, type Ran } from "./run/claim.ts";
import type { JobResult, JobRunOptions, JobStatus, Workflow } from "./types.ts";
import { wakeJob } from "./wake.ts";
import { aWorkflow, checkBudget } from "./workflow.ts";

/** Where a job is stored, and what carries it on. */
export interface JobOptions<App = unknown> {
  readonly store: Store;
  readonly id: string;
  /** Carries the job on after a `send`, a sleep, a deadline or a crash. The workflow needs a `name` for it. */
  readonly scheduler?: Scheduler;
  /** Builds `app` for a run that is given none, as when the scheduler wakes the job. */
  readonly app?: (job: { readonly id: string; readonly caller: Json | undefined }) => Awaitable<App>;
  /** Gets the errors of runs that the scheduler began. */
  readonly onError?: (error: unknown) => void;
  /** How often a run looks for values and a cancel from other processes, on a store with no `watch`. Default 250. */
  readonly pollMs?: number;
}

type RetryOptions<App> = JobRunOptions<App> & {
  /** The abandoned steps that are to run again, though they may have taken effect. */
  readonly abandoned?: readonly string[];
};

/** The input may be left out if the workflow needs none, and no options must follow it. */
type RunArguments<Given, App> = undefined extends Given & App
  ? [input?: Given, options?: JobRunOptions<App>]
  : [input: Given, ...rest: OptionsArgument<App, JobRunOptions<App>>];

/** One use of a workflow, under an id. It holds no state: all is in the store. */
export interface Job<Given = unknown, Output = unknown, App = unknown> {
  readonly id: string;
  /** Starts the job, carries it on, or gives its stored result. It rejects if the job fails, or has failed. */
  run(...given: RunArguments<Given, App>): Promise<JobResult<Output>>;
  /** `run` with the stored input. `undefined` if there is no such job. */
  recover(...rest: OptionsArgument<App, JobRunOptions<App>>): Promise<JobResult<Output> | undefined>;
  /** Stores the value for a wait. A run that is going on takes it up, and so does the next. */
  send(name: string, value?: unknown): Promise<void>;
  /** Stores answers to the agents' `pending` calls, and carries the job on. */
  resume(
    answers: readonly SessionAnswer[],
    ...rest: OptionsArgument<App, JobRunOptions<App>>
  ): Promise<JobResult<Output>>;
  /** After a failure, runs the steps that caused it again, and carries the job on. */
  retry(...rest: OptionsArgument<App, RetryOptions<App>>): Promise<JobResult<Output>>;
  /** `undefined` if there is no such job. */
  status(): Promise<JobStatus<Output> | undefined>;
  /** Ends the job for good, with all that it began. False if there was nothing to end. */
  cancel(): Promise<boolean>;
}

const aStore: Rule = [
  "a store, such as memoryStore()",
  (value) => isFunction((value as Store | undefined)?.read) && isFunction((value as Store).append),
];
const jobRules: Rules = {
  store: aStore,
  id: anything,
  scheduler: aScheduler,
  app: aFunction,
  onError: aFunction,
  pollMs: aPositive,
};

/**
 * The job of a workflow under an id, whether or not it has begun. Any number of these, in any process, may stand for it.
 *
 * @example
 * const doc = job(review, { store, id: "doc-17" });
 * await doc.run({ url }); // { status: "paused", waits: [{ name: "sign-off" }], … }
 * await doc.send("sign-off", true);
 * await doc.run({ url }); // { status: "completed", output, … }
 */
export function job<Given, Output, App>(
  workflow: Workflow<Given, Output, App>,
  options: JobOptions<NoInfer<App>> & Required<Pick<JobOptions<NoInfer<App>>, "app">>,
): Job<Given, Output, App | undefined>;
export function job<Given, Output, App>(
  workflow: Workflow<Given, Output, App>,
  options: JobOptions<NoInfer<App>>,
): Job<Given, Output, App>;
export function job(definition: unknown, options: JobOptions): Job {
  assertValid("The first argument of job()", definition, aWorkflow);
  const workflow = definition as AnyWorkflow;
  checkOptions("the options of job()", options, jobRules, ["store"]);
  checkId(options.id);
  const { store, scheduler, app, onError, pollMs = POLL_MS } = options;
  const host = scheduler && hostNameOf(workflow);
  const configFor = (id: string): JobConfig => ({
    workflow,
    coordinator: coordinatorOf(store),
    id,
    pollMs,
    wake: scheduler && wakeThrough(scheduler, host as string, id),
    app: app && ((caller) => app({ id, caller })),
    report: onError,
  });
  scheduler?.listen(host as string, (id) => handleWakeUp(configFor(id)));
  return jobFor(configFor(options.id));
}

/** A wake-up that is refused comes again, as for a process with the job's own version. Until then it must not be silent. */
async function handleWakeUp(config: JobConfig): Promise<void> {
  try {
    await wakeJob(config);
  } catch (error) {
    if (error instanceof AgentError && error.code === "conflict") config.report?.(error);
    throw error;
  }
}

/** The name under which a workflow's wake-ups go. */
export function hostNameOf({ name }: AnyWorkflow): string {
  if (name !== undefined) return `workflow/${name}`;
  throw configError('A scheduler finds a workflow by its name. Give it one: workflow({ name: "review", … }).');
}

function jobFor(config: JobConfig): Job {
  /** A plain caller who finds a run open on a store with no lock takes it for dead, as in a session. */
  const takingOver = ({ state }: Log): Claim => ({ deadRun: openRunOf(state)?.id });
  return Object.freeze<Job>({
    id: config.id,
    async run(input, given) {
      const options = checked(given);
      const log = await beginJob(config, input);
      return carryOn(config, log, options, takingOver(log));
    },
    async recover(given) {
      const options = checked(given);
      const log = await readJobLog(config);
      return jobOf(log.state).begin && carryOn(config, log, options, takingOver(log));
    },
    async send(name, value) {
      await sendValue(config, name, value);
      // The check that was asked for before the write comes in any case.
      await config.wake?.(Date.now()).catch(noop);
    },
    async resume(answers, given) {
      const options = checked(given);
      return carryOn(config, await answerCalls(config, answers), options, {});
    },
    async retry(given) {
      const { abandoned, ...options } = checked<RetryOptions<unknown>>(given, { abandoned: aList });
      return carryOn(config, await reopenJob(config, abandoned), options, {});
    },
    status: async () => statusOf((await readJobLog(config)).state),
    cancel: () => cancelJob(config),
  });
}

function checked<Options extends JobRunOptions>(given: Options | undefined, more?: Rules): Options {
  checkOptions("the options", given ?? {}, { ...callRules, budget: anObject, ...more });
  checkBudget(given?.budget);
  return { ...given } as Options;
}

/** Runs the job unless it has ended, and gives its result. */
export async function carryOn(config: JobConfig, log: Log, options: JobRunOptions, claim: Claim): Promise<JobResult> {
  const job = jobOf(log.state);
  assertSameWorkflow(config, job);
  let ran: Ran | undefined;
  try {
    if (!job.ending) ran = await claimAndRun(config, options, claim);
  } catch (error) {
    // The signal ended the wait for the job's turn.
    const { signal } = options;
    if (!signal?.aborted || (error !== signal.reason && (error as Error).cause !== signal.reason)) throw error;
  }
  const summary = summaryOf((ran ?? log).state);
  const { status, output, waits, pending, usage } = summary;
  if (status === "failed") throw failedJobError(summary, ran?.thrown);
  if (status === "completed") return { status, output, waits, pending, usage };
  return { status: status === "running" ? "aborted" : status, waits, pending, usage };
}
