import type { Store } from "../../core/types/store.ts";
import { deferred, noop, onAbort } from "../../core/util/abort.ts";
import { mailbox } from "./mailbox.ts";

/** Work that needs a conversation to itself. Other requests read and set its plain fields, and may call `wake`. */
export interface Task {
  readonly conversation: string;
  readonly type: "run" | "recovery" | "background" | "job" | "compact" | "rewind" | "delete" | "close";
  /** For a run, a recovery or a job's run. */
  readonly runId?: string;
  readonly key?: string;
  /** A run is active once it is in the log. A stop before then takes effect once its input is stored. */
  phase: "waiting" | "active";
  stopRequested: boolean;
  /** Its conversation is being deleted, so no other run's stop can be mistaken for its own. */
  cancelled?: boolean;
  /** When its request last showed that it is alive, if it has a heartbeat. */
  seenAt?: number;
  /** Has its own request look at `stopRequested`, and at whether it is its turn. */
  wake(): void;
}

export interface TaskOptions extends Pick<Task, "type" | "runId" | "key"> {
  /** Called in the task's own request, when it is active and a stop is asked for. */
  readonly onStop?: () => void;
  /** For a request that the platform may end without running its clean-up, as a plain Worker does. */
  readonly heartbeat?: boolean;
}

/** What the owner of a task has. */
export interface TaskHandle {
  readonly task: Task;
  /** Resolves to true once the task is first in its queue. With `ifAvailable`, false if it would have to wait. */
  waitForTurn(options: { signal?: AbortSignal; ifAvailable?: boolean }): Promise<boolean>;
  leave(): void;
}

const HEARTBEAT_MS = 2000;
const SILENT_MS = 15_000;

/** The tasks of one store in this process, for each conversation in the order of asking. */
export class TaskQueue {
  readonly #store: Store;
  readonly #tasks = new Map<string, Set<Task>>();

  constructor(store: Store) {
    this.#store = store;
  }

  /** A task whose request has died is dropped here, or it would keep its turn for as long as the process lives. */
  tasks(conversation: string): Task[] {
    for (const task of this.#tasks.get(conversation) ?? []) {
      if (task.seenAt !== undefined && Date.now() - task.seenAt >= SILENT_MS) this.#remove(task);
    }
    return [...(this.#tasks.get(conversation) ?? [])];
  }

  isEmpty(): boolean {
    return this.#tasks.size === 0;
  }

  add(conversation: string, { type, runId, key, onStop, heartbeat }: TaskOptions): TaskHandle {
    let onWake = noop;
    const box = mailbox(() => {
      if (task.stopRequested && task.phase === "active") onStop?.();
      onWake();
    }, this.#store);
    const task: Task = {
      conversation,
      type,
      runId,
      key,
      phase: "waiting",
      stopRequested: false,
      wake: () => box.post(),
    };
    this.#tasks.set(conversation, (this.#tasks.get(conversation) ?? new Set()).add(task));

    const beat = (): void => {
      task.seenAt = Date.now();
      onWake();
    };
    // A store's own lock is freed when its holder dies.
    const timer = heartbeat && !this.#store.lock ? setInterval(beat, HEARTBEAT_MS) : undefined;
    if (timer !== undefined) beat();

    const mustWait = (): boolean => this.tasks(conversation).indexOf(task) > 0;
    return {
      task,
      async waitForTurn({ signal, ifAvailable }) {
        signal?.throwIfAborted();
        while (mustWait()) {
          if (ifAvailable) return false;
          const woken = deferred();
          onWake = woken.resolve;
          const unwatch = onAbort(signal, woken.resolve);
          await woken.promise;
          unwatch();
          signal?.throwIfAborted();
        }
        return true;
      },
      leave: () => {
        if (timer !== undefined) clearInterval(timer);
        box.close();
        this.#remove(task);
      },
    };
  }

  #remove(task: Task): void {
    const tasks = this.#tasks.get(task.conversation);
    if (!tasks?.delete(task)) return;
    const [next] = tasks;
    if (!next) this.#tasks.delete(task.conversation);
    else if (next.phase === "waiting") next.wake();
  }
}

/** Reaches a task in this process without the store, which may be slow or down. */
export function requestStop(task: Task): void {
  task.stopRequested = true;
  task.wake();
}
