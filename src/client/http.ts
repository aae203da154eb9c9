import { createParser } from "eventsource-parser";
import { after, unlessAborted } from "../core/util/abort.ts";
import { connectionError } from "./errors.ts";
import { refusalOf } from "./refusal.ts";
import type { EventStream, Transport } from "./transport.ts";
import type { ServedOptions } from "./types.ts";

/** A server sends heartbeats, so a read or a stream that is silent for this long has died unnoticed. */
const SILENCE_MS = 60_000;

type RequestOptions = Pick<ServedOptions, "url" | "id" | "headers" | "fetch">;
type Ask = (
  path: string,
  body?: object,
  fields?: Record<string, string | undefined>,
  method?: string,
) => Promise<Response>;

/** The URL of a conversation or a job, and the way to ask its routes. A refusal rejects. */
export function routesOf(options: () => RequestOptions): readonly [base: string, request: Ask] {
  const { url, id } = options();
  const base = `${String(url).replace(/\/$/, "")}/${encodeURIComponent(id)}`;
  const request: Ask = async (path, body, fields = {}, method = body ? "POST" : "GET") => {
    // Taken out of its object, since a browser's fetch throws when it is called as a method.
    const { headers: given, fetch: send = fetch } = options();
    const headers = new Headers(typeof given === "function" ? await given() : given);
    if (body) headers.set("content-type", "application/json");
    for (const [name, value] of Object.entries(fields)) if (value) headers.set(name, value);
    // Only a read has a deadline, since a send may be a slow upload, or wait in a queue.
    const sent =
      method === "GET"
        ? withDeadline((signal) => send(base + path, { method, headers, signal }))
        : send(base + path, { method, headers, body: JSON.stringify(body) });
    const response = await sent.catch(unreachable);
    // A site that answers every path with its page gives a 200 too.
    const fits = path.startsWith("/files/") || /json|stream/.test(response.headers.get("content-type") ?? "");
    if (response.ok && fits) return response;
    throw await refusalOf(response, `${base}/`);
  };
  return [base, request];
}

export function httpTransport(options: () => ServedOptions): Transport {
  const [base, request] = routesOf(options);
  return {
    async read(window) {
      const query = String(new URLSearchParams(Object.entries(window).filter(([, value]) => value)));
      const accept = "application/json; features=1";
      return (await request(`/messages${query && `?${query}`}`, undefined, { accept })).json().catch(unreachable);
    },
    follow: (lastEventId) => async (take, signal) =>
      eventsOf(await request("/events", undefined, { "last-event-id": lastEventId }))(take, signal),
    async startRun(run, key) {
      const response = await request("/runs", run, { "idempotency-key": key });
      return { events: eventsOf(response), log: response.headers.get("isolane-log") };
    },
    stop: () => request("/stop", {}),
    steer: (input, log, key) => request("/steer", { input, log }, { "idempotency-key": key }),
    rewind: (messageId) => request("/rewind", { messageId }),
    cancel: (callId) => request("/cancel", { callId }),
    delete: () => request("", undefined, {}, "DELETE"),
    async readFile(file) {
      const path = `/files/${encodeURIComponent(file.url)}`;
      // An <img> sends cookies, and none of the page's own headers.
      return options().headers || options().fetch ? (await request(path)).blob() : base + path;
    },
    async openSocket() {
      const { socket } = options();
      const address = new URL(`${base}/socket`, globalThis.location?.href).href.replace(/^http/, "ws");
      return typeof socket === "function" ? socket(address) : new WebSocket(address);
    },
  };
}

/** Rejects if no reply begins in time, even if a page's own `fetch` ignores the signal. */
function withDeadline(send: (signal: AbortSignal) => Promise<Response>): Promise<Response> {
  const controller = new AbortController();
  const sent = send(controller.signal);
  const cancel = after(SILENCE_MS, () => controller.abort());
  return unlessAborted(controller.signal, () => sent).finally(cancel);
}

/** Each browser has its own words for a network failure, and none is meant for a person. */
function unreachable(): never {
  throw connectionError();
}

/** Uses a reader, as Safari cannot iterate over a stream. */
export function eventsOf({ body }: Response): EventStream {
  return async (take, signal) => {
    const reader = (body as ReadableStream<Uint8Array>).getReader();
    const decoder = new TextDecoder();
    const parser = createParser({ onEvent: ({ id, data }) => take({ id: id as string, event: JSON.parse(data) }) });
    const cancel = (): unknown => reader.cancel().catch(() => {});
    signal.addEventListener("abort", cancel);
    try {
      while (!signal.aborted) {
        const timer = setTimeout(cancel, SILENCE_MS);
        const chunk = reader.read().catch(unreachable);
        const { done, value } = await chunk.finally(() => clearTimeout(timer));
        if (done) return;
        parser.feed(decoder.decode(value, { stream: true }));
      }
    } finally {
      signal.removeEventListener("abort", cancel);
      cancel();
    }
  };
}
