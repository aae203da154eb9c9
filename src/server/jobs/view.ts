import type { Failure } from "../../core/types/events.ts";
import type { State } from "../../session/log/state.ts";
import { nextRunTime } from "../../workflow/log/due.ts";
import { statusOf, summaryOf } from "../../workflow/log/view.ts";
import type { JobStatus, JobStep, JobSummary } from "../../workflow/types.ts";
import { pageEvent, pageFailure } from "../view.ts";
import type { ServedJobEvent } from "./follow.ts";

/** On a host, a job that can go on does so with no caller. So it counts as running, though its next run has yet to begin. */
export function hostedSummary(state: State): JobSummary {
  const summary = summaryOf(state);
  return nextRunTime(state) <= Date.now() ? { ...summary, status: "running" } : summary;
}

export function hostedStatus(state: State): JobStatus | undefined {
  const status = statusOf(state);
  return status && { ...status, ...hostedSummary(state) };
}

/** For the codes whose sentence in a conversation does not fit a job. */
const sentences: Readonly<Record<string, string>> = {
  abandoned: "A step was cut off, and may have taken effect.",
  timeout: "The time for this ran out.",
  limit: "The job has reached one of its limits.",
  "context-overflow": "The input is too long for the model.",
  conflict: "Another run took over this job.",
  store: "The job could not be saved. Try again.",
  recovery: "The job was cut off too many times, and has been given up.",
};

function withPageError<T extends { readonly error?: Failure }>(shown: T): T {
  const { error } = shown;
  if (!error) return shown;
  const failure = Object.hasOwn(sentences, error.code) ? pageFailure(error, sentences) : pageFailure(error);
  return { ...shown, error: { ...failure, ...("step" in error && { step: error.step }) } };
}

/** What a page may see of a summary or a status: all but the errors' own words. */
export function pageJob<T extends JobSummary & { readonly steps?: readonly JobStep[] }>(job: T): T {
  return { ...withPageError(job), ...(job.steps && { steps: job.steps.map(withPageError) }) };
}

export function pageJobEvent(event: ServedJobEvent): ServedJobEvent | undefined {
  switch (event.type) {
    case "step":
      return { ...event, step: withPageError(event.step) };
    case "agent": {
      const shown = pageEvent(event.event);
      return shown && { ...event, event: shown };
    }
    case "progress":
      return event;
    default:
      return pageJob(event);
  }
}
