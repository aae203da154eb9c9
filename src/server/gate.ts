import type { Awaitable } from "../core/types/context.ts";
import type { Json } from "../core/types/messages.ts";
import { aBoolean, aFunction, anything, aPositive, aString, type Rules } from "../core/util/check.ts";
import { isList, isObject, toJson } from "../core/util/json.ts";
import { readBody } from "./body.ts";
import type { Backend, Command } from "./command.ts";
import { type CorsOptions, corsHeaders } from "./cors.ts";
import type { Exchange, Protocol } from "./protocol.ts";
import { errorReply, type OnError, Refusal, reporter } from "./replies.ts";
import { notFound, readPath } from "./route.ts";
import { routes } from "./routes.ts";

export type Action = "read" | "send" | "answer" | "stop" | "steer" | "rewind" | "delete";

/** Only `{ caller }` or `true` lets the request through. `caller` is JSON, and is stored with a run. */
export type Authorize<Env = unknown, Caller = unknown> = (
  request: Request,
  context: { readonly id: string; readonly action: Action; readonly env: Env },
) => Awaitable<{ readonly caller?: Caller } | boolean | null | undefined>;

/** The half of a server that faces the page. */
export interface GateOptions<Env, Caller> {
  readonly authorize: Authorize<Env, Caller>;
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

const MAX_BODY_BYTES = 8 * 1024 * 1024;

function actionOf(command: Command): Action {
  if (command.type === "send") return command.answers ? "answer" : "send";
  return command.type === "messages" || command.type === "events" ? "read" : command.type;
}

function routeFor(protocols: readonly Protocol[], rest: string, method: string): Protocol["routes"][string][string] {
  const path = rest.replace(/^(\/[^/]+)\/[^/]+\//, "$1/*/");
  const methods = routes[path] ?? protocols.find((protocol) => protocol.routes[path])?.routes[path];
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
  id: string,
  backend: Backend,
): Exchange {
  const callers = new Map<Action, Json | undefined>();

  async function allow(action: Action): Promise<void> {
    if (callers.has(action)) return;
    const returned = await options.authorize(request, { id, action, env });
    const verdict = returned === true ? {} : returned;
    // Whoever returns a Response or an Error means to refuse, though both are objects.
    if (!isObject(verdict) || verdict instanceof Response || verdict instanceof Error) {
      throw new Refusal(403, "forbidden", `You may not do this (${action}) in this conversation.`);
    }
    callers.set(action, verdict.caller === undefined ? undefined : toJson(verdict.caller as Json));
  }

  return {
    request,
    id,
    allow,
    editInputs: options.editInputs ?? false,
    body: () => readBody(request, options.maxBodyBytes ?? MAX_BODY_BYTES),
    async perform(command) {
      const action = actionOf(command);
      await allow(action);
      const hasCaller = command.type === "send" || command.type === "steer";
      return backend(id, hasCaller ? { ...command, caller: callers.get(action) } : command);
    },
  };
}

/** Routes, checks and authorizes a request, and hands it to `backend`. It never rejects. */
export async function gate<Env>(
  options: GateOptions<Env, unknown>,
  request: Request,
  env: Env,
  backend: Backend,
): Promise<Response> {
  let id: string | undefined;
  let cors: Record<string, string> | undefined;
  let response: Response;
  try {
    cors = options.cors && corsHeaders(options.cors, request);
    if (cors && request.method === "OPTIONS") return new Response(null, { status: 204, headers: cors });
    const path = readPath(request.url, options.basePath ?? "");
    id = path.id;
    const route = routeFor(options.protocols ?? [], path.rest, request.method);
    response = await route(openExchange(options, request, env, id, backend));
  } catch (error) {
    response = errorReply(error, reporter(options.onError, id));
  }
  // A copy, since the headers of a Durable Object's reply are immutable, and a framework may want to add its own.
  const reply = new Response(response.body, response);
  for (const [name, value] of Object.entries(cors ?? {})) reply.headers.set(name, value);
  return reply;
}
