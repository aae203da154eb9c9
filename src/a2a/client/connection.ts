import { AGENT_CARD_PATH } from "@a2a-js/sdk";
import {
  type Client,
  ClientFactory,
  DefaultAgentCardResolver,
  JsonRpcTransportFactory,
  RestTransportFactory,
} from "@a2a-js/sdk/client";
import { AgentError, type Context } from "../../core/index.ts";
import { assertValid, type Dynamic, type Rule, type Rules, rules } from "../../extension/index.ts";
import { secretsOf } from "./secrets.ts";

/** How to reach an agent that is served over A2A. */
export interface RemoteOptions<App = unknown> {
  /** Sent with every request. A function can give each user's own token. */
  readonly headers?: Dynamic<Readonly<Record<string, string>>, App>;
  /** Other origins at which the agent's card may place it. They get the headers too. */
  readonly origins?: readonly string[];
  readonly fetch?: (url: string, init: RequestInit) => Promise<Response>;
  /** For each wait for the remote agent. Default: none. */
  readonly timeoutMs?: number;
}

export const remoteRules: Rules = {
  headers: rules.orFunction(rules.object),
  origins: rules.array,
  fetch: rules.function,
  timeoutMs: rules.positive,
};

const aWebUrl: Rule = [
  "an http: or https: URL with no user name or password",
  (value) => URL.canParse(value as string) && /^https?:\/\/[^@/]+\//.test(new URL(value as string).href),
];

/** Where a remote agent is, and how to reach it. */
export interface Remote<App = unknown> extends RemoteOptions<App> {
  readonly cardUrl: URL;
}

export function remoteAt<App>(url: string | URL, options: RemoteOptions<App>): Remote<App> {
  assertValid("The URL of a remote agent", url, aWebUrl);
  const cardUrl = new URL(url);
  if (!cardUrl.pathname.endsWith(".json")) cardUrl.pathname = cardUrl.pathname.replace(/\/?$/, `/${AGENT_CARD_PATH}`);
  return { ...options, cardUrl };
}

export interface Peer {
  readonly client: Client;
  readonly streams: boolean;
}

/** The requests of one tool call. */
export class Connection {
  readonly secrets: readonly string[];
  /** What is known of the message. It is `unknown` from the moment at which it may have left. */
  delivery: "unsent" | "unknown" | "refused" = "unsent";
  readonly #remote: Remote<never>;
  readonly #headers: Headers;

  private constructor(remote: Remote<never>, headers: Headers) {
    this.#remote = remote;
    this.#headers = headers;
    this.secrets = secretsOf(remote.cardUrl, headers);
  }

  static async open<App>(remote: Remote<App>, ctx: Context<App>): Promise<Connection> {
    const given = typeof remote.headers === "function" ? await remote.headers(ctx) : remote.headers;
    try {
      return new Connection(remote, new Headers(given));
    } catch {
      // The platform's error quotes the value.
      throw new AgentError("config", '"headers" of the remote agent holds a name or value that HTTP does not allow.');
    }
  }

  /** Reads the card, and gives a client for the first of its transports that the SDK has. */
  async discover(signal: AbortSignal): Promise<Peer> {
    const fetchImpl: typeof fetch = (url, init) => this.#fetch(new URL(String(url)), { signal, ...init });
    const shared = { fetchImpl, legacyCompat: { enabled: true } };
    const transports = [new JsonRpcTransportFactory(shared), new RestTransportFactory(shared)];
    const { href } = this.#remote.cardUrl;
    const cardResolver = new DefaultAgentCardResolver(shared);
    const card = await cardResolver.resolve(href, href);
    const client = await new ClientFactory({ transports, cardResolver }).createFromAgentCard(card);
    return { client, streams: Boolean(card.capabilities?.streaming) };
  }

  async #fetch(url: URL, init: RequestInit): Promise<Response> {
    const { cardUrl, origins = [], fetch: send = fetch } = this.#remote;
    if (url.origin !== cardUrl.origin && !origins.includes(url.origin)) {
      throw new Error(`its card places it at ${url.origin}. If that is right, list it in the option "origins"`);
    }
    const headers = new Headers(init.headers);
    for (const [name, value] of this.#headers) headers.set(name, value);
    const isMessage = init.method === "POST" && this.delivery === "unsent";
    if (isMessage) this.delivery = "unknown";
    // Following a redirect would send the message again, and the headers to wherever it points.
    let response: Response;
    try {
      response = await send(url.href, { ...init, headers, redirect: "manual" });
    } catch (error) {
      throw init.signal?.aborted ? error : networkFailure(url, error);
    }
    if (response.ok) return response;

    const { status } = response;
    if (isMessage && status >= 400 && status < 500 && status !== 408) this.delivery = "refused";
    // The SDK reads the protocol's own errors out of these. Any other body may be a proxy's page that quotes the request.
    if ([400, 404, 409].includes(status) && response.headers.get("content-type")?.includes("json")) return response;
    await response.body?.cancel();
    const answer = status < 400 ? "a redirect, which is not followed" : `the status ${status}`;
    throw new Error(`${url.origin}${url.pathname} answered with ${answer}`);
  }
}

/** Node says only "fetch failed", and keeps its name for the failure, such as ECONNREFUSED, in the cause. */
function networkFailure({ origin }: URL, error: unknown): Error {
  const { message = "an unknown error", cause = error } = Object(error);
  const { code } = Object(cause);
  return new Error(`no answer from ${origin}: ${message}${typeof code === "string" ? ` (${code})` : ""}`);
}
