import { after, onAbort, unlessAborted } from "../core/util/abort.ts";

/** Rejects when `outer` fires or `ms` have passed, whether or not `work` listens to its signal. */
export function within<T>(ms: number, outer: AbortSignal, work: (signal: AbortSignal) => Promise<T>): Promise<T> {
  const controller = new AbortController();
  const late = (): void => controller.abort(new Error(`it was not ready within connectTimeoutMs (${ms})`));
  const cleanups = [after(ms, late), onAbort(outer, () => controller.abort(outer.reason))];
  return unlessAborted(controller.signal, () => work(controller.signal)).finally(() => {
    for (const cleanup of cleanups) cleanup();
  });
}
