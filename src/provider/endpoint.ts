import { configError, toAgentError } from "../core/error.ts";
import { digest } from "./history.ts";
import type { ResolvedOptions } from "./options.ts";

/** Where a provider is, and how it takes a key. */
export interface Endpoint {
  /** Used unless the options have a `baseURL`. */
  readonly baseURL: string;
  /** Follows the base URL, and starts with a slash. */
  readonly path: string;
  /** Makes a request with no key a `config` error. */
  readonly needsKey?: boolean;
  /** The provider's own headers. `apiKey` is empty if none was given, and a header with no value is not sent. */
  readonly headers?: (apiKey: string) => Record<string, string | false | undefined>;
  /** Sends the request in place of `fetch`, through a ready client that knows its own address and key. */
  readonly send?: (request: OutgoingRequest) => Promise<Response>;
}

/** A request that is ready to be sent. */
export interface OutgoingRequest {
  /** JSON. */
  readonly body: string;
  /** The headers of the options and of the run. */
  readonly headers: Readonly<Record<string, string>>;
  readonly signal: AbortSignal;
  /** Whatever is added to this list is kept out of errors. */
  readonly secrets: string[];
}

const SECRET_NAME = /auth|key|token|secret|cookie/i;

/**
 * The `origin` of a server's own data in stored messages, such as signatures. It holds a hash of the address, since
 * an address may hold a secret.
 */
export function originOf(protocol: string, baseURL: string): string {
  return `${protocol}:${digest(baseURL.trim().replace(/\/*(\?.*)?$/, ""))}`;
}

/** A later layer wins. Values that look like credentials are added to `secrets`. */
function mergeHeaders(layers: readonly (object | undefined)[], secrets: string[]): Record<string, string> {
  const headers: Record<string, string> = {};
  for (const layer of layers) {
    if (!layer) continue;
    for (const [name, value] of layer instanceof Headers ? layer : Object.entries(layer)) {
      const text = String(value || "").trim();
      if (!text) continue;
      if (!/^[\w.-]+$/.test(name) || /[^\t -~\x80-\xff]/.test(text))
        throw configError(
          `The header "${name}" has a character that HTTP forbids. If it holds a key, copy that again.`,
        );
      headers[name.toLowerCase()] = text;
      if (SECRET_NAME.test(name)) secrets.push(text.replace(/^(Bearer|Basic) +/i, ""));
    }
  }
  return headers;
}

/** Puts the path before the base URL's query. Values in the query that look like credentials are added to `secrets`. */
function urlOf(baseURL: string, path: string, secrets: string[]): string {
  const [base = "", query] = baseURL.trim().split("?");
  const root = base.replace(/\/+$/, "");
  const url = root.endsWith(path) ? root : root + path;
  if (!query) return url;
  for (const [name, value] of new URLSearchParams(query)) if (value && SECRET_NAME.test(name)) secrets.push(value);
  return `${url}${path.includes("?") ? "&" : "?"}${query}`;
}

export async function post(endpoint: Endpoint, options: ResolvedOptions, request: OutgoingRequest): Promise<Response> {
  const { body, signal, secrets } = request;
  if (endpoint.send)
    return endpoint.send({ ...request, headers: mergeHeaders([options.headers, request.headers], secrets) });
  const apiKey = String(options.apiKey ?? "").trim();
  if (apiKey) secrets.push(apiKey);
  const own = { "content-type": "application/json", ...endpoint.headers?.(apiKey) };
  const headers = mergeHeaders([own, options.headers, request.headers], secrets);
  const url = urlOf(options.baseURL ?? endpoint.baseURL, endpoint.path, secrets);
  if (endpoint.needsKey && secrets.length === 0) {
    throw configError(
      "The API key is missing. Pass { apiKey } to the adapter; in a Worker, apiKey: (ctx) => ctx.app.API_KEY.",
    );
  }
  signal.throwIfAborted();
  try {
    // Called bare: as a method of `options`, the platform's fetch throws "Illegal invocation".
    const send = options.fetch ?? fetch;
    return await send(url, { method: "POST", headers, body, signal });
  } catch (error) {
    // Only the host is named, since the rest of an address may hold a secret.
    const host = /^[^?]*?\/\/([^/?]*)/.exec(url)?.[1] ?? "the page's server";
    throw toAgentError(error, "network", `The request to ${host}`);
  }
}
