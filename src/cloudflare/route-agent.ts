import { aBoolean, anything, checkOptions } from "../core/util/check.ts";
import { checkCors } from "../server/cors.ts";
import { type GateOptions, gate, gateRules } from "../server/gate.ts";
import { checkNamespace, type Namespace, sendCommand } from "./link.ts";
import { socketProtocol } from "./sockets.ts";

/** The options of `routeAgent`. */
export interface RouteAgentOptions<Env = unknown, Caller = unknown> extends GateOptions<Env, Caller> {
  /** Passed to `authorize`. */
  readonly env?: Env;
  /** Lets an idle page wait on a WebSocket in place of polling, so that its object can sleep. */
  readonly socket?: boolean;
}

/**
 * Checks and authorizes a request in the Worker, and passes it to its conversation's object.
 *
 * @example
 * export default {
 *   fetch: (request: Request, env: Env) => routeAgent(request, env.CONVERSATION, { basePath: "/chat", authorize }),
 * };
 */
export async function routeAgent<Env = unknown, Caller = unknown>(
  request: Request,
  namespace: Namespace,
  options: RouteAgentOptions<Env, Caller>,
): Promise<Response> {
  checkNamespace(namespace, "The second argument of routeAgent()");
  checkOptions("the options of routeAgent()", options, { ...gateRules, env: anything, socket: aBoolean }, [
    "authorize",
  ]);
  if (options.cors !== undefined) checkCors(options.cors);
  const { socket, cors, protocols = [] } = options;
  const features = socket ? ["socket"] : [];
  const withSocket = socket ? { ...options, protocols: [...protocols, socketProtocol(namespace, cors)] } : options;
  return gate(withSocket, request, options.env as Env, (id, command) =>
    sendCommand(namespace, id, command.type === "messages" ? { ...command, features } : command),
  );
}
