import type { Entry, Store } from "../../core/types/store.ts";
import { checkAppend, checkCount, checkId, checkPage } from "./arguments.ts";
import { localLock } from "./local-lock.ts";
import { mailbox } from "./mailbox.ts";

/** Keeps sessions for as long as the store object lives. */
export function memoryStore(): Required<Store> {
  // Kept as text, so that no caller shares an object with the log.
  const logs = new Map<string, string[]>();
  const watchers = new Map<string, Set<{ post(): void }>>();
  const lock = localLock();

  return {
    async read(id, from = 0) {
      checkId(id);
      checkCount("from", from);
      return (logs.get(id) ?? []).slice(from).map((text) => JSON.parse(text) as Entry);
    },

    async append(id, at, entries) {
      const texts = checkAppend(id, at, entries);
      const log = logs.get(id) ?? [];
      if (log.length !== at) return false;
      if (texts.length === 0) return true;
      for (const text of texts) log.push(text);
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
}
