import { createParser } from "eventsource-parser";
import type { Feed, Link } from "./link.ts";
import type { ServedOptions } from "./types.ts";

/** A server sends heartbeats, so a stream that is silent for this long has died unnoticed. */
const SILENCE_MS = 60_000;

export function httpLink(options: () => ServedOptions): Link {
  const { url, id } = options();
  const base = `${String(url).replace(/\/$/, "")}/${encodeURIComponent(id)}/`;

  async function request(route: string, body?: object, field?: string, value?: string): Promise<Response> {
    // Taken out of its object, since a browser's fetch throws when it is called as a method.
    const { headers: given, fetch: send = fetch } = options();
    const headers = new Headers(typeof given === "function" ? await given() : given);
    if (body) headers.set("content-type", "application/json");
    if (value) headers.set(field as string, value);
    const response = await send(base + route, { method: body ? "POST" : "GET", headers, body: JSON.stringify(body) });
    const { ok, status } = response;
    // A site that answers every path with its page gives a 200 too.
    if (ok && /json|stream/.test(response.headers.get("content-type") as string)) return response;
    throw {
      code: "network",
      message: `${base} gave HTTP ${status} and no chat. Check the url.`,
      ...(await response.json().catch(() => {}))?.error,
      retryable: status >= 500 || status === 429,
    };
  }

  return {
    standing: async () => (await request("messages")).json(),
    follow: (after) => async (take, signal) =>
      feedOf(await request("events", undefined, "last-event-id", after))(take, signal),
    send: async (ask, key) => feedOf(await request("runs", ask, "idempotency-key", key)),
    stop: () => request("stop", {}),
    steer: (input) => request("steer", { input }),
    rewind: (messageId) => request("rewind", { messageId }),
  };
}

/** Uses a reader, as Safari cannot iterate over a stream. */
function feedOf({ body }: Response): Feed {
  return async (take, signal) => {
    const reader = (body as ReadableStream<Uint8Array>).getReader();
    const decoder = new TextDecoder();
    const parser = createParser({ onEvent: ({ id, data }) => take({ id: id as string, event: JSON.parse(data) }) });
    const cancel = (): unknown => reader.cancel().catch(() => {});
    signal.onabort = cancel;
    try {
      while (!signal.aborted) {
        const timer = setTimeout(cancel, SILENCE_MS);
        const { done, value } = await reader.read().finally(() => clearTimeout(timer));
        if (done) return;
        parser.feed(decoder.decode(value, { stream: true }));
      }
    } finally {
      cancel();
    }
  };
}
