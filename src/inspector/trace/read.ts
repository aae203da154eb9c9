import { messageOf } from "../../core/error.ts";
import type { Entry, Store } from "../../core/types/store.ts";
import { isFromLaterRelease, readEntry } from "../../session/log/entries.ts";
import { apply, emptyState, type State } from "../../session/log/state.ts";
import { entriesBeforeDamage } from "../../session/stores/damage.ts";
import { isTime } from "../format.ts";
import { ConversationTracer } from "./conversation.ts";
import { JobTracer } from "./job.ts";
import { type Overview, overviewOf } from "./overview.ts";
import type { Turn } from "./spans.ts";

/** The part of a store that the inspector uses. It has no way to write. */
export type Logs = Pick<Store, "read" | "list">;

export interface Damage {
  /** The position of the first entry that could not be read. */
  readonly entry: number;
  readonly reason: string;
}

/** A log as far as it can be read. */
export interface Trace extends Overview {
  readonly id: string;
  readonly kind: "conversation" | "job";
  /** All that the store gave, damaged or not. */
  readonly entries: readonly Entry[];
  readonly state: State;
  readonly turns: readonly Turn[];
  readonly updatedAt: number | undefined;
  readonly damage?: Damage;
}

export type StoredLog = Pick<Trace, "id" | "entries" | "damage">;

/** It goes past the sessions' own cache, so that a look at old logs does not push the live ones out. */
export async function readLog(logs: Logs, id: string): Promise<StoredLog> {
  try {
    return { id, entries: [...(await logs.read(id))] };
  } catch (error) {
    const entries = entriesBeforeDamage(error);
    if (!entries) throw error;
    return { id, entries, damage: { entry: entries.length, reason: messageOf(error) } };
  }
}

export function traceOf({ id, entries, damage }: StoredLog): Trace {
  const readable = entries.slice(0, damage?.entry);
  const kind = entries.some((entry) => entry?.type === "job") ? "job" : "conversation";
  const state = emptyState();
  const tracer = kind === "job" ? new JobTracer(state) : new ConversationTracer(state);
  let updatedAt: number | undefined;
  let position = 0;
  try {
    for (; position < readable.length; position++) {
      const given = readable[position];
      if (isFromLaterRelease(given)) throw new Error("a later release wrote it. Upgrade isolane.");
      const at = isTime(given?.at) ? given.at : undefined;
      const entry = readEntry(given?.at === at ? given : { ...given, at });
      apply(state, entry);
      tracer.add(entry, { entry: position, at });
      updatedAt = at ?? updatedAt;
    }
    const turns = tracer.finish();
    return { id, kind, entries, state, turns, updatedAt, damage, ...overviewOf(kind, state, turns) };
  } catch (error) {
    if (readable.length === 0) throw error;
    // The entry may have been applied in part, so those before it are read afresh.
    const entry = Math.min(position, readable.length - 1);
    return traceOf({ id, entries, damage: { entry, reason: `Entry ${entry} cannot be read: ${messageOf(error)}` } });
  }
}
