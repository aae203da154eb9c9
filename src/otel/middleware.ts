import {
  type Attributes,
  context,
  type Span,
  type Context as SpanContext,
  SpanKind,
  type Tracer,
  trace,
} from "@opentelemetry/api";
import { type Context, type Middleware, textOf } from "../core/index.ts";
import { checkOptions, type Rules, rules, scopeOf } from "../extension/index.ts";
import { finishReason, inputContent, outputContent, requestAttributes, usageAttributes } from "./attributes.ts";
import { type RetryListener, retryRecorder } from "./retries.ts";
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

const optionRules: Rules = {
  tracer: ["an OpenTelemetry tracer", (value) => typeof (value as Tracer | null)?.startSpan === "function"],
  name: rules.string,
  provider: rules.orFunction(rules.string),
  parent: rules.function,
  recordContent: rules.boolean,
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
  step?: Work & { readonly retried: RetryListener };
  /** By call id. Sub-agents hang under them. */
  readonly calls: Map<string, Work & { readonly name: string; readonly context: SpanContext }>;
}

function slotOf(ctx: Context): { traced?: Traced } {
  return scopeOf(ctx).state(slotOf, () => ({}));
}

function common(operation: string, ctx: Context, provider: Provider, modelId?: string): Attributes {
  return {
    "gen_ai.operation.name": operation,
    "gen_ai.conversation.id": ctx.session?.id,
    "gen_ai.provider.name": typeof provider === "string" ? provider : modelId && provider(modelId),
  };
}

/** A middleware that traces runs, and their sub-agents, by OpenTelemetry's conventions for generative AI. */
export function telemetry<App = unknown>(given: TelemetryOptions<App> = {}): Middleware<App> {
  checkOptions("the options of telemetry()", given, optionRules);
  const { tracer, name, provider, parent, recordContent = false } = given as TelemetryOptions;

  function open(ctx: Context): Traced {
    const { parent: caller, runOptions } = scopeOf(ctx);
    const call = caller && slotOf(caller).traced?.calls.get(caller.callId);
    const passedDown = caller && scopeOf(caller).runOptions.middleware.includes(middleware);
    const agentName = (passedDown ? undefined : name) ?? call?.name;
    // The caller may be an agent that took over, with a provider of its own.
    const served = (passedDown ? call?.provider : undefined) ?? provider ?? "unknown";
    const modelId = typeof runOptions.model === "function" ? undefined : runOptions.model?.id;
    const attributes = {
      ...common("invoke_agent", ctx, served, modelId),
      "gen_ai.agent.name": agentName,
      "gen_ai.request.model": modelId,
      "isolane.run.id": ctx.runId,
    };
    const under = call?.context ?? parent?.(ctx) ?? context.active();
    const spanName = agentName ? `invoke_agent ${agentName}` : "invoke_agent";
    const tree = openTree(ctx, tracer ?? trace.getTracer("isolane"), under, spanName, attributes, recordContent);
    const state: Traced = { by: middleware, tree, provider: served, recordContent, calls: new Map() };
    slotOf(ctx).traced = state;
    return state;
  }

  /** An agent that took over in a handoff has middleware that the run's own options lack. */
  function label(work: Work, ctx: Context): boolean {
    if (work.labelled || scopeOf(ctx).runOptions.middleware.includes(middleware)) return false;
    work.labelled = true;
    work.provider = provider ?? work.provider;
    if (work.span.isRecording()) work.span.setAttributes({ "gen_ai.agent.name": name });
    return true;
  }

  const middleware: Middleware = {
    reach: "subagents",
    kind: "telemetry",
    keepsInput: true,

    onEvent(event, ctx) {
      if (event.type !== "step" && event.type !== "retry") return;
      const { traced } = slotOf(ctx);
      if (traced && event.type === "step") traced.step = undefined;
      if (traced?.step?.by === middleware && event.type === "retry") traced.step.retried(event);
    },

    async run(messages, next, ctx) {
      const { by, tree } = slotOf(ctx).traced ?? open(ctx);
      if (by !== middleware) return next(messages);
      if (recordContent) tree.root.setAttributes(inputContent({ messages }));
      const result = await context.with(tree.context, () => next(messages));
      const reply = recordContent && result?.newMessages?.findLast((message) => message.role === "assistant");
      if (reply) tree.root.setAttributes(outputContent(reply));
      return result;
    },

    model(request, next, ctx) {
      const state = slotOf(ctx).traced ?? open(ctx);
      const { id } = request.model;
      const relabel = (step: Work): void => {
        if (label(step, ctx) && step.span.isRecording())
          step.span.setAttributes(common("chat", ctx, step.provider, id));
      };
      if (state.step && state.step.by !== middleware) {
        relabel(state.step);
        return next(request);
      }
      const shown = recordContent && state.recordContent;
      const attributes = { ...common("chat", ctx, state.provider, id), ...requestAttributes(request) };
      return state.tree.within(`chat ${id}`, SpanKind.CLIENT, attributes, async (span) => {
        const retried = retryRecorder(span, id, shown);
        const step = { by: middleware, span, provider: state.provider, retried };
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
      const state = slotOf(ctx).traced ?? open(ctx);
      const begun = state.calls.get(call.id);
      if (begun && begun.by !== middleware) {
        label(begun, ctx);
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
        label(work, ctx);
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
