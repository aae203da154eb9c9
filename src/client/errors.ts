import type { ChatError } from "./types.ts";

/** An `AgentError` by its brand, which is all that `instanceof` asks for. The class itself is too big for this entry. */
export function agentError(code: string, message: string, details?: Partial<ChatError>): Error {
  const fields = { name: "AgentError", code, retryable: false, ...details };
  return Object.assign(Error(message), fields, { [Symbol.for("isolane.AgentError")]: true });
}

export function connectionError(): Error {
  return agentError("network", "The server could not be reached. Check your connection.", { retryable: true });
}

/** What has no code of ours came from the page's own `headers`, say, and is worth another try. */
export function chatErrorOf(thrown: unknown): ChatError {
  const { code, message = String(thrown), retryable, httpStatus, retryAt } = Object(thrown) as ChatError;
  if (retryable === undefined) return { code: "network", message, retryable: true };
  return { code, message, retryable, ...(httpStatus && { httpStatus }), ...(retryAt && { retryAt }) };
}

/** When to try again: after a pause that doubles with each failure, and no sooner than the server asked. */
export function nextTryAt(failures: number, { retryAt = 0 }: ChatError): number {
  // The jitter spares a server that has just come back.
  return Math.max(retryAt, Date.now() + 2 ** failures * 100 * (1 + Math.random()));
}

/** Resolves at that time, or once any of the signals fires. */
export function sleepUntil(time: number, ...signals: AbortSignal[]): Promise<void> {
  return new Promise((resolve) => {
    const timer = setTimeout(wake, signals.some(({ aborted }) => aborted) ? 0 : time - Date.now());
    for (const signal of signals) signal.addEventListener("abort", wake);
    function wake(): void {
      clearTimeout(timer);
      for (const signal of signals) signal.removeEventListener("abort", wake);
      resolve();
    }
  });
}
