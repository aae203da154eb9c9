import { configError, toAgentError } from "../core/error.ts";
import { isFunction, isString, oneOf } from "../core/util/check.ts";
import { providerError } from "../provider/errors.ts";
import { type AdapterOptions, adapterOptions, type Endpoint, originOf } from "../provider/index.ts";
import { OPENAI_URL, type Quirks, type Server, serverAt, servers } from "./servers.ts";

/** What isolane uses of an `OpenAI` or `AzureOpenAI` client. */
export interface OpenAIClient {
  readonly baseURL: string;
  readonly apiKey?: unknown;
  post(path: string, options: never): { asResponse(): Promise<Response> };
}

export interface ServerOptions {
  /** A ready client of the `openai` package, in place of `apiKey`, `baseURL` and `fetch`. */
  readonly client?: OpenAIClient;
  /** The server behind a proxy, whose quirks the base URL does not give away. */
  readonly server?: Server;
}

export interface OpenAIOptions<App = unknown> extends AdapterOptions<App>, ServerOptions {}

function sendThrough(client: OpenAIClient, path: string): Endpoint["send"] {
  return async ({ body, headers, signal, secrets }) => {
    try {
      // The body goes as an object, since Azure's client reads the model from it. The run does the retrying.
      const call = { body: JSON.parse(body), signal, headers, maxRetries: 0 };
      return await client.post(path, call as never).asResponse();
    } catch (thrown) {
      const failure = thrown as Response & { error?: unknown; message: string };
      throw failure?.status
        ? providerError(failure.error ?? failure.message.replace(/^\d+ /, ""), failure)
        : toAgentError(thrown, "network", "The request");
    } finally {
      // Only now, since a client may fetch its key anew for each request.
      if (isString(client.apiKey) && client.apiKey) secrets.push(client.apiKey);
    }
  };
}

/** What OpenAI's endpoints share: the server, its quirks and the way to it. */
export function connect(
  name: string,
  given: Omit<OpenAIOptions<never>, "price">,
  path: string,
  check: typeof adapterOptions = adapterOptions,
): Endpoint & { options: OpenAIOptions; quirks: Quirks; origin: string } {
  const options = check(name, given, {
    client: ["an OpenAI client", (value) => isFunction((value as OpenAIClient)?.post)],
    server: oneOf(...Object.keys(servers)),
  }) as OpenAIOptions;
  const { client, server } = options;
  if (client && (options.apiKey || options.baseURL || options.fetch))
    throw configError("A client has its own apiKey, baseURL and fetch. Set them there, not beside it.");
  let baseURL = client?.baseURL ?? options.baseURL ?? OPENAI_URL;
  const hosted = serverAt(baseURL);
  const quirks = server ? servers[server] : (hosted ?? (/:11434\b/.test(baseURL) ? servers.ollama : {}));
  // Azure serves this one endpoint outside the deployment's path.
  if (quirks.keyHeader && path === "/responses") baseURL = baseURL.replace(/\/deployments\/[^/?]+/, "");
  return {
    options: { ...options, baseURL },
    quirks,
    origin: originOf(path.slice(1), baseURL),
    baseURL,
    path,
    needsKey: hosted !== undefined,
    headers: (key) => (quirks.keyHeader ? { "api-key": key } : { authorization: key && `Bearer ${key}` }),
    send: client && sendThrough(client, path),
  };
}
