import { deferred } from "../../core/util/abort.ts";
import type { Coordinator, LockOptions } from "../coordinator/coordinator.ts";
import type { Task, TaskHandle, TaskOptions } from "../coordinator/queue.ts";

/** A run's place in its conversation's queue, and then its hold on the lock, which lasts until `release`. */
export class RunLock {
  readonly #coordinator: Coordinator;
  readonly #handle: TaskHandle;
  readonly #released = deferred();
  /** Settles when the lock has been given back, or was never had. */
  #unlocked: Promise<unknown> | undefined;

  constructor(coordinator: Coordinator, id: string, options: TaskOptions) {
    this.#coordinator = coordinator;
    this.#handle = coordinator.queue.add(id, options);
  }

  get task(): Task {
    return this.#handle.task;
  }

  /** False if, with `ifAvailable`, the lock is taken. */
  acquire(options: LockOptions): Promise<boolean> {
    return new Promise((resolve, reject) => {
      const hold = (): Promise<void> => {
        resolve(true);
        return this.#released.promise;
      };
      this.#unlocked = this.#coordinator.withLock(this.#handle, hold, options);
      this.#unlocked.then(() => resolve(false), reject);
    });
  }

  /** Leaves the queue at once. The promise settles when the store has freed the lock. */
  release(): Promise<unknown> | undefined {
    this.#handle.leave();
    this.#released.resolve();
    return this.#unlocked;
  }
}
