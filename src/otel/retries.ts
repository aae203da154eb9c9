import type { Span } from "@opentelemetry/api";
import type { Event } from "../core/index.ts";

export type RetryListener = (retry: Extract<Event, { type: "retry" }>) => void;

/** The conventions put all the tries of a request in one span, and have no names for a retry. */
export function retryRecorder(span: Span, modelId: string, recordContent: boolean): RetryListener {
  let count = 0;
  return ({ error, delayMs, model = modelId }) => {
    if (!span.isRecording()) return;
    span.setAttribute("isolane.retries", ++count).addEvent("isolane.retry", {
      "error.type": error.code,
      "gen_ai.request.model": model,
      "isolane.retry.delay_ms": delayMs,
      ...(recordContent && { "exception.message": error.message }),
    });
  };
}
