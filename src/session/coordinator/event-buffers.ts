import type { Event } from "../../core/types/events.ts";

/** An event with its place in its run. */
export interface NumberedEvent {
  readonly seq: number;
  /** How many messages had settled, this event included. Unlike `seq`, the log can tell this too. */
  readonly settled: number;
  readonly event: Event;
}

/** A served run's events, kept once for all its followers, who each read at their own pace. */
export interface EventBuffer {
  events: NumberedEvent[];
  readonly followers: Set<() => void>;
  /** When it last had a step, a message or its end. */
  touchedAt: number;
  /** Its session is gone, so a late event must not bring it back. */
  dropped?: boolean;
}

/** Buffers by run id, the least recently touched first. The followers of one that is evicted read the log. */
interface Cache {
  readonly buffers: Map<string, EventBuffer>;
  readonly maxCount: number;
  readonly keepMs: number;
}

const MAX_EVENTS = 50_000;

export class EventBuffers {
  // A run may die with no end, as when a Worker's request is cancelled, so the live ones are bounded too.
  readonly #live: Cache = { buffers: new Map(), maxCount: 10_000, keepMs: 900_000 };
  readonly #ended: Cache = { buffers: new Map(), maxCount: 1000, keepMs: 60_000 };

  get(run: string): EventBuffer | undefined {
    return this.#live.buffers.get(run) ?? this.#ended.buffers.get(run);
  }

  /** Gives the function that adds the run's events. */
  open(run: string): (event: Event) => void {
    const buffer: EventBuffer = { events: [], followers: new Set(), touchedAt: 0 };
    let seq = 0;
    let settled = 0;
    let room = MAX_EVENTS;
    this.#touch(this.#live, run, buffer);
    return (event) => {
      if (event.type === "message") settled++;
      buffer.events.push({ seq: ++seq, settled, event });
      if (buffer.events.length > room) {
        // Old pieces go first: the message that they became still says it all.
        buffer.events = buffer.events.filter((each) => each.seq > seq - MAX_EVENTS / 2 || isAlwaysKept(each.event));
        room = buffer.events.length + MAX_EVENTS / 2;
      }
      if (isAlwaysKept(event) && !buffer.dropped)
        this.#touch(event.type === "end" ? this.#ended : this.#live, run, buffer);
      for (const follower of buffer.followers) follower();
    };
  }

  drop(runs: Iterable<string>): void {
    for (const run of runs) {
      const buffer = this.get(run);
      if (buffer) buffer.dropped = true;
      this.#live.buffers.delete(run);
      this.#ended.buffers.delete(run);
    }
  }

  /** Old buffers go here and not on a timer, which would keep a process alive, or die with its request in a Worker. */
  #touch(cache: Cache, run: string, buffer: EventBuffer): void {
    buffer.touchedAt = Date.now();
    this.#live.buffers.delete(run);
    cache.buffers.set(run, buffer);
    for (const { buffers, maxCount, keepMs } of [this.#live, this.#ended]) {
      for (const [old, { touchedAt }] of buffers) {
        if (buffers.size <= maxCount && touchedAt > buffer.touchedAt - keepMs) break;
        buffers.delete(old);
      }
    }
  }
}

function isAlwaysKept({ type }: Event): boolean {
  return type === "message" || type === "step" || type === "end";
}
