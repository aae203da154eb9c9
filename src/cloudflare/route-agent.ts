import { anything, checkOptions } from "../core/util/check.ts";
import { checkCors } from "../server/cors.ts";
import { type GateOptions, gate, gateRules } from "../server/gate.ts";
import { checkNamespace, type Namespace, sendCommand } from "./link.ts";

export interface RouteAgentOptions<Env = unknown, Caller = unknown> extends GateOptions<Env, Caller> {
  /** Passed to `authorize`. */
  readonly env?: Env;
}

/** Checks and authorizes a request in the Worker, and passes it to its conversation's object. */
export async function routeAgent<Env = unknown, Caller = unknown>(
  request: Request,
  namespace: Namespace,
  options: RouteAgentOptions<Env, Caller>,
): Promise<Response> {
  checkNamespace(namespace, "The second argument of routeAgent()");
  checkOptions("the options of routeAgent()", options, { ...gateRules, env: anything }, ["authorize"]);
  if (options.cors !== undefined) checkCors(options.cors);
  return gate(options, request, options.env as Env, (id, command) => sendCommand(namespace, id, command));
}
