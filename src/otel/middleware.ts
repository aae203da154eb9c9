import { context, SpanKind } from "@opentelemetry/api";
import {
  type AssistantMessage,
  type Context,
  type Event,
  type Message,
  type Middleware,
  type ModelRequest,
  type RunResult,
  type ToolCall,
  type ToolMessage,
  textOf,
} from "../core/index.ts";
import { checkOptions } from "../extension/index.ts";
import { finishReason, inputContent, outputContent, requestAttributes, usageAttributes } from "./attributes.ts";
import { optionRules, type TelemetryOptions } from "./options.ts";
import { retryRecorder } from "./retries.ts";
import { markFailed } from "./run-spans.ts";
import {
  findTrace,
  type Instance,
  labelAfterHandoff,
  type Operation,
  operationAttributes,
  traceFor,
} from "./run-trace.ts";

/**
 * A middleware that traces runs, and their sub-agents, by OpenTelemetry's conventions for generative AI.
 *
 * @example
 * agent({ model, middleware: [telemetry({ name: "support", provider: "openai" })] });
 */
export function telemetry<App = unknown>(options: TelemetryOptions<App> = {}): Middleware<App> {
  checkOptions("the options of telemetry()", options, optionRules);
  const middleware: Middleware = Object.freeze<Middleware>({
    reach: "subagents",
    kind: "telemetry",
    keepsInput: true,
    onEvent: (event, ctx) => followRetries(instance, event, ctx),
    run: (messages, next, ctx) => traceRun(instance, messages, next, ctx),
    model: (request, next, ctx) => traceStep(instance, request, next, ctx),
    tool: (call, next, ctx) => traceCall(instance, call, next, ctx),
  });
  const instance: Instance = { ...(options as TelemetryOptions), middleware };
  return middleware;
}

function followRetries(instance: Instance, event: Event, ctx: Context): void {
  if (event.type !== "step" && event.type !== "retry") return;
  const trace = findTrace(ctx);
  if (trace && event.type === "step") trace.step = undefined;
  if (trace?.step?.owner === instance && event.type === "retry") trace.step.onRetry(event);
}

async function traceRun(
  instance: Instance,
  messages: readonly Message[],
  next: (messages: readonly Message[]) => Promise<RunResult>,
  ctx: Context,
): Promise<RunResult> {
  const { owner, spans } = traceFor(instance, ctx);
  if (owner !== instance) return next(messages);
  if (instance.recordContent) spans.root.setAttributes(inputContent({ messages }));
  const result = await context.with(spans.context, () => next(messages));
  const reply = instance.recordContent && result?.newMessages?.findLast((message) => message.role === "assistant");
  if (reply) spans.root.setAttributes(outputContent(reply));
  return result;
}

function traceStep(
  instance: Instance,
  request: ModelRequest,
  next: (request: ModelRequest) => Promise<AssistantMessage>,
  ctx: Context,
): Promise<AssistantMessage> {
  const trace = traceFor(instance, ctx);
  const { id } = request.model;
  const label = (step: Operation): void => {
    if (!labelAfterHandoff(instance, step, ctx) || !step.span.isRecording()) return;
    step.span.setAttributes(operationAttributes("chat", ctx, step.provider, id));
  };
  if (trace.step && trace.step.owner !== instance) {
    label(trace.step);
    return next(request);
  }
  const recordContent = Boolean(instance.recordContent && trace.owner.recordContent);
  const attributes = { ...operationAttributes("chat", ctx, trace.provider, id), ...requestAttributes(request) };
  return trace.spans.inSpan(`chat ${id}`, SpanKind.CLIENT, attributes, async (span) => {
    const step = { owner: instance, span, provider: trace.provider, onRetry: retryRecorder(span, id, recordContent) };
    trace.step = step;
    label(step);
    if (recordContent && span.isRecording()) span.setAttributes(inputContent(request));
    const reply = await next(request);
    if (!span.isRecording()) return reply;
    span.setAttributes({
      // Behind a fallback, the model that served may be another provider's.
      ...operationAttributes("chat", ctx, step.provider, reply.model ?? id),
      ...usageAttributes(reply.usage),
      ...(recordContent && outputContent(reply)),
      "gen_ai.response.model": reply.model,
      "gen_ai.response.finish_reasons": [finishReason(reply)],
    });
    if (reply.finish === "error") markFailed(span, "provider");
    return reply;
  });
}

function traceCall(
  instance: Instance,
  call: ToolCall,
  next: (call: ToolCall) => Promise<ToolMessage>,
  ctx: Context,
): Promise<ToolMessage> {
  const trace = traceFor(instance, ctx);
  const begun = trace.calls.get(call.id);
  if (begun && begun.owner !== instance) {
    labelAfterHandoff(instance, begun, ctx);
    return next(call);
  }
  const recordContent = instance.recordContent && trace.owner.recordContent;
  const attributes = {
    "gen_ai.operation.name": "execute_tool",
    "gen_ai.tool.name": call.name,
    "gen_ai.tool.type": "function",
    "gen_ai.tool.call.id": call.id,
    "gen_ai.tool.call.arguments": recordContent ? JSON.stringify(call.input) : undefined,
  };
  return trace.spans.inSpan(`execute_tool ${call.name}`, SpanKind.INTERNAL, attributes, async (span, context) => {
    const operation = { owner: instance, span, provider: trace.provider, name: call.name, context };
    trace.calls.set(call.id, operation);
    labelAfterHandoff(instance, operation, ctx);
    const result = await next(call);
    if (!span.isRecording()) return result;
    const { status = "ok" } = result;
    const text = recordContent ? textOf(result) : undefined;
    span.setAttribute("isolane.status", status);
    if (/^(error|timeout|abandoned)$/.test(status)) markFailed(span, status, text);
    else if (status === "ok" && text !== undefined) span.setAttribute("gen_ai.tool.call.result", text);
    return result;
  });
}
