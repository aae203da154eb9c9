import type { Store } from "../../core/index.ts";
import { memo } from "../../extension/index.ts";
import type { Snapshot } from "./snapshot.ts";

const MAX_WORKSPACES = 100;
const MAX_CHARS = 8_000_000;

/** The most recently used last. Every use checks a snapshot against the log, so a stale one costs only time. */
const snapshotsOf = /* @__PURE__ */ memo((_: Store) => new Map<string, Snapshot>());

const charsIn = /* @__PURE__ */ memo(({ files }: Snapshot) =>
  [...files].reduce((sum, [path, { text }]) => sum + path.length + text.length, 0),
);

export function cachedSnapshot(store: Store, id: string): Snapshot | undefined {
  return snapshotsOf(store).get(id);
}

export function cacheSnapshot(store: Store, id: string, snapshot: Snapshot): void {
  const snapshots = snapshotsOf(store);
  snapshots.delete(id);
  let chars = [snapshot, ...snapshots.values()].reduce((sum, each) => sum + charsIn(each), 0);
  for (const [oldId, old] of snapshots) {
    if (chars <= MAX_CHARS && snapshots.size < MAX_WORKSPACES) break;
    snapshots.delete(oldId);
    chars -= charsIn(old);
  }
  snapshots.set(id, snapshot);
}
