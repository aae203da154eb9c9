// The side of `fetch` that is the same for any stand-in: reading its arguments, and a body that obeys the signal.

export type Fetch = (input: string | URL | Request, init?: RequestInit) => Promise<Response>;

export type Sent = {
  readonly url: string;
  readonly method: string;
  readonly headers: Record<string, string>;
  readonly signal: AbortSignal | undefined;
  readonly text: string | Promise<string>;
};

export function readSent(input: string | URL | Request, init: RequestInit = {}): Sent {
  const request = typeof input === "object" && "url" in input ? input : undefined;
  const headers: Record<string, string> = {};
  new Headers(init.headers ?? request?.headers).forEach((value, name) => {
    headers[name.toLowerCase()] = value;
  });
  const { body } = init;
  return {
    url: request?.url ?? String(input),
    method: (init.method ?? request?.method ?? "GET").toUpperCase(),
    headers,
    signal: init.signal ?? request?.signal,
    text: typeof body === "string" ? body : body ? new Response(body).text() : (request?.clone().text() ?? ""),
  };
}

export function untilAborted<T>(work: T | Promise<T>, signal: AbortSignal | undefined): Promise<T> {
  return new Promise((resolve, reject) => {
    const abort = (): void => reject(signal?.reason);
    if (signal?.aborted) abort();
    else signal?.addEventListener("abort", abort, { once: true });
    Promise.resolve(work)
      .then(resolve, reject)
      .finally(() => signal?.removeEventListener("abort", abort));
  });
}

export type Delivery = {
  readonly signal: AbortSignal | undefined;
  /** What follows the last piece. By default the body closes. */
  readonly ending?: "stall" | Error | undefined;
  readonly chunkSize?: number | undefined;
  readonly delayMs?: number | undefined;
  /** Called once, however the body ends. */
  readonly onEnd?: () => void;
};

export function bodyOf(pieces: readonly string[], delivery: Delivery): ReadableStream<Uint8Array> {
  const { signal, ending, chunkSize, delayMs, onEnd } = delivery;
  const chunks = chunksOf(pieces, chunkSize);
  let next = chunks.next();
  let timer: ReturnType<typeof setTimeout> | undefined;
  let controller: ReadableStreamDefaultController<Uint8Array>;

  const release = (): void => {
    clearTimeout(timer);
    signal?.removeEventListener("abort", abort);
    onEnd?.();
  };
  const fail = (reason: unknown): void => {
    release();
    controller.error(reason);
  };
  const abort = (): void => fail(signal?.reason);
  const send = (): void => {
    if (next.done && ending instanceof Error) fail(ending);
    if (!next.done) controller.enqueue(next.value);
    next = chunks.next();
    if (!next.done || ending) return;
    release();
    controller.close();
  };

  return new ReadableStream<Uint8Array>(
    {
      start(given) {
        controller = given;
        signal?.addEventListener("abort", abort);
      },
      pull() {
        if (next.done && ending === "stall") return;
        if (!delayMs) return send();
        return new Promise((resolve) => {
          timer = setTimeout(() => resolve(send()), delayMs);
        });
      },
      cancel: release,
    },
    { highWaterMark: 0 },
  );
}

function* chunksOf(pieces: readonly string[], size: number | undefined): Generator<Uint8Array, void> {
  const encoder = new TextEncoder();
  if (!size) {
    for (const piece of pieces) if (piece) yield encoder.encode(piece);
    return;
  }
  const bytes = encoder.encode(pieces.join(""));
  for (let at = 0; at < bytes.length; at += size) yield bytes.slice(at, at + size);
}
