import type { Json } from "../core/types/messages.ts";
import { aBoolean, aFunction, anything, aPositive, aString, type Rules } from "../core/util/check.ts";
import { isList, isObject } from "../core/util/json.ts";
import { type Action, type Authorize, type AuthorizeAnswers, actionsOf, callerIn } from "./authorize.ts";
import { readBody } from "./body.ts";
import type { Backend, Command } from "./command.ts";
import { type CorsOptions, corsHeaders } from "./cors.ts";
import { fingerprintOf } from "./input.ts";
import { notFound, type Path, readPath } from "./path.ts";
import type { Exchange, Protocol } from "./protocol.ts";
import { errorReply, type OnError, Refusal, reporter } from "./replies.ts";
import { routes } from "./routes.ts";

/** The half of a server that faces the page. */
export interface GateOptions<Env, Caller> {
  readonly authorize: Authorize<Env, Caller>;
  /** Asked after `authorize` has allowed `answer`, so that each call can have its own rule. */
  readonly authorizeAnswers?: AuthorizeAnswers<Env>;
  /** What comes before `/:id` in the path. */
  readonly basePath?: string;
  /** Without it, pages on other origins cannot call the routes. */
  readonly cors?: CorsOptions;
  /** Default 8 MiB. */
  readonly maxBodyBytes?: number;
  /** Lets an approval change its call's input. */
  readonly editInputs?: boolean;
  /** More routes on the same conversations, such as `aiSdk()` and `agUi()`. */
  readonly protocols?: readonly Protocol[];
  /** Gets the real errors, which a page never sees. Default `console.error`. */
  readonly onError?: OnError;
}

export const gateRules: Rules = {
  authorize: ["a function that returns { caller } to allow a request, or false", aFunction[1]],
  authorizeAnswers: aFunction,
  basePath: aString,
  cors: anything,
  maxBodyBytes: aPositive,
  editInputs: aBoolean,
  protocols: [
    "an array such as [aiSdk(), agUi()]",
    (value) => isList(value) && value.every((each) => isObject((each as Protocol | undefined)?.routes)),
  ],
  onError: aFunction,
};

export const MAX_BODY_BYTES = 8 * 1024 * 1024;

function routeFor(protocols: readonly Protocol[], rest: string, method: string): Protocol["routes"][string][string] {
  const path = rest.replace(/^(\/[^/]+)\/[^/]+/, "$1/*");
  return byMethod(routes[path] ?? protocols.find((protocol) => protocol.routes[path])?.routes[path], method);
}

/** Picks a path's route, or refuses the request. */
export function byMethod<Route>(methods: Readonly<Record<string, Route>> | undefined, method: string): Route {
  if (!methods) throw notFound();
  const route = Object.hasOwn(methods, method) ? methods[method] : undefined;
  if (route) return route;
  const allow = Object.keys(methods).join(", ");
  throw new Refusal(405, "method-not-allowed", `This route takes ${allow}.`, { allow });
}

function openExchange<Env>(
  options: GateOptions<Env, unknown>,
  request: Request,
  env: Env,
  { id, rest }: Path,
  backend: Backend,
): Exchange {
  const callers = new Map<Action, Json | undefined>();

  async function allow(action: Action): Promise<void> {
    if (!callers.has(action))
      callers.set(action, callerIn(await options.authorize(request, { id, action, env }), action));
  }

  async function perform(command: Command): Promise<Response> {
    const actions = actionsOf(command);
    for (const action of actions) await allow(action);
    const caller = callers.get(actions[0]);
    if (command.type === "send" && command.answers && options.authorizeAnswers) {
      callerIn(await options.authorizeAnswers(request, { id, answers: command.answers, env }), "answer");
    }
    if (command.type !== "send") return backend(id, command.type === "steer" ? { ...command, caller } : command);
    const fingerprint = command.key === undefined ? undefined : await fingerprintOf(command);
    return backend(id, { ...command, caller, fingerprint });
  }

  const body = () => readBody(request, options.maxBodyBytes ?? MAX_BODY_BYTES);
  return { request, id, route: rest, editInputs: options.editInputs ?? false, body, allow, perform };
}

/** Routes, checks and authorizes a request, and hands it to `backend`. It never rejects. */
export function gate<Env>(
  options: GateOptions<Env, unknown>,
  request: Request,
  env: Env,
  backend: Backend,
): Promise<Response> {
  return respond(options, request, (path) => {
    const route = routeFor(options.protocols ?? [], path.rest, request.method);
    return route(openExchange(options, request, env, path, backend));
  });
}

/** What all routes share: CORS, the id in the path, and the reply to an error. It never rejects. */
export async function respond(
  options: Pick<GateOptions<never, unknown>, "basePath" | "cors" | "onError">,
  request: Request,
  route: (path: Path) => Promise<Response>,
): Promise<Response> {
  let id: string | undefined;
  let cors: Record<string, string> | undefined;
  let response: Response;
  try {
    cors = options.cors && corsHeaders(options.cors, request);
    if (cors && request.method === "OPTIONS") return new Response(null, { status: 204, headers: cors });
    const path = readPath(request.url, options.basePath ?? "");
    id = path.id;
    response = await route(path);
  } catch (error) {
    response = errorReply(error, reporter(options.onError, id));
  }
  if (response.status === 101) return response;
  // A copy, since the headers of a Durable Object's reply are immutable, and a framework may want to add its own.
  const reply = new Response(response.body, response);
  for (const [name, value] of Object.entries(cors ?? {}))
    reply.headers[name === "vary" ? "append" : "set"](name, value);
  return reply;
}
