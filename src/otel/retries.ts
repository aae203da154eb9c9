import type { Span } from "@opentelemetry/api";
import { membersOf } from "../core/run/attempt.ts";
import type { Run } from "../core/run/run.ts";
import type { Event } from "../core/types/events.ts";
import type { Model } from "../core/types/model.ts";

type Retry = Extract<Event, { type: "retry" }>;
export type RetryListener = (retry: Retry) => void;

/** Retries happen inside a middleware's `next`, so only the run's events tell of them. */
export function onRetry(run: Run, listener: RetryListener): void {
  const { emit } = run;
  run.emit = (event) => {
    if (event.type === "retry") listener(event);
    emit(event);
  };
}

/** The conventions put all the tries of a request in one span, and have no names for a retry. */
export function retryRecorder(span: Span, model: Model, recordContent: boolean): RetryListener {
  let count = 0;
  return ({ error, delayMs }) => {
    if (!span.isRecording()) return;
    span.setAttribute("isolane.retries", ++count).addEvent("isolane.retry", {
      "error.type": error.code,
      "gen_ai.request.model": failedModel(model, error.message),
      "isolane.retry.delay_ms": delayMs,
      ...(recordContent && { "exception.message": error.message }),
    });
  };
}

/** A fallback starts a line with the id of each model that failed. The words are only matched, and never copied. */
function failedModel(model: Model, words: string): string {
  const ids = new Set(membersOf(model).map(({ id }) => id));
  const [first, second] = [...ids].filter((id) => `\n${words}`.includes(`\n"${id}": `));
  return first === undefined || second !== undefined ? model.id : first;
}
