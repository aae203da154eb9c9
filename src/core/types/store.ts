import type { Json } from "./messages.ts";

/** One record of a session's log. A store keeps it as it is, and need not look inside. */
export type Entry = { readonly [key: string]: Json | undefined };

/** Append-only logs, one for each session id. */
export interface Store {
  /** The entries from position `from` on, counted from 0. An unknown id has none. */
  read(id: string, from?: number): Promise<readonly Entry[]>;
  /** All or nothing, and only if the log holds exactly `at` entries. */
  append(id: string, at: number, entries: readonly Entry[]): Promise<boolean>;
  /**
   * Promises one more condition of `append`, checked in the same atomic step: where `entries[0].after` is a string, it
   * must be the `id` of the log's last entry. That keeps a stale writer out of a log that was deleted and begun again.
   */
  readonly checksAfter?: boolean;
  /**
   * For a store whose reads are rationed: the longest that a poll of a log may wait, in milliseconds. Polls of a log
   * that does not change slow down until they are this far apart. Without it, or with 0, they keep their pace.
   */
  readonly maxPollMs?: number;
  delete(id: string): Promise<void>;
  list?(page?: { prefix?: string; after?: string; limit?: number }): Promise<readonly string[]>;
  /**
   * Runs `work` while no one else holds the id. Freed when its holder dies, so it also tells a live run from a dead
   * one. With `ifAvailable` it resolves to `undefined` in place of waiting; `signal` ends the wait, with its reason.
   */
  lock?<T>(
    id: string,
    work: () => Promise<T>,
    options?: { signal?: AbortSignal; ifAvailable?: boolean },
  ): Promise<T | undefined>;
  /** Calls `onAppend` after an append, until the returned function is called. Without it, a log is polled. */
  watch?(id: string, onAppend: () => void): () => void;
}
