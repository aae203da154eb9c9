import type { Store } from "../../core/types/store.ts";
import { mailbox } from "../coordinator/mailbox.ts";

export type Lock = NonNullable<Store["lock"]>;

type Turn = { wake?: () => void };

/** Locks by name within one process, granted in the order of asking. */
export function localLock(): Lock {
  // The first turn in a queue holds the lock.
  const queues = new Map<string, Set<Turn>>();

  return async (name, work, { signal, ifAvailable } = {}) => {
    signal?.throwIfAborted();
    if (ifAvailable && queues.has(name)) return undefined;
    const queue = queues.get(name) ?? new Set();
    const turn: Turn = {};
    queues.set(name, queue.add(turn));
    try {
      if (queue.size > 1) await woken(turn, signal);
      signal?.throwIfAborted();
      return await work();
    } finally {
      const [holder, next] = queue;
      queue.delete(turn);
      if (queue.size === 0) queues.delete(name);
      else if (holder === turn) next?.wake?.();
    }
  };
}

function woken(turn: Turn, signal: AbortSignal | undefined): Promise<void> {
  return new Promise((resolve) => {
    const finish = () => {
      box.close();
      signal?.removeEventListener("abort", finish);
      resolve();
    };
    const box = mailbox(finish);
    turn.wake = box.post;
    signal?.addEventListener("abort", finish);
  });
}
