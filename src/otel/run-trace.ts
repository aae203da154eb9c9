import { type Attributes, context, type Span, type Context as SpanContext, trace } from "@opentelemetry/api";
import type { Context, Middleware } from "../core/index.ts";
import { scopeOf } from "../extension/index.ts";
import { jobStepOf } from "./job-span.ts";
import type { Provider, TelemetryOptions } from "./options.ts";
import type { RetryListener } from "./retries.ts";
import { openRunSpans, type RunSpans } from "./run-spans.ts";

/** One `telemetry()`: its options, and the middleware that was made of them. */
export interface Instance extends TelemetryOptions {
  readonly middleware: Middleware;
}

/** A model step or a tool call that has a span. */
export interface Operation {
  /** Which `telemetry()` opened the span. Any other only adds its agent's name. */
  readonly owner: Instance;
  readonly span: Span;
  provider: Provider;
  /** An agent that took over in a handoff has put its name on the span. */
  labelled?: boolean;
}

/** The tracing of one run, which may meet several `telemetry()`, after a handoff say. The first one owns it. */
export interface RunTrace {
  readonly owner: Instance;
  readonly spans: RunSpans;
  readonly provider: Provider;
  step?: Operation & { readonly onRetry: RetryListener };
  /** By call id. Sub-agents hang under them. */
  readonly calls: Map<string, Operation & { readonly name: string; readonly context: SpanContext }>;
}

function stateOf(ctx: Context): { trace?: RunTrace } {
  return scopeOf(ctx).state(stateOf, () => ({}));
}

export function findTrace(ctx: Context): RunTrace | undefined {
  return stateOf(ctx).trace;
}

/** The run's trace, which is begun if it has none. */
export function traceFor(instance: Instance, ctx: Context): RunTrace {
  const state = stateOf(ctx);
  state.trace ??= beginTrace(instance, ctx);
  return state.trace;
}

function beginTrace(instance: Instance, ctx: Context): RunTrace {
  const { parent: caller, runOptions } = scopeOf(ctx);
  const call = caller && findTrace(caller)?.calls.get(caller.callId);
  const { tracer = trace.getTracer("isolane"), recordContent = false } = instance;
  const outside = (): SpanContext => instance.parent?.(ctx) ?? context.active();
  const step = caller && jobStepOf(caller, tracer, outside);
  const isInherited = caller && scopeOf(caller).runOptions.middleware.includes(instance.middleware);
  const agentName = (isInherited ? undefined : instance.name) ?? call?.name ?? step?.name;
  // The caller may be an agent that took over, with a provider of its own.
  const provider = (isInherited ? call?.provider : undefined) ?? instance.provider ?? "unknown";
  const modelId = typeof runOptions.model === "function" ? undefined : runOptions.model?.id;
  const attributes = {
    ...operationAttributes("invoke_agent", ctx, provider, modelId),
    "gen_ai.agent.name": agentName,
    "gen_ai.request.model": modelId,
    "isolane.run.id": ctx.runId,
    "isolane.job.step": step?.name,
  };
  const parent = call?.context ?? step?.context ?? outside();
  const name = agentName ? `invoke_agent ${agentName}` : "invoke_agent";
  const spans = openRunSpans(ctx, tracer, parent, name, attributes, recordContent);
  return { owner: instance, spans, provider, calls: new Map() };
}

export function operationAttributes(operation: string, ctx: Context, provider: Provider, modelId?: string): Attributes {
  return {
    "gen_ai.operation.name": operation,
    "gen_ai.conversation.id": ctx.session?.id,
    "gen_ai.provider.name": typeof provider === "string" ? provider : modelId && provider(modelId),
  };
}

/**
 * Gives an operation the name and provider of an agent that took over in a handoff, and says whether it did. Such an
 * agent's `telemetry()` is known by its absence from the run's own options.
 */
export function labelAfterHandoff(instance: Instance, operation: Operation, ctx: Context): boolean {
  if (operation.labelled || scopeOf(ctx).runOptions.middleware.includes(instance.middleware)) return false;
  operation.labelled = true;
  operation.provider = instance.provider ?? operation.provider;
  if (operation.span.isRecording()) operation.span.setAttributes({ "gen_ai.agent.name": instance.name });
  return true;
}
