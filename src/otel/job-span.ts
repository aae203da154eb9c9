import { type Context as SpanContext, type Tracer, trace } from "@opentelemetry/api";
import type { ToolContext } from "../core/index.ts";
import { scopeOf } from "../extension/index.ts";

/** The context that an agent sees as its parent's when it is a step of a workflow. */
type StepContext = ToolContext & { readonly job?: { readonly id: string; readonly workflow?: string } };

/**
 * If `caller` is a workflow's step: its name, and the context of the span that the agents of one run of that job share.
 * The first of them opens the span, and it ends with the job's run.
 */
export function jobStepOf(
  caller: StepContext,
  tracer: Tracer,
  parentOfJob: () => SpanContext,
): { readonly name: string; readonly context: SpanContext } | undefined {
  const { job, callId: name } = caller;
  if (!job) return undefined;
  const scope = scopeOf(caller);
  const context = scope.state(jobStepOf, () => {
    const parent = parentOfJob();
    const attributes = {
      "gen_ai.operation.name": "invoke_workflow",
      "gen_ai.agent.name": job.workflow,
      "isolane.job.id": job.id,
    };
    const span = tracer.startSpan(`invoke_workflow ${job.workflow ?? ""}`.trim(), { attributes }, parent);
    scope.defer(() => span.end());
    return trace.setSpan(parent, span);
  });
  return { name, context };
}
