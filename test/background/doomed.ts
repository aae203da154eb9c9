import type { Store } from "isolane";
import { elsewhere, gate, never } from "./support.ts";

/** A process that dies at one write: from then on its store hangs, and its locks are free. */
export function doomed(store: Store, at: number, lands: boolean, locks: boolean) {
  const death = gate();
  let writes = 0;
  const mortal = elsewhere(store, {
    read: (id, from) => (writes > at ? never() : store.read(id, from)),
    async append(id, count, entries) {
      if (writes > at) return never();
      if (writes++ < at) return store.append(id, count, entries);
      if (lands) await store.append(id, count, entries);
      death.open();
      return never();
    },
    lock: locks
      ? (id, work, options) => store.lock(id, () => Promise.race([work(), death.opened]), options)
      : undefined,
  });
  return { mortal, died: death.opened, hasDied: () => writes > at };
}
