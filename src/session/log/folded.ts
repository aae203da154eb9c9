import { sizeOf } from "../coordinator/size.ts";
import type { StoredEntry } from "./entries.ts";
import { apply, emptyState, type State } from "./state.ts";

/** What a state costs before it holds anything, and what each entry adds beside its fields, in bytes of memory. */
const BASE_BYTES = 7000;
const ENTRY_BYTES = 250;

/** A log as far as it has been read. It is plain data, which every operation on that log in this process may share. */
export class FoldedLog {
  readonly state: State = emptyState();
  /** The entries' ids. An append that threw may still have landed, and these tell. */
  readonly ids: string[] = [];
  /** For each entry, the position of the message that it added or replaced, or else -1. */
  readonly changedPositions: number[] = [];
  /** The log's length just after its latest rewind. */
  rewoundAt = 0;
  /** An estimate of the memory that it takes. */
  bytes = BASE_BYTES;
  lastEntryBytes = 0;
  /** The ids as a set, filled on demand, since an operation that only reads never asks. */
  readonly #index = new Set<string>();
  #indexed = 0;

  has(entryId: string): boolean {
    for (; this.#indexed < this.ids.length; this.#indexed++) this.#index.add(this.ids[this.#indexed] as string);
    return this.#index.has(entryId);
  }

  add(entry: StoredEntry): void {
    apply(this.state, entry);
    this.ids.push(entry.id);
    this.changedPositions.push(entry.type === "message" ? (this.state.positions.get(entry.message.id) ?? -1) : -1);
    if (entry.type === "rewind") this.rewoundAt = this.ids.length;
    // Of the other entries, the state keeps little or nothing.
    this.lastEntryBytes = entry.type === "start" || entry.type === "stop" ? 0 : sizeOf(entry);
    this.bytes += ENTRY_BYTES + this.lastEntryBytes + ("background" in entry && entry.background ? BASE_BYTES : 0);
  }
}
