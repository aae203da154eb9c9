import { stringFields } from "../../core/tools/string-fields.ts";
import { tool } from "../../core/tools/tool.ts";
import type { ToolContext } from "../../core/types/context.ts";
import type { Schema, Tool } from "../../core/types/tools.ts";
import { anything, assertValid, checkOptions } from "../../core/util/check.ts";
import type { AnyWorkflow } from "../config.ts";
import type { Workflow } from "../types.ts";
import { aWorkflow } from "../workflow.ts";
import { runInCall } from "./call.ts";

/** A tool's options. Their functions get the input as the model wrote it, before the schema's defaults. */
export type WorkflowToolOptions<Given = unknown, App = unknown> = Omit<
  Tool<Given, App>,
  "input" | "execute" | "idempotent" | "resumable" | "selectAgent"
>;

/** `tool()` checks their values. */
const OPTIONS = "description needsApproval approvalTimeoutMs timeoutMs background exclusive endsRun";

/**
 * A tool that runs a job of the workflow for each call, inside the conversation's own log, and returns its output.
 * The job's waits and its agents' approvals are among the conversation's `pending`.
 *
 * @example
 * agent({ model, tools: { review: workflowTool(review, { description: "Reviews a page", background: true }) } });
 */
export function workflowTool<Given, App = unknown>(
  workflow: Workflow<Given, unknown, App>,
  options: WorkflowToolOptions<NoInfer<Given>, NoInfer<App>>,
): Tool<Given, App> {
  assertValid("The first argument of workflowTool()", workflow, aWorkflow);
  const rules = Object.fromEntries(OPTIONS.split(" ").map((name) => [name, anything]));
  checkOptions("the options of workflowTool()", options, rules);
  return tool({
    ...options,
    input: (workflow.input ? checkOnly(workflow.input) : stringFields({})) as Schema<Given>,
    execute: (input, ctx) => runInCall(workflow as AnyWorkflow, input, ctx as ToolContext),
    // Calling it again repeats nothing, since the job goes on from where it had got to.
    resumable: true,
    idempotent: true,
  });
}

/** Refuses what the schema refuses, and changes nothing. The job parses its input, and must not parse it twice. */
function checkOnly({ "~standard": standard }: Schema): Schema {
  async function validate(value: unknown) {
    const result = await standard.validate(value);
    return result.issues ? result : { value };
  }
  return { "~standard": { vendor: standard.vendor, jsonSchema: standard.jsonSchema, validate } };
}
