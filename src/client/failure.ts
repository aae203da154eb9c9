import type { Failure } from "../core/types/events.ts";

export type Fault = Failure & { readonly retryable?: boolean };

/** An `AgentError` by its brand, which is all that `instanceof` asks for. The class itself is too big for this entry. */
export function configError(message: string): Error {
  return Object.assign(Error(message), {
    name: "AgentError",
    code: "config",
    retryable: false,
    [Symbol.for("isolane.AgentError")]: true,
  });
}

/** What has no code of ours came from `fetch` or a stream, and is worth another try. */
export function faultOf(thrown: unknown): Fault {
  const { code, message = String(thrown), retryable } = Object(thrown) as Fault;
  return retryable === undefined ? { code: "network", message, retryable: true } : { code, message, retryable };
}

/** Resolves after a pause that doubles with each failure. The jitter spares a server that has just come back. */
export function backOff(failures: number, signal: AbortSignal): Promise<unknown> {
  return new Promise((resolve) => {
    const timer = setTimeout(resolve, 2 ** failures * 100 * (1 + Math.random()));
    signal.onabort = () => resolve(clearTimeout(timer));
  });
}
