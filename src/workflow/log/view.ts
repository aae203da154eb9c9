import { hasExpired } from "../../core/tools/answers.ts";
import type { Usage } from "../../core/types/messages.ts";
import type { State } from "../../session/log/state.ts";
import { failureOf } from "../errors.ts";
import type { JobPending, JobStatus, JobStep, JobSummary, JobWait } from "../types.ts";
import { copyOf } from "../values.ts";
import { unansweredOf } from "./due.ts";
import { type JobState, jobOf, publicCallId, type StepRecord } from "./state.ts";

export function usageOf({ spent }: State): Usage {
  return spent.get("")?.usage ?? { input: 0, output: 0 };
}

export function viewOfStep(job: JobState, step: StepRecord): JobStep {
  const { name, type, startedAt, attempts, outcome } = step;
  return {
    name,
    type,
    status: stepStatus(job, step),
    startedAt,
    ...(attempts > 1 && { attempts }),
    ...(outcome && { endedAt: outcome.at }),
    ...(outcome?.error && { error: failureOf(outcome.error) }),
  };
}

function stepStatus({ ending }: JobState, { phase, outcome }: StepRecord): JobStep["status"] {
  if (phase === "settled") return outcome?.abandoned ? "abandoned" : outcome?.error ? "failed" : "completed";
  if (!ending) return phase;
  return phase === "running" ? "abandoned" : "closed";
}

/** What the job's agents wait for, under the ids that callers know. */
export function unansweredIn(job: JobState): JobPending[] {
  return [...(job.ending ? [] : job.open)].flatMap((step) =>
    unansweredOf(step).map((each) => ({
      ...each,
      call: { ...each.call, id: publicCallId(step.name, each.call.id) },
      step: step.name,
    })),
  );
}

function openWaits(job: JobState): JobWait[] {
  return [...(job.ending ? [] : job.open)].flatMap(({ name, type, until, data }): JobWait | [] => {
    if (type === "sleep") return { name, until, sleep: true };
    return type === "wait" && !job.sent.has(name) ? { name, until, data } : [];
  });
}

const ENDED = { complete: "completed", fail: "failed", cancel: "cancelled" } as const;

function jobStatus(state: State, { ending }: JobState): JobSummary["status"] {
  if (ending) return ENDED[ending.type];
  const last = state.last?.end?.status;
  return last === "paused" || last === "aborted" ? last : "running";
}

export function summaryOf(state: State): JobSummary {
  const job = jobOf(state);
  const { ending } = job;
  return copyOf({
    status: jobStatus(state, job),
    ...(ending?.type === "complete" && { output: ending.output }),
    ...(ending?.type === "fail" && { error: ending.error }),
    waits: openWaits(job),
    pending: unansweredIn(job).filter((each) => !hasExpired(each)),
    usage: usageOf(state),
    refused: job.refused,
    unclaimed: [...job.sent.keys()].filter((name) => {
      const step = job.steps.get(name);
      return step?.type !== "wait" || !step.outcome;
    }),
  });
}

/** `undefined` if no job has begun. */
export function statusOf(state: State): JobStatus | undefined {
  const job = jobOf(state);
  if (!job.begin && !job.ending) return undefined;
  return { ...summaryOf(state), steps: Array.from(job.steps.values(), (step) => viewOfStep(job, step)) };
}
