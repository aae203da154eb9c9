import { toAgentError } from "../core/error.ts";
import type { ModelRequest } from "../core/types/model.ts";
import { isFunction, isString, type Rules } from "../core/util/check.ts";
import { resolveOption } from "../core/wire/endpoint.ts";
import { providerError } from "../core/wire/errors.ts";
import { type AdapterOptions, adapterOptions, originOf } from "../core/wire/model.ts";
import { OPENAI_URL, quirksOf, type Server, serverOf } from "./servers.ts";

/** What isolane uses of an `OpenAI` or `AzureOpenAI` client. */
export interface OpenAIClient {
  readonly baseURL: string;
  readonly apiKey?: unknown;
  post(path: string, options: never): { asResponse(): Promise<Response> };
}

export interface OpenAIOptions<App = unknown> extends AdapterOptions<App> {
  /** A ready client of the `openai` package, in place of `apiKey`, `baseURL` and `fetch`. */
  readonly client?: OpenAIClient;
  /** The server behind a proxy, whose quirks the base URL does not give away. */
  readonly server?: Server;
}

const rules: Rules = {
  client: ["an OpenAI client", (value) => isFunction((value as OpenAIClient)?.post)],
  server: ["a known server", (value) => Boolean(quirksOf(value as Server))],
};

/** What the two OpenAI protocols share: the server, its quirks and the way to it. */
export function connect(name: string, given: OpenAIOptions<never>, path: string) {
  const options = adapterOptions(name, given, rules) as OpenAIOptions;
  const { client } = options;
  const baseURL = client?.baseURL ?? options.baseURL ?? OPENAI_URL;
  const hosted = serverOf(baseURL);
  const quirks = quirksOf(options.server ?? hosted);
  const headers = (key: string) => (quirks.keyHeader ? { "api-key": key } : { authorization: key && `Bearer ${key}` });

  async function send(body: string, { signal, headers, context }: ModelRequest, secrets: string[]): Promise<Response> {
    if (isString(client?.apiKey) && client.apiKey) secrets.push(client.apiKey);
    const all = { ...(await resolveOption(options.headers, context)), ...headers };
    try {
      // The run does the retrying.
      return await (client as OpenAIClient)
        .post(path, { body: JSON.parse(body), signal, headers: all, maxRetries: 0 } as never)
        .asResponse();
    } catch (thrown) {
      const failure = thrown as Response & { error?: unknown; message: string };
      throw failure.status
        ? providerError(failure.error ?? failure.message, failure)
        : toAgentError(thrown, "network", "The request");
    }
  }

  const endpoint = { baseURL, path, needsKey: hosted !== undefined, headers, send: client && send };
  return { options, quirks, endpoint, origin: originOf(path.slice(1), baseURL) };
}
