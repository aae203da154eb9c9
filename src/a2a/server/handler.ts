import type { Store } from "../../core/index.ts";
import { type Awaitable, assertValid, memo, rules } from "../../extension/index.ts";
import { type Handler, type HandlerOptions, handler } from "../../server/index.ts";
import { type A2aCard, CARD_PATH, cardFor, checkCard } from "./card.ts";
import { type Backend, Gateway, type InnerRequests } from "./gateway.ts";
import { serveRpc } from "./rpc.ts";

/** The options of `handler`, less its routing, and the agent's card. */
export type A2aHandlerOptions<App = unknown, Env = unknown, Caller = unknown, Output = unknown> = HandlerOptions<
  App,
  Env,
  Caller,
  Output
> & {
  readonly card: A2aCard;
  /** The id of a conversation that a message with no `contextId` begins. Default: a random UUID. */
  readonly newContextId?: (request: Request, context: { readonly env: NoInfer<Env> }) => Awaitable<string>;
  readonly basePath?: never;
  readonly protocols?: never;
};

/**
 * Serves an agent over A2A: its card at any path that ends in `/.well-known/agent-card.json`, and JSON-RPC to a POST.
 * A context is a conversation in `store`, and `authorize` is asked as it is for a page.
 *
 * @example
 * export default { fetch: a2aHandler({ agent, store, authorize, card: { name: "Billing", description: "Refunds." } }) };
 */
export function a2aHandler<App, Output, Env = unknown, Caller = unknown>(
  given: A2aHandlerOptions<App, Env, Caller, Output>,
): Handler<Env> {
  assertValid("The options of a2aHandler()", given, rules.object);
  const { card, newContextId = () => crypto.randomUUID(), ...options } = given as A2aHandlerOptions;
  checkCard(card);
  assertValid('"newContextId" in the options of a2aHandler()', newContextId, rules.function);
  const backend = backendFor(options, newContextId);

  async function route(request: Request, gateway: Gateway): Promise<Response> {
    if (request.method === "POST") return serveRpc(request, gateway, options);
    if (request.method === "OPTIONS" && options.cors) return new Response(null, { status: 204 });
    if (request.method === "GET" && new URL(request.url).pathname.endsWith(CARD_PATH)) {
      return Response.json(cardFor(card, request));
    }
    const message = `This is an A2A agent. GET its card at ${CARD_PATH}, or POST a JSON-RPC request.`;
    return Response.json({ error: { code: "not-found", message } }, { status: 404 });
  }

  return async (request, env, ctx) => {
    const served = await route(request, new Gateway(backend, request, env, ctx));
    const response = new Response(served.body, served);
    if (!options.cors) return response;
    // The handler's answer to a preflight has the headers that this origin may be given.
    const preflight = await backend.handle(new Request(request.url, { method: "OPTIONS", headers: request.headers }));
    for (const [name, value] of preflight.headers) response.headers.set(name, value);
    return response;
  };
}

function backendFor(options: HandlerOptions, newContextId: Backend["newContextId"]): Backend {
  const { store, authorize, authorizeAnswers, onError } = options;
  assertValid('"authorize" in the options of a2aHandler()', authorize, rules.function);
  // The handler and the reads beside it must have the same store, and so call a function only once for each `env`.
  const noEnv = {};
  const storeFor = memo((env) => (typeof store === "function" ? store(env === noEnv ? undefined : env) : store));
  const storeOf = (env: unknown): Store => storeFor(Object(env) === env ? (env as object) : noEnv);
  const inner: InnerRequests = new WeakMap();
  const handle = handler({
    ...options,
    store: typeof store === "function" ? storeOf : store,
    basePath: undefined,
    authorize: (request, context) => inner.get(request)?.authorize(context),
    authorizeAnswers:
      authorizeAnswers && ((request, context) => authorizeAnswers(inner.get(request)?.peer as Request, context)),
  });
  const report: Backend["report"] = (error, id) => {
    const tell = async () => (onError ? onError(error, { id }) : console.error(error));
    tell().catch(() => {});
  };
  return { handle, inner, authorize, storeOf, newContextId, report };
}
