import { configError, toAgentError } from "../core/error.ts";
import type { Context, Dynamic } from "../core/types/context.ts";
import { isFunction } from "../core/util/check.ts";

export interface EndpointOptions<App = unknown> {
  /** A server of your own may need none. */
  readonly apiKey?: Dynamic<string | undefined, App>;
  /** Ends before `/chat/completions`, `/responses`, `/messages` or `/models/…`. A query is kept. */
  readonly baseURL?: string;
  readonly fetch?: (url: string, init: RequestInit) => Promise<Response>;
  readonly headers?: Dynamic<Readonly<Record<string, string>>, App>;
}

/** What sending needs of a request. */
interface Outgoing {
  readonly signal: AbortSignal;
  readonly headers?: object;
}

/** Where a provider is, and how it takes a key. */
export interface Endpoint {
  readonly baseURL: string;
  readonly path: string;
  readonly needsKey: boolean;
  readonly headers: (apiKey: string) => Record<string, string | false | undefined>;
  /** Stands in for the HTTP request. */
  readonly send?: (body: string, options: Resolved, request: Outgoing, secrets: string[]) => Promise<Response>;
}

/** An adapter's options for one request. */
export interface Resolved extends Pick<EndpointOptions, "fetch"> {
  readonly body?: object;
  readonly apiKey?: string;
  readonly headers?: object;
}

/** Asks the options that are functions. */
export async function resolveOptions(options: EndpointOptions, ctx: Context): Promise<Resolved> {
  let resolved = options as Record<string, unknown>;
  try {
    for (const key of ["body", "apiKey", "headers"]) {
      const option = resolved[key];
      if (isFunction(option)) resolved = { ...resolved, [key]: await option(ctx as never) };
    }
  } catch (error) {
    throw toAgentError(error, "hook", "An adapter's option");
  }
  return resolved;
}

const SECRET_NAME = /auth|key|token|secret|cookie/i;

/** The adapter's headers, then the user's, then the run's. Adds to `secrets` whatever must be kept out of errors. */
export function headersOf(
  own: object,
  options: Resolved,
  request: Outgoing,
  secrets: string[],
): Record<string, string> {
  const headers: Record<string, string> = {};
  for (const layer of [own, options.headers, request.headers]) {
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

/** Posts JSON. Adds to `secrets` whatever must be kept out of errors. */
export async function post(
  { baseURL, path, needsKey, headers: own, send: instead }: Endpoint,
  options: Resolved,
  request: Outgoing,
  body: string,
  secrets: string[],
): Promise<Response> {
  if (instead) return instead(body, options, request, secrets);
  const apiKey = String(options.apiKey ?? "").trim();
  const headers = headersOf({ "content-type": "application/json", ...own(apiKey) }, options, request, secrets);
  const [base = "", query] = baseURL.trim().split("?");
  for (const [name, value] of query ? new URLSearchParams(query) : [])
    if (value && SECRET_NAME.test(name)) secrets.push(value);
  if (needsKey && secrets.length === 0) {
    throw configError(
      "The API key is missing. Pass { apiKey } to the adapter; in a Worker, apiKey: (ctx) => ctx.app.API_KEY.",
    );
  }
  const root = base.replace(/\/+$/, "");
  const url = root + (root.endsWith(path) ? "" : path) + (query ? (path.includes("?") ? "&" : "?") + query : "");
  const { signal } = request;
  signal.throwIfAborted();
  try {
    // Called bare: as a method of `options`, the platform's fetch throws "Illegal invocation".
    const send = options.fetch ?? fetch;
    return await send(url, { method: "POST", headers, body, signal });
  } catch (error) {
    // The host alone, since the rest of an address may hold a secret.
    throw toAgentError(error, "network", `The request to ${/\/\/([^/]*)/.exec(root)?.[1] ?? "the page's server"}`);
  }
}
