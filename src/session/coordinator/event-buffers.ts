import type { Event } from "../../core/types/events.ts";
import { sizeOf } from "./size.ts";

/** An event with its place in its run. */
export interface NumberedEvent {
  readonly seq: number;
  /** How many messages had settled, this event included. Unlike `seq`, the log can tell this too. */
  readonly settled: number;
  readonly event: Event;
}

interface BufferedEvent extends NumberedEvent {
  readonly bytes: number;
}

const EVENT_BYTES = 100;
/** What one run keeps of its tools' progress, and of all that is no message. Messages are the log's own objects. */
const MAX_PROGRESS_BYTES = 1_000_000;
const MAX_PIECE_BYTES = 5_000_000;

/** A served run's events, kept once for all its followers, who each read at their own pace. */
export class EventBuffer {
  events: BufferedEvent[] = [];
  readonly followers = new Set<() => void>();
  bytes = 0;
  /** Its session is gone, so a late event must not bring it back. */
  dropped = false;
  #seq = 0;
  #settled = 0;
  /** The bytes that have been added since each kind was last thinned out, or that were left then. */
  #progressBytes = 0;
  #pieceBytes = 0;

  add(event: Event): void {
    if (event.type === "message") this.#settled++;
    const bytes = EVENT_BYTES + ("text" in event ? event.text.length * 2 : sizeOf(event));
    this.events.push({ seq: ++this.#seq, settled: this.#settled, event, bytes });
    this.bytes += bytes;
    if (progressKey(event) !== undefined) this.#progressBytes += bytes;
    else if (!isAlwaysKept(event)) this.#pieceBytes += bytes;
    if (this.#progressBytes > MAX_PROGRESS_BYTES) this.#dropOldProgress();
    if (this.#pieceBytes > MAX_PIECE_BYTES) this.#dropOldPieces();
    for (const follower of this.followers) follower();
  }

  /** Only a call's latest progress matters to a follower who is behind. */
  #dropOldProgress(): void {
    const latest = new Map(this.events.map(({ event, seq }) => [progressKey(event), seq]));
    this.#keep(({ event, seq }) => {
      const key = progressKey(event);
      return key === undefined || latest.get(key) === seq;
    });
    this.#progressBytes = 0;
  }

  /** The message that they became still says it all. */
  #dropOldPieces(): void {
    this.#keep(({ event, bytes, seq }) => {
      if (this.#pieceBytes <= MAX_PIECE_BYTES / 2 || seq === this.#seq) return true;
      if (isAlwaysKept(event) || progressKey(event) !== undefined) return true;
      this.#pieceBytes -= bytes;
      return false;
    });
  }

  #keep(test: (each: BufferedEvent) => boolean): void {
    this.events = this.events.filter(test);
    this.bytes = this.events.reduce((sum, { bytes }) => sum + bytes, 0);
  }
}

/** For what a tool emitted, at any depth: the path of its call. */
function progressKey(event: Event): string | undefined {
  if (event.type !== "tool-progress") return undefined;
  if (!event.child) return event.callId;
  const inner = progressKey(event.data as Event);
  return inner === undefined ? undefined : `${event.callId}/${inner}`;
}

function isAlwaysKept({ type }: Event): boolean {
  return type === "message" || type === "step" || type === "end";
}

/** Buffers by run id, the least recently touched first. The followers of one that is evicted read the log. */
class BufferCache {
  readonly #buffers = new Map<string, { buffer: EventBuffer; bytes: number; touchedAt: number }>();
  readonly #limits: { readonly count: number; readonly bytes: number; readonly ms: number };
  #bytes = 0;

  constructor(limits: { count: number; bytes: number; ms: number }) {
    this.#limits = limits;
  }

  get(run: string): EventBuffer | undefined {
    return this.#buffers.get(run)?.buffer;
  }

  set(run: string, buffer: EventBuffer): void {
    this.delete(run);
    this.#buffers.set(run, { buffer, bytes: buffer.bytes, touchedAt: Date.now() });
    this.#bytes += buffer.bytes;
  }

  delete(run: string): void {
    this.#bytes -= this.#buffers.get(run)?.bytes ?? 0;
    this.#buffers.delete(run);
  }

  evict(): void {
    const { count, bytes, ms } = this.#limits;
    for (const [run, { touchedAt }] of this.#buffers) {
      if (this.#buffers.size <= count && this.#bytes <= bytes && touchedAt > Date.now() - ms) break;
      this.delete(run);
    }
  }
}

export class EventBuffers {
  // A run may die with no end, as when a Worker's request is cancelled, so the live ones are bounded too.
  readonly #live = new BufferCache({ count: 10_000, bytes: 64_000_000, ms: 900_000 });
  readonly #ended = new BufferCache({ count: 1000, bytes: 4_000_000, ms: 60_000 });

  get(run: string): EventBuffer | undefined {
    return this.#live.get(run) ?? this.#ended.get(run);
  }

  /** Gives the function that adds the run's events. */
  open(run: string): (event: Event) => void {
    const buffer = new EventBuffer();
    this.#touch(this.#live, run, buffer);
    return (event) => {
      buffer.add(event);
      if (isAlwaysKept(event) && !buffer.dropped)
        this.#touch(event.type === "end" ? this.#ended : this.#live, run, buffer);
    };
  }

  drop(runs: Iterable<string>): void {
    for (const run of runs) {
      const buffer = this.get(run);
      if (buffer) buffer.dropped = true;
      this.#live.delete(run);
      this.#ended.delete(run);
    }
  }

  /** Old buffers go here and not on a timer, which would keep a process alive, or die with its request in a Worker. */
  #touch(cache: BufferCache, run: string, buffer: EventBuffer): void {
    this.#live.delete(run);
    cache.set(run, buffer);
    this.#live.evict();
    this.#ended.evict();
  }
}
