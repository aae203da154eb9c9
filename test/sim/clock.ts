export interface Timer {
  at: number;
  readonly fire: () => void;
}

export type Clock = ReturnType<typeof virtualClock>;

/** Time moves only when a timer is taken. Timers that are due together fire in the order in which they were set. */
export function virtualClock() {
  /** The next timer is the last. */
  const queue: Timer[] = [];
  const clock = {
    now: 0,
    set(timer: Timer, ms: number) {
      timer.at = clock.now + Math.max(0, Math.ceil(ms || 0));
      queue.splice(queue.findLastIndex(({ at }) => at > timer.at) + 1, 0, timer);
      return timer;
    },
    after: (ms: number, fire: () => void): Timer => clock.set({ at: 0, fire }, ms),
    sleep: (ms: number) => new Promise<void>((resolve) => clock.after(ms, resolve)),
    clear(timer: Timer) {
      const at = queue.indexOf(timer);
      if (at >= 0) queue.splice(at, 1);
    },
    /** False if no timer is set. */
    step() {
      const timer = queue.pop();
      if (!timer) return false;
      clock.now = timer.at;
      timer.fire();
      return true;
    },
  };
  return clock;
}
