import { configError, toAgentError } from "../error.ts";
import type { Context, Dynamic } from "../types/context.ts";
import { aFunction, anObject, aString, isFunction, orFunction, type Rules } from "../util/check.ts";

export interface EndpointOptions<App = unknown> {
  /** A server of your own may need none. */
  readonly apiKey?: Dynamic<string | undefined, App>;
  /** Ends before `/chat/completions`, `/responses`, `/messages` or `/models/…`. A query is kept. */
  readonly baseURL?: string;
  readonly fetch?: (url: string, init: RequestInit) => Promise<Response>;
  readonly headers?: Dynamic<Readonly<Record<string, string>>, App>;
}

export const endpointRules: Rules = {
  apiKey: orFunction(aString),
  baseURL: [
    "a URL that starts with http://, https:// or /",
    (value) => /^\s*(https?:\/\/[^\s/@]+|(?=\/))(\/|$)/.test(String(value)),
  ],
  fetch: aFunction,
  headers: orFunction(anObject),
};

/** Where a provider is, and how it takes a key. */
export interface Endpoint {
  readonly baseURL: string;
  readonly path: string;
  readonly needsKey: boolean;
  readonly headers: (apiKey: string) => Record<string, string | false | undefined>;
}

export async function resolveOption<T>(option: Dynamic<T>, ctx: Context): Promise<T> {
  try {
    return isFunction(option) ? ((await option(ctx)) as T) : (option as T);
  } catch (error) {
    throw toAgentError(error, "hook", "An adapter's option");
  }
}

/** Posts JSON. Adds to `secrets` whatever must be kept out of errors. */
export async function post(
  { baseURL, path, needsKey, headers: own }: Endpoint,
  options: EndpointOptions,
  request: { readonly context: Context; readonly signal: AbortSignal; readonly headers?: object },
  body: string,
  secrets: string[],
): Promise<Response> {
  const apiKey = String((await resolveOption(options.apiKey, request.context)) ?? "").trim();
  const headers: Record<string, string> = { "content-type": "application/json" };
  for (const layer of [own(apiKey), await resolveOption(options.headers, request.context), request.headers]) {
    for (const [name, value] of Object.entries(layer ?? {})) {
      if (!value) continue;
      const text = String(value).trim();
      if (!/^[\w.-]+$/.test(name) || /[^\t -~\x80-\xff]/.test(text)) {
        throw configError(
          `The header "${name}" has a character that HTTP forbids. If it holds a key, copy that again.`,
        );
      }
      headers[name.toLowerCase()] = text;
      if (/auth|key|token|secret/i.test(name)) secrets.push(text.replace(/^Bearer /, ""));
    }
  }
  if (needsKey && secrets.length === 0) {
    throw configError(
      "The API key is missing. Pass { apiKey } to the adapter; in a Worker, apiKey: (ctx) => ctx.app.API_KEY.",
    );
  }
  const [base = "", query] = baseURL.trim().split("?");
  const url = base.replace(/\/+$/, "") + path + (query ? (path.includes("?") ? "&" : "?") + query : "");
  const { signal } = request;
  signal.throwIfAborted();
  try {
    // Called bare: as a method of `options`, the platform's fetch throws "Illegal invocation".
    const send = options.fetch ?? fetch;
    return await send(url, { method: "POST", headers, body, signal });
  } catch (error) {
    throw toAgentError(error, "network", "The request");
  }
}
