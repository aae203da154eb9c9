import { AgentError, messageOf } from "../../core/error.ts";
import type { Awaitable } from "../../core/types/context.ts";
import type { Json } from "../../core/types/messages.ts";
import { aCount, aFunction, anObject, aPositive, type Rules } from "../../core/util/check.ts";
import { coordinatorOf } from "../../session/coordinator/coordinator.ts";
import type { Log } from "../../session/log/log.ts";
import { type AnyWorkflow, type JobConfig, POLL_MS, readJobLog } from "../../workflow/config.ts";
import { jobConflict } from "../../workflow/errors.ts";
import { nextRunTime } from "../../workflow/log/due.ts";
import { jobOf } from "../../workflow/log/state.ts";
import type { JobBudget, Workflow } from "../../workflow/types.ts";
import { wakeJob } from "../../workflow/wake.ts";
import { aWorkflow } from "../../workflow/workflow.ts";
import type { OnChange } from "../changes.ts";
import type { Platform } from "../conversation.ts";
import { isPublic, type OnError, type Report, reporter } from "../replies.ts";
import type { JobChange } from "./changes.ts";

/** The half of a server that runs a workflow. `app` is required if the workflow needs one. */
export type JobRunnerOptions<App, Env, Caller> = {
  readonly workflow: Workflow<never, unknown, App>;
  /** Builds `app` each time that a job goes on. `caller` is always the one who started the job. */
  readonly app?: (context: {
    readonly caller: Caller;
    readonly env: Env;
    readonly id: string;
  }) => Awaitable<NoInfer<App>>;
  /** For each job, in place of the workflow's. */
  readonly budget?: JobBudget;
  /** How often a job that is cut off again and again, with no step finished, is carried on before it fails. Default 3. */
  readonly maxRecoveries?: number;
  /** The longest silence on an event stream. Default 10,000. */
  readonly heartbeatMs?: number;
  /** Called when a job's status changes, when what it waits for does, and when it is deleted. */
  readonly onChange?: OnChange<Env, JobChange>;
  /** Gets the real errors, which a page never sees. Default `console.error`. */
  readonly onError?: OnError;
} & (undefined extends App ? unknown : { readonly app: unknown });

export type JobRunner = JobRunnerOptions<unknown, unknown, unknown> & { readonly pollMs?: number };

export const jobRunnerRules: Rules = {
  workflow: aWorkflow,
  app: aFunction,
  budget: anObject,
  maxRecoveries: /* @__PURE__ */ aCount(0),
  heartbeatMs: aPositive,
  onChange: aFunction,
  onError: aFunction,
};

/** What one request needs in order to work on one job. */
export interface HostedJob extends JobConfig {
  readonly keepAlive: Platform["keepAlive"];
  readonly report: Report;
  readonly heartbeatMs: number | undefined;
}

export function openJob(runner: JobRunner, { store, env, wake, keepAlive }: Platform, id: string): HostedJob {
  const { workflow, budget, maxRecoveries, heartbeatMs, onError, pollMs = POLL_MS } = runner;

  /** Whatever `app` throws, it must not pass for a fault in what a page has sent. */
  async function app(caller: Json | undefined): Promise<unknown> {
    try {
      return await runner.app?.({ caller, env, id });
    } catch (cause) {
      throw isPublic(cause) ? cause : new AgentError("hook", messageOf(cause), { cause });
    }
  }

  const coordinator = coordinatorOf(store);
  const report = reporter(onError, id);
  const limits = { budget, maxRecoveries, heartbeatMs, pollMs };
  return { ...limits, workflow: workflow as AnyWorkflow, coordinator, id, wake, keepAlive, app, report, hosted: true };
}

/** Whether the log is not that of another workflow on the same store. */
export function belongsTo({ name }: Pick<AnyWorkflow, "name">, { state }: Log): boolean {
  const begun = jobOf(state).begin?.name;
  return begun === undefined || name === undefined || begun === name;
}

/** One workflow's `authorize` must not open the jobs of another. */
export async function readOwnLog(job: HostedJob): Promise<Log> {
  const log = await readJobLog(job);
  if (!belongsTo(job.workflow, log)) throw jobConflict(job.id, "belongs to another workflow.");
  return log;
}

/** Has the job go on if it can, beyond the end of the request. */
export function setGoing(job: HostedJob): void {
  job.keepAlive(wakeJob(job).catch(job.report));
}

/** A reader sets going a job that is due or dead, so that a job needs no scheduler while somebody watches it. */
export function setGoingIfDue(job: HostedJob, { state }: Log): void {
  if (nextRunTime(state) <= Date.now() && job.coordinator.queue.tasks(job.id).length === 0) setGoing(job);
}
