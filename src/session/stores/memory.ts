import type { Entry, Store } from "../../core/types/store.ts";
import { mailbox } from "../coordinator/mailbox.ts";
import { afterOf, checkAppend, checkCount, checkId, checkPage } from "./arguments.ts";
import { localLock } from "./local-lock.ts";

/** For parsed JSON. Unlike parsing it again, this shares the strings, which are most of a log's bytes. */
function copyOf<T>(value: T): T {
  if (typeof value !== "object" || value === null) return value;
  if (Array.isArray(value)) {
    // `map` would take two stack frames a level, and fail on nesting that an append has accepted.
    const items = value.slice();
    for (let at = 0; at < items.length; at++) items[at] = copyOf(items[at]);
    return items as T;
  }
  const copy = { ...value };
  for (const key in copy) if (typeof copy[key] === "object" && Object.hasOwn(copy, key)) copy[key] = copyOf(copy[key]);
  return copy;
}

/**
 * Keeps sessions for as long as the store object lives.
 *
 * @example
 * const conversation = session(assistant, { store: memoryStore(), id: "ada" });
 */
export function memoryStore(): Required<Store> {
  // Copied on the way in and out, so that no caller shares an object with the log.
  const logs = new Map<string, Entry[]>();
  const watchers = new Map<string, Set<{ post(): void }>>();
  const lock = localLock();

  const store: Required<Store> = {
    checksAfter: true,
    maxPollMs: 0,

    async read(id, from = 0) {
      checkId(id);
      checkCount("from", from);
      return (logs.get(id) ?? []).slice(from).map(copyOf);
    },

    async append(id, at, entries) {
      const texts = checkAppend(id, at, entries);
      const log = logs.get(id) ?? [];
      const after = afterOf(entries);
      if (log.length !== at || (after !== undefined && log.at(-1)?.id !== after)) return false;
      if (texts.length === 0) return true;
      for (const text of texts) log.push(JSON.parse(text));
      logs.set(id, log);
      for (const watcher of [...(watchers.get(id) ?? [])]) watcher.post();
      return true;
    },

    async delete(id) {
      checkId(id);
      logs.delete(id);
    },

    async list(page) {
      const { prefix, after, limit } = checkPage(page);
      const ids = [...logs.keys()].filter((id) => id > after && id.startsWith(prefix));
      return ids.sort().slice(0, limit);
    },

    async lock(id, work, options) {
      checkId(id);
      return lock(id, work, options);
    },

    watch(id, onAppend) {
      checkId(id);
      const group = watchers.get(id) ?? new Set();
      const box = mailbox(async () => {
        try {
          if (group.has(box)) await onAppend();
        } catch {
          // The entries are stored, so a watcher's failure must not look like the writer's.
        }
      });
      watchers.set(id, group.add(box));
      return () => {
        box.close();
        if (group.delete(box) && group.size === 0) watchers.delete(id);
      };
    },
  };
  // A store that spreads this one, to borrow its lock, has its own `append` and must not inherit the promise.
  return Object.defineProperty(store, "checksAfter", { enumerable: false });
}
