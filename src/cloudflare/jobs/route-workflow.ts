import { anything, checkOptions } from "../../core/util/check.ts";
import { checkCors } from "../../server/cors.ts";
import { type JobGateOptions, jobGate, jobGateRules } from "../../server/jobs/gate.ts";
import { checkNamespace, type Namespace } from "../link.ts";
import { sendToJob } from "./link.ts";

/** The options of `routeWorkflow`. */
export interface RouteWorkflowOptions<Env = unknown, Caller = unknown> extends JobGateOptions<Env, Caller> {
  /** Passed to `authorize`. */
  readonly env?: Env;
}

/**
 * Checks and authorizes a request in the Worker, and passes it to its job's object.
 *
 * @example
 * return routeWorkflow(request, env.REVIEW, { basePath: "/reviews", authorize: (request) => isStaff(request) });
 */
export async function routeWorkflow<Env = unknown, Caller = unknown>(
  request: Request,
  namespace: Namespace,
  options: RouteWorkflowOptions<Env, Caller>,
): Promise<Response> {
  checkNamespace(namespace, "The second argument of routeWorkflow()");
  checkOptions("the options of routeWorkflow()", options, { ...jobGateRules(), env: anything }, ["authorize"]);
  if (options.cors !== undefined) checkCors(options.cors);
  return jobGate(options, request, options.env as Env, (id, command) => sendToJob(namespace, { id, command }));
}
