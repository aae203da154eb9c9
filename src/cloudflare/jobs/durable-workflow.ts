import { checkOptions } from "../../core/util/check.ts";
import { type JobRunner, type JobRunnerOptions, jobRunnerRules } from "../../server/jobs/host.ts";
import { checkBudget } from "../../workflow/workflow.ts";
import type { DurableAgent } from "../durable-agent.ts";
import type { Storage } from "../storage.ts";
import { JobObject } from "./job-object.ts";

/** The options of `durableWorkflow`. */
export type DurableWorkflowOptions<App = unknown, Env = unknown, Caller = unknown> = JobRunnerOptions<App, Env, Caller>;

/**
 * Makes the Durable Object class whose objects each keep one job, and run it. Sleeps, deadlines and a run that was cut
 * off go on by the object's alarm. Export it from the Worker, and list it under `new_sqlite_classes`.
 *
 * @example
 * export const Review = durableWorkflow({ workflow: review });
 */
export function durableWorkflow<App, Env = unknown, Caller = unknown>(
  options: DurableWorkflowOptions<App, Env, Caller>,
): DurableAgent<Env> {
  checkOptions("the options of durableWorkflow()", options, jobRunnerRules, ["workflow"]);
  checkBudget(options.budget);
  const runner = { ...options } as unknown as JobRunner;
  return class {
    readonly #object: JobObject;

    constructor({ storage }: { readonly storage: Storage }, env: Env) {
      this.#object = new JobObject(runner, storage, env);
    }

    fetch(request: Request): Promise<Response> {
      return this.#object.fetch(request);
    }

    alarm(): Promise<void> {
      return this.#object.alarm();
    }
  };
}
