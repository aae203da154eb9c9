import type { FoldedLog } from "../log/folded.ts";

const DEFAULT_MAX_BYTES = 24_000_000;
/** The log that was used last stays by itself up to this many times the bound, or a long one would never be cached. */
const LAST_USED_FACTOR = 3;

/** The logs that were used lately, within a bound in bytes. A log from here is checked against the store before use. */
export class LogCache {
  maxBytes = DEFAULT_MAX_BYTES;
  /** The least recently used first, each with the size at which it was counted. */
  readonly #logs = new Map<string, { readonly log: FoldedLog; readonly bytes: number }>();
  #bytes = 0;

  get(id: string): FoldedLog | undefined {
    return this.#logs.get(id)?.log;
  }

  set(id: string, log: FoldedLog): void {
    this.delete(id);
    if (log.ids.length === 0 || log.bytes > this.maxBytes * LAST_USED_FACTOR) return;
    this.#logs.set(id, { log, bytes: log.bytes });
    this.#bytes += log.bytes;
    for (const oldest of this.#logs.keys()) {
      if (this.#bytes <= this.maxBytes || oldest === id) break;
      this.delete(oldest);
    }
  }

  delete(id: string): void {
    this.#bytes -= this.#logs.get(id)?.bytes ?? 0;
    this.#logs.delete(id);
  }
}
