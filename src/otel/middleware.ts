import {
  type Attributes,
  context,
  type Span,
  type Context as SpanContext,
  SpanKind,
  type Tracer,
  trace,
} from "@opentelemetry/api";
import { type Inherited, inherited } from "../core/compose/inherit.ts";
import { textOf } from "../core/messages/read.ts";
import { linkOf, type Run } from "../core/run/run.ts";
import type { Middleware } from "../core/types/agent.ts";
import type { Context } from "../core/types/context.ts";
import type { Model } from "../core/types/model.ts";
import {
  aBoolean,
  aFunction,
  aString,
  checkOptions,
  isFunction,
  isString,
  orFunction,
  type Rules,
} from "../core/util/check.ts";
import { finishReason, inputContent, outputContent, requestAttributes, usageAttributes } from "./attributes.ts";
import { onRetry, type RetryListener, retryRecorder } from "./retries.ts";
import { markFailed, openTree, type Tree } from "./tree.ts";

export interface TelemetryOptions<App = unknown> {
  /** Default: the global provider's tracer "isolane". */
  readonly tracer?: Tracer;
  /** The agent's name. A sub-agent that has none goes by the name of its tool. */
  readonly name?: string;
  /** For `gen_ai.provider.name`, such as "openai", or a function of the model's id. Default "unknown". */
  readonly provider?: string | ((modelId: string) => string);
  /** What a top run's span hangs under. Default: the active context. */
  readonly parent?: (ctx: Context<App>) => SpanContext | undefined;
  /** Records instructions, messages, tools' inputs and results, and the words of errors. Default false. */
  readonly recordContent?: boolean;
}

const rules: Rules = {
  tracer: ["an OpenTelemetry tracer", (value) => isFunction((value as Tracer | null)?.startSpan)],
  name: aString,
  provider: orFunction(aString),
  parent: aFunction,
  recordContent: aBoolean,
};

type Provider = NonNullable<TelemetryOptions["provider"]>;

/** A step or a call that has a span. */
interface Work {
  readonly by: Middleware;
  readonly span: Span;
  provider: Provider;
  /** An agent that took over has put its name on it. */
  labelled?: boolean;
}

/** A run may meet several of these middlewares, after a handoff say. The first one opens its tree. */
interface Traced {
  readonly by: Middleware;
  readonly tree: Tree;
  readonly provider: Provider;
  readonly recordContent: boolean;
  step?: Work & { readonly number: number; readonly retried: RetryListener };
  /** By call id. Sub-agents hang under them. */
  readonly calls: Map<string, Work & { readonly name: string; readonly context: SpanContext }>;
}

const traced = /* @__PURE__ */ new WeakMap<Run, Traced>();

function common(operation: string, ctx: Context, provider: Provider, modelId?: string): Attributes {
  return {
    "gen_ai.operation.name": operation,
    "gen_ai.conversation.id": ctx.session?.id,
    "gen_ai.provider.name": isString(provider) ? provider : modelId && provider(modelId),
  };
}

/** A middleware that traces runs, and their sub-agents, by OpenTelemetry's conventions for generative AI. */
export function telemetry<App = unknown>(given: TelemetryOptions<App> = {}): Middleware<App> {
  checkOptions("the options of telemetry()", given, rules);
  const { tracer, name, provider, parent, recordContent = false } = given as TelemetryOptions;

  function open(run: Run): Traced {
    const caller = run.seams.parent;
    const call = caller && traced.get(caller.run)?.calls.get(caller.callId);
    const passedDown = caller?.run.options.middleware.includes(middleware);
    const agentName = (passedDown ? undefined : name) ?? call?.name;
    // The caller may be an agent that took over, with a provider of its own.
    const served = (passedDown ? call?.provider : undefined) ?? provider ?? "unknown";
    const modelId = isFunction(run.options.model) ? undefined : run.options.model?.id;
    const attributes = {
      ...common("invoke_agent", run.ctx, served, modelId),
      "gen_ai.agent.name": agentName,
      "gen_ai.request.model": modelId,
      "isolane.run.id": run.ctx.runId,
    };
    const under = call?.context ?? parent?.(run.ctx) ?? context.active();
    const spanName = agentName ? `invoke_agent ${agentName}` : "invoke_agent";
    const tree = openTree(run, tracer ?? trace.getTracer("isolane"), under, spanName, attributes, recordContent);
    const state: Traced = { by: middleware, tree, provider: served, recordContent, calls: new Map() };
    traced.set(run, state);
    onRetry(run, (retry) => state.step?.retried(retry));
    return state;
  }

  /** An agent that took over in a handoff has middleware that the run's own options lack. */
  function label(work: Work, run: Run): boolean {
    if (work.labelled || run.options.middleware.includes(middleware)) return false;
    work.labelled = true;
    work.provider = provider ?? work.provider;
    if (work.span.isRecording()) work.span.setAttributes({ "gen_ai.agent.name": name });
    return true;
  }

  const middleware: Inherited = {
    [inherited]: "telemetry",

    async run(messages, next, ctx) {
      const { run } = linkOf(ctx);
      const { by, tree } = traced.get(run) ?? open(run);
      if (by !== middleware) return next(messages);
      if (recordContent) tree.root.setAttributes(inputContent({ messages }));
      tree.result = await context.with(tree.context, () => next(messages));
      const reply = recordContent && tree.result?.newMessages?.findLast((message) => message.role === "assistant");
      if (reply) tree.root.setAttributes(outputContent(reply));
      return tree.result;
    },

    model(request, next, ctx) {
      const { run } = linkOf(ctx);
      const state = traced.get(run) ?? open(run);
      const { id } = request.model;
      const relabel = (step: Work): void => {
        if (label(step, run) && step.span.isRecording())
          step.span.setAttributes(common("chat", ctx, step.provider, id));
      };
      if (state.step?.number === run.steps && state.step.by !== middleware) {
        relabel(state.step);
        return next(request);
      }
      const shown = recordContent && state.recordContent;
      const attributes = { ...common("chat", ctx, state.provider, id), ...requestAttributes(request) };
      return state.tree.within(`chat ${id}`, SpanKind.CLIENT, attributes, async (span) => {
        const retried = retryRecorder(span, request.model as Model, shown);
        const step = { by: middleware, span, provider: state.provider, number: run.steps, retried };
        state.step = step;
        relabel(step);
        if (shown && span.isRecording()) span.setAttributes(inputContent(request));
        const reply = await next(request);
        if (!span.isRecording()) return reply;
        span.setAttributes({
          // Behind a fallback, the model that served may be another provider's.
          ...common("chat", ctx, step.provider, reply.model ?? id),
          ...usageAttributes(reply.usage),
          ...(shown && outputContent(reply)),
          "gen_ai.response.model": reply.model,
          "gen_ai.response.finish_reasons": [finishReason(reply)],
        });
        if (reply.finish === "error") markFailed(span, "provider");
        return reply;
      });
    },

    tool(call, next, ctx) {
      const { run } = linkOf(ctx);
      const state = traced.get(run) ?? open(run);
      const begun = state.calls.get(call.id);
      if (begun && begun.by !== middleware) {
        label(begun, run);
        return next(call);
      }
      const shown = recordContent && state.recordContent;
      const attributes = {
        "gen_ai.operation.name": "execute_tool",
        "gen_ai.tool.name": call.name,
        "gen_ai.tool.type": "function",
        "gen_ai.tool.call.id": call.id,
        "gen_ai.tool.call.arguments": shown ? JSON.stringify(call.input) : undefined,
      };
      return state.tree.within(`execute_tool ${call.name}`, SpanKind.INTERNAL, attributes, async (span, own) => {
        const work = { by: middleware, span, provider: state.provider, name: call.name, context: own };
        state.calls.set(call.id, work);
        label(work, run);
        const result = await next(call);
        if (!span.isRecording()) return result;
        const { status = "ok" } = result;
        const text = shown ? textOf(result) : undefined;
        span.setAttribute("isolane.status", status);
        if (/^(error|timeout|abandoned)$/.test(status)) markFailed(span, status, text);
        else if (status === "ok" && text !== undefined) span.setAttribute("gen_ai.tool.call.result", text);
        return result;
      });
    },
  };
  return Object.freeze(middleware);
}
