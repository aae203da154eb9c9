import type { Event } from "../types/events.ts";
import { isFunction } from "../util/check.ts";

/** Hands events to the caller's `onEvent`, one at a time, without holding the run up. */
export interface Listener {
  push(event: Event): void;
  /** Resolves when the backlog is empty. `undefined` if it is empty now. */
  drained(): Promise<void> | undefined;
  /** Drops the backlog. */
  close(): void;
}

export function createListener(onEvent: (event: Event) => unknown, onError: (cause: unknown) => void): Listener {
  const backlog: Event[] = [];
  let delivering: Promise<void> | undefined;

  async function deliver(): Promise<void> {
    for (const event of backlog) {
      try {
        const returned = onEvent(event);
        if (isFunction((returned as Promise<void> | undefined)?.then)) await returned;
      } catch (cause) {
        onError(cause);
      }
    }
    backlog.length = 0;
  }

  return {
    push(event) {
      if (backlog.push(event) === 1) delivering = deliver();
    },
    drained: () => (backlog.length > 0 ? delivering : undefined),
    close() {
      backlog.length = 0;
    },
  };
}
