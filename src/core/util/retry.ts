import { AgentError, failureOf } from "../error.ts";
import type { Piece } from "../types/model.ts";
import { sleep } from "./abort.ts";

const MAX_RETRY_AFTER_MS = 60_000;

/** Repeats `work` while it fails in a way that may pass: after the wait that was asked for, or else with backoff. */
export async function retrying<T>(
  work: () => Promise<T>,
  retries: number,
  signal: AbortSignal,
  emit?: (piece: Piece) => void,
): Promise<T> {
  for (let tries = 0; ; tries++) {
    try {
      return await work();
    } catch (error) {
      if (signal.aborted || !(error instanceof AgentError && error.retryable) || tries >= retries) throw error;
      const backoff = Math.min(500 * 2 ** tries, 8000) * (1 - Math.random() / 4);
      const delayMs = Math.round(Math.min(error.retryAfterMs ?? backoff, MAX_RETRY_AFTER_MS));
      emit?.({ type: "retry", error: failureOf(error), delayMs });
      await sleep(delayMs, signal);
    }
  }
}
