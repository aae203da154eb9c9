import { nextCheck, type Scheduler } from "./scheduler.ts";

/** `setTimeout` fires at once for a longer delay. */
const LONGEST_DELAY_MS = 2 ** 31 - 1;

/**
 * A scheduler for one process or one page. Its wake-ups end with the process, so after a restart call `recover()` on
 * what may have been left, which asks for them again. They do not keep Node from exiting.
 *
 * @example
 * const conversation = session(assistant, { store, id: "ada", scheduler: timerScheduler() });
 */
export function timerScheduler(): Scheduler & { close(): void } {
  const listeners = new Map<string, (id: string) => Promise<void>>();
  const timers = new Map<string, ReturnType<typeof setTimeout>>();
  let closed = false;

  function set(host: string, id: string, at: number): void {
    const key = JSON.stringify([host, id, at]);
    if (closed || timers.has(key) || at === Infinity) return;
    const timer = setTimeout(
      () => {
        timers.delete(key);
        if (Date.now() < at) set(host, id, at);
        // On the grid of checks, the retries of one id coincide and do not add up.
        else deliver(host, id).catch(() => set(host, id, nextCheck()));
      },
      Math.min(Math.max(at - Date.now(), 0), LONGEST_DELAY_MS),
    );
    Object(timer).unref?.();
    timers.set(key, timer);
  }

  async function deliver(host: string, id: string): Promise<void> {
    const listener = listeners.get(host);
    if (!listener) throw new Error(`Nothing listens for "${host}" yet.`);
    await listener(id);
  }

  return {
    wake: async (host, id, at) => set(host, id, at),
    listen: (host, onWake) => void listeners.set(host, onWake),
    close() {
      closed = true;
      for (const timer of timers.values()) clearTimeout(timer);
      timers.clear();
    },
  };
}
