import { isDeepStrictEqual } from "node:util";
import type { Conversation } from "./conversation.ts";
import type { Process } from "./process.ts";
import type { World } from "./world.ts";

/** Now and then holds a process's cached state of a log against a fresh fold of the same entries, or evicts it. */
export function inspectCache(world: World, process: Process, store: object, conversation: Conversation) {
  const { coordinatorOf, FoldedLog, readEntry } = process.lib;
  const { cache } = coordinatorOf(store);
  const cached = cache.get(conversation.id);
  if (!cached) return;
  if (world.random.chance(0.04)) {
    const subject = `what ${process.name} has cached of ${conversation.id}`;
    const fresh = new FoldedLog();
    for (const id of cached.ids) {
      const entry = conversation.entries.get(id);
      if (!entry || entry.position !== fresh.ids.length)
        return world.fail("cache", `${subject} has ${id} out of place`);
      fresh.add(readEntry(JSON.parse(entry.text)));
    }
    const field = Object.keys(fresh.state).find(
      (key) => !isDeepStrictEqual(plain(cached.state[key]), plain(fresh.state[key])),
    );
    if (field) world.fail("cache", `${subject} differs from its log in "${field}"`);
    world.count("cache: agrees with the log");
  }
  if (world.fault(process.name, "cache: evicted")) cache.delete(conversation.id);
}

/** As JSON, and without `after`, which only the stored form of an entry has. */
function plain(value: unknown) {
  const replace = (key: string, each: unknown) => {
    if (key === "after") return undefined;
    return each instanceof Map || each instanceof Set ? [...each] : each;
  };
  return JSON.parse(JSON.stringify([value], replace));
}
