import type { RunStream } from "../core/types/events.ts";
import { noop, onAbort } from "../core/util/abort.ts";
import { aFunction, aPositive, assertValid, checkOptions, isFunction } from "../core/util/check.ts";
import type { SentEvent } from "../session/follow.ts";
import { reporter } from "./replies.ts";
import { eventStream } from "./sse.ts";

/** The options of `toResponse`. */
export interface ToResponseOptions {
  /** The longest silence on the stream. Default 10,000. */
  readonly heartbeatMs?: number;
  /** Gets the real error of a run that fails. Default `console.error`. */
  readonly onError?: (error: unknown) => unknown;
}

/**
 * Serves one run as server-sent events. Nothing can resume it, so a reader who leaves aborts the run.
 *
 * @example
 * return toResponse(assistant.stream(await request.text(), { signal: request.signal }));
 */
export function toResponse(stream: RunStream, options: ToResponseOptions = {}): Response {
  assertValid("The first argument of toResponse()", stream, [
    "what agent.stream() returns",
    (value) => isFunction((value as RunStream | undefined)?.abort),
  ]);
  checkOptions("the options of toResponse()", options, { heartbeatMs: aPositive, onError: aFunction });
  stream.result.catch(reporter(options.onError));

  async function* numbered(): AsyncGenerator<SentEvent[], void> {
    let count = 0;
    for await (const event of stream) yield [{ id: String(++count), event }];
  }

  function source(signal: AbortSignal): AsyncIterable<SentEvent[]> {
    onAbort(signal, () => stream.abort());
    return numbered();
  }

  // The loop throws the run's own failure, which is reported above.
  return eventStream(source, { heartbeatMs: options.heartbeatMs, report: noop });
}
