import { aSchema } from "../core/tools/schema.ts";
import type { Schema } from "../core/types/tools.ts";
import {
  aFunction,
  aList,
  anAmount,
  anObject,
  checkOptions,
  isFunction,
  isString,
  type Rule,
} from "../core/util/check.ts";
import { isObject } from "../core/util/json.ts";
import type { Workflow, WorkflowOptions } from "./types.ts";

type ParsedBy<S> = S extends Schema<infer Parsed> ? Parsed : never;
/** What a schema accepts, where it says so. That differs from what it gives if it has defaults or transforms. */
type AcceptedBy<S> = S extends {
  readonly "~standard": { readonly types?: { readonly input: infer Given } | undefined };
}
  ? unknown extends Given
    ? ParsedBy<S>
    : Given
  : ParsedBy<S>;

export const aName: Rule = ["a string that is not empty", (value) => isString(value) && value !== ""];
export const aWorkflow: Rule = [
  "a workflow, made by workflow()",
  (value) => isObject(value) && isFunction(value.run) && !("stream" in value),
];
const aVersion: Rule = ["a string or a number", (value) => isString(value) || Number.isFinite(value)];

/**
 * Defines an async function whose named steps are stored, so that a job of it survives a crash, a deploy or a long wait.
 *
 * @example
 * const publish = workflow({
 *   input: z.object({ url: z.string() }),
 *   async run({ url }, flow) {
 *     const text = await flow.step("load", () => load(url), { idempotent: true });
 *     if (await flow.wait("sign-off", { schema: z.boolean() })) await flow.step("post", () => post(text));
 *   },
 * });
 */
export function workflow<S extends Schema, Output, App = unknown>(
  options: WorkflowOptions<ParsedBy<S>, Output, App> & { readonly input: S },
): Workflow<AcceptedBy<S>, Output, App>;
export function workflow<Given = unknown, Output = unknown, App = unknown>(
  options: WorkflowOptions<Given, Output, App>,
): Workflow<Given, Output, App>;
export function workflow(options: WorkflowOptions): Workflow {
  const rules = { name: aName, version: aVersion, input: aSchema, budget: anObject, middleware: aList, run: aFunction };
  checkOptions("the options of workflow()", options, rules, ["run"]);
  checkBudget(options.budget);
  return Object.freeze({ ...options });
}

export function checkBudget(budget: unknown): void {
  if (budget !== undefined) checkOptions("a job's budget", budget, { tokens: anAmount, cost: anAmount });
}
