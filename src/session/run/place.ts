import { toAgentError } from "../../core/error.ts";
import type { Options } from "../../core/run/options.ts";
import type { Store } from "../../core/types/store.ts";
import type { Cancel } from "../../core/util/abort.ts";
import { memo } from "../../core/util/memo.ts";
import type { CompactionOptions } from "../compaction/summary.ts";
import type { Log } from "../log/log.ts";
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

/** Telling a deleted log from a quiet one costs an entry's bytes, so it is not done at every poll. */
const POLLS_PER_CHECK = 8;

/** What the sessions on one store object share within a process. */
const sharedBy = /* @__PURE__ */ memo((_: Store) => ({
  lock: localLock(),
  steering: localLock(),
  watchers: new Map<string, Set<() => void>>(),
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

/** For a watcher to call at each look: whether the log is known to have been deleted. */
export function deletionCheck({ pollMs }: Place, log: Log): () => Promise<boolean> {
  let checkedAt = Date.now();
  let deleted = false;
  return async () => {
    if (deleted || Date.now() - checkedAt <= POLLS_PER_CHECK * pollMs) return deleted;
    checkedAt = Date.now();
    deleted = await log.deleted();
    return deleted;
  };
}
