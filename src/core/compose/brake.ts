import { AgentError } from "../error.ts";
import type { Event } from "../types/events.ts";
import { sleep } from "../util/abort.ts";
import { type Inherited, inherited } from "./inherit.ts";
import { innermost } from "./progress.ts";

const DEFAULT_HOLD_MS = 1000;
const MAX_HOLD_MS = 60_000;

/** When one of the runs that share it is told to wait, every run's next step waits with it, in sub-agents too. */
export function rateLimitBrake(): { middleware: Inherited; observe: (event: Event) => void } {
  let until = 0;
  function hold(ms: number): void {
    if (ms > 0) until = Math.max(until, Date.now() + Math.min(ms, MAX_HOLD_MS));
  }
  return {
    middleware: {
      [inherited]: "brake",
      async model(request, next) {
        while (Date.now() < until) await sleep(until - Date.now(), request.signal);
        return next(request).catch((error) => {
          if (error instanceof AgentError && error.code === "rate-limit") hold(error.retryAfterMs ?? DEFAULT_HOLD_MS);
          throw error;
        });
      },
    },
    // Retries happen inside `next`, where only their events show.
    observe(wrapped) {
      const { event } = innermost(wrapped);
      if (event.type === "retry" && event.error?.code === "rate-limit") hold(event.delayMs);
    },
  };
}
