import { toAgentError } from "../../core/error.ts";
import { isFunction, type Rule } from "../../core/util/check.ts";

/**
 * Wakes a conversation or a job at a time, at least once. A wake-up carries only an id, and the log says what is due,
 * so one that comes twice, early or for a deleted id does no harm.
 */
export interface Scheduler {
  /** Resolves once the wake-up is safe. It must not replace one that was asked for at another time. */
  wake(host: string, id: string, at: number): Promise<void>;
  /**
   * From now on, `onWake` gets the wake-ups of the host with this name, in place of any earlier listener. One for which
   * it rejects comes again.
   */
  listen(host: string, onWake: (id: string) => Promise<void>): void;
}

export const aScheduler: Rule = [
  "a scheduler, such as timerScheduler()",
  (value) => isFunction((value as Scheduler | undefined)?.wake) && isFunction((value as Scheduler).listen),
];

/** Asks for a wake-up of one log, at a time in milliseconds since 1970. */
export type Wake = (at: number) => Promise<void>;

export function wakeThrough(scheduler: Scheduler, host: string, id: string): Wake {
  return async (at) => {
    try {
      await scheduler.wake(host, id, at);
    } catch (error) {
      throw toAgentError(error, "store", "The scheduler");
    }
  };
}

const CHECK_MS = 5000;

/** When to look next whether work is still alive. The times lie on a grid, so that requests for one log coincide. */
export function nextCheck(): number {
  return (Math.floor(Date.now() / CHECK_MS) + 2) * CHECK_MS;
}

/** Asks for a check before a write that begins work, so that no crash can leave that work with nobody to find it. */
export async function withCheck<T>(wake: Wake | undefined, write: () => Promise<T>): Promise<T> {
  if (!wake) return write();
  const at = nextCheck();
  await wake(at);
  const written = await write();
  // A write this slow may have landed after the check, which then found nothing to look after.
  if (Date.now() > at - 1000) await wake(nextCheck()).catch(() => {});
  return written;
}
