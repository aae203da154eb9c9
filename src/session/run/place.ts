import { toAgentError } from "../../core/error.ts";
import type { Options } from "../../core/run/options.ts";
import type { Store } from "../../core/types/store.ts";
import type { Cancel } from "../../core/util/abort.ts";
import { memo } from "../../core/util/memo.ts";
import type { CompactionOptions } from "../compaction/summary.ts";
import type { Stamped } from "../log/entries.ts";
import { type Lock, localLock } from "../stores/local-lock.ts";
import { mailbox } from "../stores/mailbox.ts";

/** A session's fixed facts. */
export interface Place {
  readonly options: Options;
  readonly store: Store;
  readonly id: string;
  readonly pollMs: number;
  readonly compaction: CompactionOptions<never> | false;
}

/** A run that has been asked for here, and is not in the log yet. Flags, since workerd forbids another request's abort. */
export interface Arrival {
  stopped: boolean;
  waiting: boolean;
}

/** What the sessions on one store object share within a process. */
const sharedBy = /* @__PURE__ */ memo((_: Store) => ({
  lock: localLock(),
  steering: localLock(),
  /** By session: the last run here that the store failed, and the results that it could not write. */
  stranded: new Map<string, { readonly run: string; readonly entries: readonly Stamped[] }>(),
  watchers: new Map<string, Set<() => void>>(),
  arrivals: new Map<string, Set<Arrival>>(),
}));

export async function locked<T>(
  { store, id }: Place,
  work: () => Promise<T>,
  options?: Parameters<Lock>[2],
): Promise<T | undefined> {
  try {
    return await (store.lock ? store.lock(id, work, options) : sharedBy(store).lock(id, work, options));
  } catch (error) {
    throw toAgentError(error, "store", `The store of session ${JSON.stringify(id)}`);
  }
}

/** Steers take turns, so that they are stored in the order of the calls however long each write takes. */
export function inSteeringOrder<T>({ store, id }: Place, work: () => Promise<T>): Promise<T> {
  return sharedBy(store).steering(id, work) as Promise<T>;
}

/** `leave` is to be called once the run is in the log, or has ended. */
export function arrive({ store, id }: Place): { arrival: Arrival; leave: Cancel } {
  const { arrivals } = sharedBy(store);
  const arrival = { stopped: false, waiting: true };
  const group = arrivals.get(id) ?? new Set();
  arrivals.set(id, group.add(arrival));
  const leave = (): void => {
    arrival.waiting = false;
    if (group.delete(arrival) && group.size === 0) arrivals.delete(id);
  };
  return { arrival, leave };
}

export function nextArrival({ store, id }: Place): Arrival | undefined {
  const [first] = sharedBy(store).arrivals.get(id) ?? [];
  return first;
}

export function strandedIn(store: Store) {
  return sharedBy(store).stranded;
}

/** Tells those who watch this session through the same store object, which may have no `watch`, to look now. */
export function nudge({ store, id }: Place): void {
  for (const watcher of sharedBy(store).watchers.get(id) ?? []) watcher();
}

/** Calls `look` when the log may have grown. It polls even beside `watch`, which misses deletions. */
export function watch({ store, id, pollMs }: Place, look: () => void): Cancel {
  const { watchers } = sharedBy(store);
  const box = mailbox(look, store);
  const post = (): void => box.post();
  const group = watchers.get(id) ?? new Set();
  watchers.set(id, group.add(post));
  const unwatch = store.watch?.(id, look);
  const timer = setInterval(look, Math.min(store.watch ? pollMs * 10 : pollMs, 2 ** 31 - 1));
  return () => {
    clearInterval(timer);
    unwatch?.();
    box.close();
    if (group.delete(post) && group.size === 0) watchers.delete(id);
  };
}
