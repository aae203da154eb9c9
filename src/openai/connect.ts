import { AgentError } from "../core/index.ts";
import { type Rules, rules } from "../extension/index.ts";
import {
  type AdapterOptions,
  type Endpoint,
  type OutgoingRequest,
  originOf,
  providerError,
} from "../provider/index.ts";
import { guessServer, hostedAt, OPENAI_URL, type Quirks, type Server, servers } from "./servers.ts";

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

/** The options of `openaiChat` and `openaiResponses`. */
export interface OpenAIOptions<App = unknown> extends AdapterOptions<App>, ServerOptions {}

export const serverRules: Rules = /* @__PURE__ */ (() => ({
  client: ["an OpenAI client", (value) => typeof (value as OpenAIClient)?.post === "function"],
  server: rules.oneOf(...Object.keys(servers)),
}))();

async function sendThrough(client: OpenAIClient, path: string, request: OutgoingRequest): Promise<Response> {
  const { body, headers, signal, secrets } = request;
  try {
    // The body goes as an object, since Azure's client reads the model from it. The run does the retrying.
    return await client.post(path, { body: JSON.parse(body), signal, headers, maxRetries: 0 } as never).asResponse();
  } catch (thrown) {
    if (thrown instanceof AgentError) throw thrown;
    const failure: Response & { error?: unknown; message: string } = Object(thrown);
    if (failure.status) throw providerError(failure.error ?? failure.message.replace(/^\d+ /, ""), failure);
    throw new AgentError("network", `The request failed: ${failure.message ?? thrown}`, { cause: thrown });
  } finally {
    // Read after the request, since a client may fetch its key anew for each one.
    if (typeof client.apiKey === "string" && client.apiKey) secrets.push(client.apiKey);
  }
}

/** What OpenAI's endpoints share: the way to the server, and its quirks. */
export function connect(
  model: string,
  options: Pick<OpenAIOptions<never>, "client" | "server" | "apiKey" | "baseURL" | "fetch">,
  path: string,
): { endpoint: Endpoint; quirks: Quirks; origin: string } {
  const { client, server } = options;
  if (client && (options.apiKey || options.baseURL || options.fetch))
    throw new AgentError("config", "A client has its own apiKey, baseURL and fetch. Set them there, not beside it.");
  let baseURL = client?.baseURL ?? options.baseURL ?? OPENAI_URL;
  const hosted = hostedAt(baseURL);
  const quirks = server ? servers[server] : (hosted ?? guessServer(baseURL, model));
  // Azure serves this one endpoint outside the deployment's path.
  if (quirks === servers.azure && path === "/responses") baseURL = baseURL.replace(/\/deployments\/[^/?]+/, "");
  const endpoint: Endpoint = {
    baseURL,
    path,
    needsKey: hosted !== undefined,
    headers: (key) => (quirks.keyHeader ? { "api-key": key } : { authorization: key && `Bearer ${key}` }),
    send: client && ((request) => sendThrough(client, path, request)),
  };
  return { endpoint, quirks, origin: originOf(path.slice(1), baseURL) };
}
