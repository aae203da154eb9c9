import { toAgentError } from "../../core/error.ts";
import type { Store } from "../../core/types/store.ts";
import { after, type Cancel } from "../../core/util/abort.ts";
import { memo } from "../../core/util/memo.ts";
import type { SessionConfig } from "../config.ts";
import { Log, type LogKind } from "../log/log.ts";
import { openRunOf, type State } from "../log/state.ts";
import { localLock } from "../stores/local-lock.ts";
import { LogCache } from "./cache.ts";
import { EventBuffers } from "./event-buffers.ts";
import { mailbox } from "./mailbox.ts";
import { type TaskHandle, type TaskOptions, TaskQueue } from "./queue.ts";
import type { Unsaved } from "./unsaved.ts";

/** Whether a conversation is running, as far as this process can tell. */
export type RunStatus =
  /** The log's last run has ended, if there was one. */
  | "idle"
  | "running-here"
  /** The log has a run with no end, which is not in this process. Only a lock can tell whether it is alive. */
  | "running-elsewhere"
  /** On a store with no lock, that run has written nothing for longer than its lease, and is taken for dead. */
  | "expired"
  /** That run has been told to stop, and has not stored its end yet. */
  | "stopping"
  /** That run was in this process, and the store failed it. */
  | "dead";

/** On a store with no lock, a run writes at least this often, and counts as dead after the lease with no entry. */
export const LEASE_RENEWAL_MS = 20_000;
export const LEASE_MS = 60_000;

/**
 * Called in the writer's own request, after this process has appended to a log, deleted it, or failed to store its
 * run's end. It must not throw.
 */
export type AppendListener = (id: string, log: Log) => void;

export interface LockOptions {
  readonly signal?: AbortSignal;
  /** Gives `undefined` in place of waiting. */
  readonly ifAvailable?: boolean;
}

/**
 * All that the users of one store object share within a process: sessions, handlers, a Durable Object, a chat in the
 * page. It holds plain data and mailboxes, and never a promise, since workerd lets no request await another's.
 */
export class Coordinator {
  readonly store: Store;
  readonly queue: TaskQueue;
  readonly cache = new LogCache();
  readonly events = new EventBuffers();
  /** By conversation. */
  readonly unsaved = new Map<string, Unsaved>();
  /** For each conversation's background calls, by their results' ids: the agent and `app` that they were begun with. */
  readonly starters = new Map<string, Map<string, SessionConfig>>();
  readonly #watchers = new Map<string, Set<() => void>>();
  readonly #appendListeners = new Set<AppendListener>();
  readonly #steerLock = localLock();

  constructor(store: Store) {
    this.store = store;
    this.queue = new TaskQueue(store);
  }

  /** The one way to a log. It is empty until its first `sync`. */
  openLog(id: string, kind: LogKind = "conversation"): Log {
    return new Log(this, id, kind);
  }

  async readLog(id: string, kind?: LogKind): Promise<Log> {
    const log = this.openLog(id, kind);
    await log.sync();
    return log;
  }

  statusOf({ id, state }: Log): RunStatus {
    const open = openRunOf(state);
    if (!open) return "idle";
    if (this.unsaved.get(id)?.run === open.id) return "dead";
    const isHere = this.queue.tasks(id).some(({ runId }) => runId === open.id);
    if (!isHere && !this.store.lock && this.hasLeaseExpired(state)) return "expired";
    if (open.stopped) return "stopping";
    return isHere ? "running-here" : "running-elsewhere";
  }

  hasLeaseExpired({ seenAt }: State): boolean {
    return Date.now() - seenAt > LEASE_MS;
  }

  /** Whether a background call of this conversation is still at work in this process, if only to clean up. */
  hasCallsHere({ background }: State): boolean {
    return [...background.keys()].some((id) => this.queue.tasks(`background/${id}`).length > 0);
  }

  /** Whether a server that finds an open run may try to recover it: the lock, or the lease, spares a live one. */
  mayRecover(log: Log): boolean {
    return this.store.lock ? this.statusOf(log) !== "idle" : this.statusOf(log) === "expired";
  }

  onAppend(listener: AppendListener): Cancel {
    this.#appendListeners.add(listener);
    return () => void this.#appendListeners.delete(listener);
  }

  appended(log: Log): void {
    for (const listener of this.#appendListeners) listener(log.id, log);
  }

  isRunning(log: Log): boolean {
    return this.statusOf(log).startsWith("running");
  }

  /** Runs `work` once the task has the conversation to itself: by the store's lock, or else within this process. */
  async withLock<T>(handle: TaskHandle, work: () => Promise<T>, options: LockOptions = {}): Promise<T | undefined> {
    const id = handle.task.conversation;
    try {
      if (this.store.lock) return await this.store.lock(id, work, options);
      return (await handle.waitForTurn(options)) ? await work() : undefined;
    } catch (error) {
      throw toAgentError(error, "store", `The store of session ${JSON.stringify(id)}`);
    }
  }

  /** Adds a task, and runs `work` in its turn. */
  async runTask<T>(id: string, options: TaskOptions & LockOptions, work: () => Promise<T>): Promise<T | undefined> {
    const { signal, ifAvailable } = options;
    const handle = this.queue.add(id, options);
    const activeWork = (): Promise<T> => {
      handle.task.phase = "active";
      return work();
    };
    try {
      return await this.withLock(handle, activeWork, { signal, ifAvailable });
    } finally {
      handle.leave();
    }
  }

  /** Steers do not queue behind runs, but are stored in the order of the calls, however long each write takes. */
  inSteeringOrder<T>(id: string, work: () => Promise<T>): Promise<T> {
    return this.#steerLock(id, work) as Promise<T>;
  }

  /** Calls `onChange` when the log may have grown. It polls even beside the store's `watch`, which misses deletions. */
  watch(id: string, pollMs: number, onChange: () => void): Cancel {
    const box = mailbox(onChange, this.store);
    const post = (): void => box.post();
    const group = this.#watchers.get(id) ?? new Set();
    this.#watchers.set(id, group.add(post));
    const unwatch = this.store.watch?.(id, onChange);
    const stopPolling = poll(onChange, this.store.watch ? pollMs * 10 : pollMs, this.store.maxPollMs ?? 0);
    return () => {
      stopPolling();
      unwatch?.();
      box.close();
      if (group.delete(post) && group.size === 0) this.#watchers.delete(id);
    };
  }

  /** Has this process's watchers look now, since the store may have no `watch`. */
  notifyWatchers(id: string): void {
    for (const watcher of this.#watchers.get(id) ?? []) watcher();
  }

  /** A mailbox whose `post` any user of this store may call. */
  mailbox(receive: () => void): ReturnType<typeof mailbox> {
    return mailbox(receive, this.store);
  }
}

export const coordinatorOf: (store: Store) => Coordinator = /* @__PURE__ */ memo(
  (store: Store) => new Coordinator(store),
);

/** Calls `look` every `ms`, or on a store that charges for reads ever less often, down to once in `maxMs`. */
function poll(look: () => void, ms: number, maxMs: number): Cancel {
  if (maxMs <= ms) {
    const timer = setInterval(look, Math.min(ms, 2 ** 31 - 1));
    return () => clearInterval(timer);
  }
  let cancel: Cancel;
  const wait = (delay: number): void => {
    cancel = after(delay, () => {
      wait(Math.min(delay * 2, maxMs));
      look();
    });
  };
  wait(ms);
  return () => cancel();
}
