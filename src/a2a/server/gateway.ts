import { parseSseStream } from "@a2a-js/sdk";
import { RequestMalformedError, UnsupportedOperationError } from "@a2a-js/sdk/errors";
import type { Agent, Event, Store } from "../../core/index.ts";
import type { Awaitable } from "../../extension/index.ts";
import type { Action, Authorize, Handler } from "../../server/index.ts";
import { type StoredSession, session } from "../../session/index.ts";

type Verdict = ReturnType<Authorize>;

/** For each request that is made to the handler, the peer's own request and the function that authorizes it. */
export type InnerRequests = WeakMap<
  Request,
  { readonly peer: Request; readonly authorize: (context: Parameters<Authorize>[1]) => Verdict }
>;

/** What all requests to one A2A server share. */
export interface Backend {
  readonly handle: Handler;
  readonly inner: InnerRequests;
  readonly authorize: Authorize;
  readonly storeOf: (env: unknown) => Store;
  readonly newContextId: (request: Request, context: { readonly env: unknown }) => Awaitable<string>;
  readonly report: (error: unknown, id: string | undefined) => void;
}

interface RouteOptions {
  /** Makes it a POST. */
  readonly body?: object;
  readonly headers?: Record<string, string>;
  /** What `authorize` is asked, in place of the route's own action. */
  readonly action?: Action;
}

/**
 * One A2A request's way to the conversations. It goes through `handler`'s routes, so that a peer is queued, recovered,
 * authorized and shown events exactly as a page is. `authorize` sees the peer's own request.
 */
export class Gateway {
  /** A refusal that belongs to HTTP and not to JSON-RPC, such as a 403. It is the answer to the request. */
  refusal: Response | undefined;
  readonly #backend: Backend;
  readonly #request: Request;
  readonly #env: unknown;
  readonly #ctx: Parameters<Handler>[2];
  readonly #verdicts = new Map<string, Verdict>();
  readonly #closed = new AbortController();

  constructor(backend: Backend, request: Request, env: unknown, ctx: Parameters<Handler>[2]) {
    this.#backend = backend;
    this.#request = request;
    this.#env = env;
    this.#ctx = ctx;
  }

  /** Lets go of the event streams. The runs go on. */
  close(): void {
    this.#closed.abort();
  }

  newContextId(): Promise<string> {
    return this.#hidingErrors(undefined, () => this.#backend.newContextId(this.#request, { env: this.#env }));
  }

  /** Calls a route of the conversation, and throws if it is refused. */
  async call(id: string, path: string, { body, headers, action }: RouteOptions = {}): Promise<Response> {
    // A URL would read these as steps in its path.
    if (id === "." || id === ".." || !id.isWellFormed()) throw new RequestMalformedError("This is no valid contextId.");
    const request = new Request(`https://a2a.invalid/${encodeURIComponent(id)}${path}`, {
      method: body ? "POST" : "GET",
      headers: { ...headers, "content-type": "application/json" },
      body: body && JSON.stringify(body),
    });
    this.#backend.inner.set(request, {
      peer: this.#request,
      authorize: (context) => this.#authorize({ ...context, action: action ?? context.action }),
    });
    const response = await this.#backend.handle(request, this.#env, this.#ctx);
    if (response.ok) return response;

    const refusal = { 400: RequestMalformedError, 409: UnsupportedOperationError }[response.status];
    const said =
      refusal &&
      ((await response
        .clone()
        .json()
        .catch(() => {})) as { error?: Error } | undefined);
    if (refusal && said?.error?.message) throw new refusal(said.error.message);
    this.refusal = response;
    throw new Error(`The request was refused with the status ${response.status}.`);
  }

  /** Throws unless `authorize` allows the action. */
  async allow(id: string, action: Action): Promise<void> {
    await (await this.call(id, "/messages?limit=1", { action })).body?.cancel();
  }

  async events(id: string, path: string, options?: RouteOptions): Promise<AsyncGenerator<Event, void>> {
    const { body } = await this.call(id, path, options);
    const closable = body?.pipeThrough(new TransformStream(), { signal: this.#closed.signal });
    return eventsIn(new Response(closable));
  }

  /** Works on the stored conversation, for what the routes do not tell. The caller has had that authorized. */
  inSession<T>(id: string, agent: Agent, work: (chat: StoredSession) => Promise<T>): Promise<T> {
    return this.#hidingErrors(id, () => work(session(agent, { store: this.#backend.storeOf(this.#env), id })));
  }

  #authorize(context: Parameters<Authorize>[1]): Verdict {
    const key = `${context.action} ${context.id}`;
    if (!this.#verdicts.has(key)) this.#verdicts.set(key, this.#backend.authorize(this.#request, context));
    return this.#verdicts.get(key);
  }

  /** The SDK sends an error's words to the peer. */
  async #hidingErrors<T>(id: string | undefined, work: () => Awaitable<T>): Promise<T> {
    try {
      return await work();
    } catch (error) {
      this.#backend.report(error, id);
      throw new Error("Something went wrong on the server.");
    }
  }
}

async function* eventsIn(response: Response): AsyncGenerator<Event, void> {
  for await (const { data } of parseSseStream(response, Infinity)) yield JSON.parse(data);
}
