import { AgentError, configError, messageOf } from "../core/error.ts";
import type { Context } from "../core/types/context.ts";
import { noop } from "../core/util/abort.ts";
import { aString, assertValid, isFunction } from "../core/util/check.ts";
import { plainHeaders, type Remote } from "./options.ts";

/** One user's way to one server. */
export interface Http {
  readonly fetch: (url: string | URL, init?: RequestInit) => Promise<Response>;
  /** Resolves once the credentials are at hand. */
  readonly ready: () => Promise<unknown>;
  /** Takes the credentials out of words that came from a server or a runtime. */
  readonly redact: (text: string) => string;
}

export function httpFor(remote: Remote, url: URL, ctx: Context): Http {
  const { token, headers, fetch: send = (url, init) => fetch(url, init) } = remote;
  const secrets = new Set<string>();
  let credentials: Promise<Headers> | undefined;

  // A short value is a setting and not a key, and hiding it would garble every message.
  const hide = (value: string): void => {
    for (const word of value.split(/[\s;]+/)) if (word.length >= 8) secrets.add(word).add(encodeURIComponent(word));
  };
  url.searchParams.forEach(hide);
  for (const segment of url.pathname.split("/")) if (segment.length >= 16) hide(segment);

  async function ask(refresh: boolean): Promise<Headers> {
    let given: [string | undefined, Readonly<Record<string, string>> | undefined];
    try {
      given = [
        isFunction(token) ? await token(ctx, { refresh }) : token,
        isFunction(headers) ? await headers(ctx, { refresh }) : headers,
      ];
    } catch (error) {
      throw new AgentError("hook", `The token or headers function of mcp() threw: ${redact(messageOf(error))}`);
    }
    const [bearer, extra] = [given[0] ?? "", given[1] ?? {}];
    assertValid("The token of mcp()", bearer, aString);
    assertValid("The headers of mcp()", extra, plainHeaders);
    const bare = bearer.trim().replace(/^Bearer\s+/i, "");
    if (bare) secrets.add(bare);
    Object.values(extra).forEach(hide);
    try {
      const all = new Headers(extra);
      if (bare) all.set("authorization", `Bearer ${bare}`);
      return all;
    } catch {
      throw configError("The token or a header of mcp() holds a character that HTTP forbids, such as a line break.");
    }
  }

  function current(): Promise<Headers> {
    credentials ??= ask(false);
    return credentials;
  }

  function redact(text: string): string {
    const longestFirst = [...secrets].sort((a, b) => b.length - a.length);
    return longestFirst.reduce((rest, secret) => rest.replaceAll(secret, "[redacted]"), text);
  }

  async function sendWith(own: Headers, to: string | URL, init: RequestInit): Promise<Response> {
    init.signal?.throwIfAborted();
    const all = new Headers(own);
    for (const [name, value] of new Headers(init.headers)) all.set(name, value);
    // The SDK follows a redirect itself, and only within the origin.
    return send(String(to), { ...init, headers: all, redirect: "manual" });
  }

  async function request(to: string | URL, init: RequestInit = {}): Promise<Response> {
    // The stream for unasked messages has nothing for a run, and would hold one of a Worker's six connections.
    if (init.method === "GET" && !new Headers(init.headers).has("last-event-id")) {
      return new Response(null, { status: 405 });
    }
    const used = current();
    let response = await sendWith(await used, to, init);
    if (response.status === 401 && (isFunction(token) || isFunction(headers))) {
      response.body?.cancel().catch(noop);
      // Requests that were refused together share one refresh, since a refresh token may be good only once.
      if (credentials === used) {
        credentials = ask(true);
        credentials.catch(() => {
          credentials = used;
        });
      }
      response = await sendWith(await current(), to, init);
    }
    return limited(response, remote.maxResponseBytes);
  }

  return { fetch: request, ready: current, redact };
}

function limited(response: Response, maxBytes: number): Response {
  if (!response.body || [0, 204, 205, 304].includes(response.status)) return response;
  let room = maxBytes;
  const counter = new TransformStream<Uint8Array, Uint8Array>({
    transform(chunk, controller) {
      room -= chunk.length;
      if (room < 0) controller.error(new Error(`its reply is over maxResponseBytes (${maxBytes})`));
      else controller.enqueue(chunk);
    },
  });
  return new Response(response.body.pipeThrough(counter), response);
}
