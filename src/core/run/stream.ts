import type { Event, RunResult, RunStream } from "../types/events.ts";
import type { StartedRun } from "./start.ts";

type Reader = (next: IteratorResult<Event> | Promise<IteratorResult<Event>>) => void;

/**
 * Starts a run and queues its events. Written by hand, since a generator or a stream costs several promises
 * for each event.
 */
export function streamOf(begin: (push: (event: Event) => void) => StartedRun): RunStream {
  let queue: Event[] = [];
  let head = 0;
  let left = false;
  // A loop has one `next()` waiting at a time, and a list that empties at each event would be allocated anew.
  let reader: Reader | undefined;
  const later: Reader[] = [];
  const wait = (resolve: Reader): void => {
    if (reader) later.push(resolve);
    else reader = resolve;
  };
  const done = { done: true, value: undefined } as const;

  const { result, abort } = begin((event) => {
    if (reader) {
      reader({ done: false, value: event });
      reader = later.shift();
    } else if (!left) queue.push(event);
  });

  let settled = false;
  const finish = (): Promise<typeof done> => (left ? over : result).then(() => done);
  const end = (): void => {
    settled = true;
    for (; reader; reader = later.shift()) reader(finish());
  };
  // This also marks a failure as handled, for those who never read `result`.
  const over: Promise<void> = result.then(end, end);

  const iterator: AsyncIterator<Event> = {
    next() {
      const value = queue[head];
      if (!value) return settled ? finish() : new Promise(wait);
      if (++head === queue.length) {
        queue = [];
        head = 0;
      }
      return Promise.resolve({ done: false, value });
    },
    return() {
      left = true;
      queue = [];
      abort();
      return finish();
    },
  };
  return { result: result as Promise<RunResult>, abort, [Symbol.asyncIterator]: () => iterator };
}
