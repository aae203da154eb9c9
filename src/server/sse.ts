import type { Event } from "../core/types/events.ts";
import { after, noop } from "../core/util/abort.ts";
import type { Report } from "./replies.ts";
import { pageEvent } from "./view.ts";

export const HEARTBEAT_MS = 10_000;
/** Many servers hold the headers back until the first byte of the body. */
const FIRST_HEARTBEAT_MS = 50;
/** A reader who takes nothing for this long is let go. It can come back with its last event's id. */
const STALL_MS = 60_000;
/** Bounds what is encoded ahead of a reader. */
const CHUNK_CHARS = 64 * 1024;

/** Events, each with the id from which a follower can go on. */
type Batches<Sent> = AsyncIterable<readonly { readonly id: string; readonly event: Sent }[]>;

export interface StreamOptions<Sent = Event> {
  /** What a page may see of an event, if anything. Default: the view of a run's events. */
  readonly view?: (event: Sent) => unknown;
  readonly heartbeatMs?: number;
  readonly report: Report;
  readonly onHeartbeat?: () => void;
}

export const streamHeaders = {
  "content-type": "text/event-stream",
  "cache-control": "no-cache, no-transform",
  "x-accel-buffering": "no",
  "x-content-type-options": "nosniff",
};

/** Every event that leaves a server passes through here, and so through the page's view. */
async function* chunksOf<Sent>(batches: Batches<Sent>, view: (event: Sent) => unknown): AsyncGenerator<string, void> {
  for await (const batch of batches) {
    let chunk = "";
    for (const { id, event } of batch) {
      const shown = view(event);
      if (shown) chunk += `id: ${id}\ndata: ${JSON.stringify(shown)}\n\n`;
      if (chunk.length < CHUNK_CHARS) continue;
      yield chunk;
      chunk = "";
    }
    if (chunk) yield chunk;
  }
}

/** Takes from `source` only when the reader asks. Its signal fires when the reader has gone. */
export function eventStream<Sent = Event>(
  source: (signal: AbortSignal) => Batches<Sent>,
  {
    view = pageEvent as (event: unknown) => unknown,
    heartbeatMs = HEARTBEAT_MS,
    report,
    onHeartbeat,
  }: StreamOptions<Sent>,
): Response {
  const gone = new AbortController();
  const chunks = chunksOf(source(gone.signal), view);
  const encoder = new TextEncoder();
  let started = false;
  let asked = false;
  let arrived: IteratorResult<string, void> | undefined;
  let wake = noop;
  let cancelTimer = noop;

  function release(): void {
    cancelTimer();
    gone.abort();
    wake();
    chunks.return().catch(noop);
  }

  function ask(): void {
    asked = true;
    const take = (result: IteratorResult<string, void>): void => {
      arrived = result;
      wake();
    };
    // After a failure the stream closes with no `end`, which tells the page to connect again.
    chunks.next().then(take, (error) => {
      report(error);
      take({ done: true, value: undefined });
    });
  }

  async function pull(controller: ReadableStreamDefaultController<Uint8Array>): Promise<void> {
    cancelTimer();
    if (!asked) ask();
    if (!arrived) {
      await new Promise<void>((resolve) => {
        wake = resolve;
        cancelTimer = after(started ? heartbeatMs : Math.min(heartbeatMs, FIRST_HEARTBEAT_MS), resolve);
      });
      cancelTimer();
    }
    if (gone.signal.aborted) return;
    if (arrived?.done) return controller.close();
    const chunk = arrived?.value;
    if (chunk) asked = false;
    else if (started) onHeartbeat?.();
    arrived = undefined;
    started = true;
    cancelTimer = after(STALL_MS, () => {
      release();
      controller.close();
    });
    controller.enqueue(encoder.encode(chunk ?? ":\n\n"));
  }

  return new Response(new ReadableStream({ pull, cancel: release }, { highWaterMark: 0 }), { headers: streamHeaders });
}
