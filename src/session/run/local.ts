import type { Store } from "../../core/types/store.ts";
import { memo } from "../../core/util/memo.ts";
import { mailbox } from "../stores/mailbox.ts";
import type { Place } from "./place.ts";

/** A run or a compaction in this process, which a stop reaches without the store. */
export interface Local {
  /** `undefined` for a compaction. */
  readonly run: string | undefined;
  /** False while it waits for its turn. A stop then takes effect once its input is stored. */
  live: boolean;
  stopped: boolean;
  stop(): void;
  leave(): void;
}

const registryOf = /* @__PURE__ */ memo((_: Store) => new Map<string, Set<Local>>());

/** In the order of asking. */
export function localsOf({ store, id }: Place): Local[] {
  return [...(registryOf(store).get(id) ?? [])];
}

/** `halt` is called for a stop while it is live, and always from its own request, as workerd demands. */
export function enlist({ store, id }: Place, run: string | undefined, halt: () => void): Local {
  const registry = registryOf(store);
  const group = registry.get(id) ?? new Set();
  const box = mailbox(halt, store);
  const local: Local = {
    run,
    live: run === undefined,
    stopped: false,
    stop() {
      local.stopped = true;
      if (local.live) box.post();
    },
    leave() {
      box.close();
      if (group.delete(local) && group.size === 0) registry.delete(id);
    },
  };
  registry.set(id, group.add(local));
  return local;
}
