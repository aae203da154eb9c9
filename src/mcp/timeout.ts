import { onAbort, unlessAborted } from "../extension/index.ts";

/** The longest delay that a timer takes. The SDK's timeouts are set to it, so that only those in the options apply. */
export const NO_TIMEOUT = 2 ** 31 - 1;

/** Rejects when `outer` fires or `ms` have passed, whether or not `work` listens to its signal. */
export function withConnectTimeout<T>(
  ms: number,
  outer: AbortSignal,
  work: (signal: AbortSignal) => Promise<T>,
): Promise<T> {
  const controller = new AbortController();
  const timeOut = (): void => controller.abort(new Error(`it was not ready within connectTimeoutMs (${ms})`));
  const timer = ms > NO_TIMEOUT ? undefined : setTimeout(timeOut, ms);
  const unwatch = onAbort(outer, () => controller.abort(outer.reason));
  return unlessAborted(controller.signal, () => work(controller.signal)).finally(() => {
    clearTimeout(timer);
    unwatch();
  });
}
