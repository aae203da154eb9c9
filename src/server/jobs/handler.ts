import { checkOptions } from "../../core/util/check.ts";
import type { AnyWorkflow } from "../../workflow/config.ts";
import { hostNameOf } from "../../workflow/job.ts";
import type { Workflow } from "../../workflow/types.ts";
import { wakeJob } from "../../workflow/wake.ts";
import { checkBudget } from "../../workflow/workflow.ts";
import { checkCors } from "../cors.ts";
import type { Handler, HandlerOptions } from "../handler.ts";
import { type RequestContext, resourceRules, serve } from "../served-store.ts";
import { jobTopic } from "./changes.ts";
import { type ServerJob, serverJob } from "./direct.ts";
import { type JobGateOptions, jobGate, jobGateRules } from "./gate.ts";
import { type JobRunner, type JobRunnerOptions, jobRunnerRules, openJob } from "./host.ts";
import { performJobCall, performJobCommand } from "./perform.ts";

/** The options of `workflowHandler`. */
export type WorkflowHandlerOptions<App = unknown, Env = unknown, Caller = unknown> = JobGateOptions<Env, Caller> &
  JobRunnerOptions<App, Env, Caller> &
  Pick<HandlerOptions<unknown, Env>, "store" | "scheduler" | "pollMs">;

/** What `workflowHandler()` gives. */
export type WorkflowHandler<Given = unknown, Output = unknown, Env = unknown> = Handler<Env> & {
  /**
   * A job, for a webhook, a cron job or a staff tool.
   *
   * @example
   * await handle.job(`order-${payment.orderId}`).send("paid", payment);
   */
  readonly job: (id: string, env?: Env, ctx?: RequestContext) => ServerJob<Given, Output>;
};

/**
 * Serves a workflow's jobs over HTTP. With a `scheduler`, sleeps, deadlines and the jobs of a server that died go on with
 * no request.
 *
 * @example
 * const handle = workflowHandler({ workflow: review, store, scheduler, authorize: (request) => isStaff(request) });
 * Deno.serve((request) => handle(request));
 */
export function workflowHandler<Given, Output, App, Env = unknown, Caller = unknown>(
  given: WorkflowHandlerOptions<App, Env, Caller> & { readonly workflow: Workflow<Given, Output, App> },
): WorkflowHandler<Given, Output, Env> {
  const rules = { ...jobGateRules(), ...jobRunnerRules, ...resourceRules() };
  checkOptions("the options of workflowHandler()", given, rules, ["workflow", "store", "authorize"]);
  const options = { ...given };
  const runner = options as unknown as JobRunner;
  checkBudget(options.budget);
  if (options.cors !== undefined) checkCors(options.cors);

  const open = serve(
    {
      name: options.scheduler ? hostNameOf(runner.workflow as AnyWorkflow) : "",
      topic: jobTopic(runner.workflow),
      onChange: runner.onChange,
      onError: runner.onError,
      open: (platform, id) => openJob(runner, platform, id),
      onWakeUp: (job) => wakeJob(job),
    },
    options,
  );
  const handle: Handler<Env> = (request, env, ctx) =>
    jobGate(options, request, env as Env, (id, command) => performJobCommand(open(id, env as Env, ctx), command));
  const job: WorkflowHandler<Given, Output, Env>["job"] = (id, env, ctx) =>
    serverJob(id, (call) => performJobCall(open(id, env as Env, ctx), call));
  return Object.assign(handle, { job });
}
