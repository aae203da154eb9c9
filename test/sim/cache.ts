import type { Conversation } from "./conversation.ts";
import type { Process } from "./process.ts";
import type { World } from "./world.ts";

/** For each cached log, a second fold of the stored texts, which no run or reader has touched. */
const freshFolds = new WeakMap<object, any>();
/** Messages that were found equal, and stay so, since they are frozen. */
const knownEqual = new WeakMap<object, object>();

/** Holds each new state in a process's cache against a fresh fold of the same entries, and may then evict it. */
export function inspectCache(world: World, process: Process, store: object, conversation: Conversation) {
  const { coordinatorOf, FoldedLog, readEntry } = process.lib;
  const { cache } = coordinatorOf(store);
  const cached = cache.get(conversation.id);
  if (!cached) return;
  const fresh = freshFolds.get(cached) ?? new FoldedLog();
  freshFolds.set(cached, fresh);
  if (fresh.ids.length < cached.ids.length) {
    const subject = `what ${process.name} has cached of ${conversation.id}`;
    for (const id of cached.ids.slice(fresh.ids.length)) {
      const entry = conversation.entries.get(id);
      if (entry?.position !== fresh.ids.length) return world.fail("cache", `${subject} has ${id} out of place`);
      fresh.add(readEntry(JSON.parse(entry!.text)));
    }
    const field = Object.keys(fresh.state).find((key) => !isEqual(cached.state[key], fresh.state[key]));
    if (field) world.fail("cache", `${subject} differs from its log in "${field}"`);
    world.count("cache: agrees with the log");
  }
  if (world.fault(process.name, "cache: evicted")) cache.delete(conversation.id);
}

/** A field that is `undefined` counts as absent. So does `after`, which only the stored form of an entry has. */
function isEqual(a: any, b: any): boolean {
  if (a === b) return true;
  if (!a || !b || typeof a !== "object" || typeof b !== "object") return false;
  if (a instanceof Map || a instanceof Set) return a.size === b.size && (a.size === 0 || isEqual([...a], [...b]));
  if (Array.isArray(a)) return a.length === b.length && a.every((each, at) => isEqual(each, b[at]));
  if (knownEqual.get(a) === b) return true;
  for (const key in a) if (key !== "after" && !isEqual(a[key], b[key])) return false;
  for (const key in b) if (key !== "after" && b[key] !== undefined && !(key in a)) return false;
  if (a.role && Object.isFrozen(a)) knownEqual.set(a, b);
  return true;
}
