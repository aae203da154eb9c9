import type { Pending } from "../../core/types/messages.ts";
import type { State } from "../../session/log/state.ts";
import { type JobState, jobOf, type StepRecord } from "./state.ts";

/** The calls of an agent step that have no stored answer, past their deadline or not. */
export function unansweredOf({ asked }: StepRecord): Pending[] {
  return asked?.pending.filter(({ call }) => !asked.answers.has(call.id)) ?? [];
}

/** From when an open wait, sleep or agent can go on. `Infinity` if only a value or an answer can make it. */
export function dueTimeOf(job: JobState, step: StepRecord): number {
  if (step.type === "agent") {
    if (step.asked?.answers.size) return 0;
    return Math.min(...unansweredOf(step).map(({ expiresAt = Infinity }) => expiresAt));
  }
  const sent = step.type === "wait" ? job.sent.get(step.name) : undefined;
  // The sender's clock may be ahead of this one.
  return sent ? Math.min(sent.at, Date.now()) : (step.until ?? Infinity);
}

/** When the job next needs a run: 0 unless it is paused, and `Infinity` if no clock can set it going. */
export function nextRunTime(state: State): number {
  const job = jobOf(state);
  if (!job.begin || job.ending) return Infinity;
  return state.last?.end?.status === "paused" ? earliestDueTime(job) : 0;
}

export function earliestDueTime(job: JobState): number {
  return [...job.open].reduce((earliest, step) => Math.min(earliest, dueTimeOf(job, step)), Infinity);
}
