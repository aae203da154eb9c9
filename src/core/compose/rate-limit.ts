import { onAbort } from "../../extension/index.ts";
import { AgentError, type Middleware } from "../index.ts";

const DEFAULT_WAIT_MS = 1000;
const MAX_WAIT_MS = 60_000;

/** When one of the runs that share it is told to wait, every run's next step waits with it, in sub-agents too. */
export function sharedRateLimit(): Middleware {
  let until = 0;
  function waitFor(ms: number): void {
    if (ms > 0) until = Math.max(until, Date.now() + Math.min(ms, MAX_WAIT_MS));
  }
  return {
    reach: "subagents",
    async model(request, next) {
      while (Date.now() < until) await sleep(until - Date.now(), request.signal);
      return next(request).catch((error) => {
        if (error instanceof AgentError && error.code === "rate-limit") waitFor(error.retryAfterMs ?? DEFAULT_WAIT_MS);
        throw error;
      });
    },
    // Retries happen inside `next`, where only their events show.
    onEvent(event) {
      if (event.type === "retry" && event.error.code === "rate-limit") waitFor(event.delayMs);
    },
  };
}

function sleep(ms: number, signal: AbortSignal): Promise<void> {
  return new Promise((resolve, reject) => {
    const timer = setTimeout(() => {
      unwatch();
      resolve();
    }, ms);
    const unwatch = onAbort(signal, () => {
      clearTimeout(timer);
      reject(signal.reason);
    });
  });
}
