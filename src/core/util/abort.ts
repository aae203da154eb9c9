import type { Awaitable } from "../types/context.ts";
import { memo } from "./memo.ts";

export type Cancel = () => void;

export function noop(): void {}

/** The listener is a closure because older Workers call it without the signal as `this`. */
const watchersOf = /* @__PURE__ */ memo((_: AbortSignal) => {
  const set = new Set<() => void>();
  const notify = (): void => {
    for (const watcher of set) watcher();
  };
  return [set, notify] as const;
});

/**
 * Calls `watcher` on abort, or at once if that has happened. Watchers of one signal share one listener, since
 * runtimes slow down, and Node warns, when a thousand runs each add their own.
 */
export function onAbort(signal: AbortSignal | undefined, watcher: () => void): Cancel {
  if (signal?.aborted) watcher();
  if (!signal || signal.aborted) return noop;
  const [set, notify] = watchersOf(signal);
  if (set.size === 0) signal.addEventListener("abort", notify);
  set.add(watcher);
  return () => {
    if (set.delete(watcher) && set.size === 0) signal.removeEventListener("abort", notify);
  };
}

/** Starts `work` unless the signal has fired, and rejects the moment it does, whether or not `work` ever settles. */
export function unlessAborted<T>(signal: AbortSignal, work: () => Awaitable<T>): Promise<T> {
  return new Promise<T>((resolve, reject) => {
    if (signal.aborted) throw signal.reason;
    const doing = Promise.resolve(work());
    let unwatch = noop;
    unwatch = onAbort(signal, () => {
      unwatch();
      reject(signal.reason);
    });
    doing.then(resolve, reject);
    doing.then(unwatch, unwatch);
  });
}

/** A timer that `undefined` turns off. So does a delay past 2³¹ ms, which `setTimeout` would fire at once. */
export function after(ms: number | undefined, fire: () => void): Cancel {
  if (ms === undefined || ms >= 2 ** 31) return noop;
  const timer = setTimeout(fire, ms);
  return () => clearTimeout(timer);
}

export async function sleep(ms: number, signal: AbortSignal): Promise<void> {
  let cancel = noop;
  const wait = (resolve: () => void): void => {
    cancel = after(ms, resolve);
  };
  await unlessAborted(signal, () => new Promise<void>(wait)).finally(() => cancel());
}

/** A promise with its `resolve`. Node 20 has no `Promise.withResolvers`. */
export function deferred<T = void>(): { readonly promise: Promise<T>; readonly resolve: (value: T) => void } {
  let resolve: (value: T) => void = noop;
  const promise = new Promise<T>((given) => {
    resolve = given;
  });
  return { promise, resolve };
}
