import type { Context } from "../core/index.ts";
import { createCredentials, withToken } from "./credentials.ts";
import type { McpAuth, ServerConfig } from "./options.ts";
import { createRedactor } from "./redact.ts";

/** One user's HTTP requests to one server. */
export interface Http {
  readonly fetch: (url: string | URL, init?: RequestInit) => Promise<Response>;
  /** Resolves once the credentials are at hand. */
  readonly ready: () => Promise<unknown>;
  /** Takes the credentials out of words that came from a server or a runtime. */
  readonly redact: (text: string) => string;
}

export function createHttp(config: ServerConfig, url: URL, ctx: Context, auth: McpAuth = (_, send) => send()): Http {
  const { fetch: send = (url, init) => fetch(url, init) } = config;
  const redactor = createRedactor(url);
  const credentials = createCredentials(config, ctx, redactor);

  function sendWith(own: Headers, to: string | URL, init: RequestInit): Promise<Response> {
    return auth(url, async (token) => {
      init.signal?.throwIfAborted();
      const headers = withToken(own, token, redactor);
      for (const [name, value] of new Headers(init.headers)) headers.set(name, value);
      // The SDK follows a redirect itself, and only within the origin.
      return send(String(to), { ...init, headers, redirect: "manual" });
    });
  }

  async function request(to: string | URL, init: RequestInit = {}): Promise<Response> {
    // The stream of server-initiated messages has nothing for a run, and would hold one of a Worker's six connections.
    if (init.method === "GET" && !new Headers(init.headers).has("last-event-id")) {
      return new Response(null, { status: 405 });
    }
    const used = credentials.current();
    let response = await sendWith(await used, to, init);
    if (response.status === 401 && credentials.refresh(used)) {
      response.body?.cancel().catch(() => {});
      response = await sendWith(await credentials.current(), to, init);
    }
    return limitSize(response, config.maxResponseBytes, "maxResponseBytes");
  }

  return { fetch: request, ready: credentials.current, redact: redactor.redact };
}

/** The response, with a body that fails once it is over `maxBytes`. */
export function limitSize(response: Response, maxBytes: number, limitName: string): Response {
  if (!response.body || [0, 204, 205, 304].includes(response.status)) return response;
  let room = maxBytes;
  const counter = new TransformStream<Uint8Array, Uint8Array>({
    transform(chunk, controller) {
      room -= chunk.length;
      if (room < 0) controller.error(new Error(`its reply is over ${limitName} (${maxBytes})`));
      else controller.enqueue(chunk);
    },
  });
  return new Response(response.body.pipeThrough(counter), response);
}
