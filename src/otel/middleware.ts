import {
  type Attributes,
  context,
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
import {
  aBoolean,
  aFunction,
  aString,
  check,
  isFunction,
  isString,
  orFunction,
  type Rules,
} from "../core/util/check.ts";
import { finishReason, inputContent, outputContent, requestAttributes, usageAttributes } from "./attributes.ts";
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

/** A run may meet several of these middlewares, after a handoff say. The first one traces it. */
const traced = /* @__PURE__ */ new WeakMap<Run, { readonly by: Middleware; readonly tree: Tree }>();

/** A middleware that traces runs, and their sub-agents, by OpenTelemetry's conventions for generative AI. */
export function telemetry<App = unknown>(given: TelemetryOptions<App> = {}): Middleware<App> {
  check("the options of telemetry()", given, rules);
  const { tracer, name, provider = "unknown", parent, recordContent = false } = given as TelemetryOptions;

  function common(operation: string, ctx: Context, modelId?: string): Attributes {
    return {
      "gen_ai.operation.name": operation,
      "gen_ai.conversation.id": ctx.session?.id,
      "gen_ai.provider.name": isString(provider) ? provider : modelId && provider(modelId),
    };
  }

  function open(run: Run): Tree {
    const caller = run.seams.parent;
    const call = caller && traced.get(caller.run)?.tree.calls.get(caller.callId);
    const passedDown = caller?.run.options.middleware.includes(middleware);
    const agentName = (passedDown ? undefined : name) ?? call?.name;
    const modelId = isFunction(run.options.model) ? undefined : run.options.model?.id;
    const attributes = {
      ...common("invoke_agent", run.ctx, modelId),
      "gen_ai.agent.name": agentName,
      "gen_ai.request.model": modelId,
      "isolane.run.id": run.ctx.runId,
    };
    const under = call?.context ?? parent?.(run.ctx) ?? context.active();
    const spanName = agentName ? `invoke_agent ${agentName}` : "invoke_agent";
    return openTree(run, tracer ?? trace.getTracer("isolane"), under, spanName, attributes, recordContent);
  }

  function treeOf(ctx: Context): Tree | undefined {
    const { run } = linkOf(ctx);
    const entry = traced.get(run) ?? { by: middleware, tree: open(run) };
    traced.set(run, entry);
    return entry.by === middleware ? entry.tree : undefined;
  }

  const middleware: Inherited = {
    [inherited]: "telemetry",

    async run(messages, next, ctx) {
      const tree = treeOf(ctx);
      if (!tree) return next(messages);
      if (recordContent) tree.root.setAttributes(inputContent({ messages }));
      tree.result = await context.with(tree.context, () => next(messages));
      const reply = recordContent && tree.result?.newMessages?.findLast((message) => message.role === "assistant");
      if (reply) tree.root.setAttributes(outputContent(reply));
      return tree.result;
    },

    model(request, next, ctx) {
      const tree = treeOf(ctx);
      if (!tree) return next(request);
      const { id } = request.model;
      const attributes = { ...common("chat", ctx, id), ...requestAttributes(request) };
      return tree.within(`chat ${id}`, SpanKind.CLIENT, attributes, async (span) => {
        if (recordContent && span.isRecording()) span.setAttributes(inputContent(request));
        const reply = await next(request);
        if (!span.isRecording()) return reply;
        span.setAttributes({
          // Behind a fallback, the model that served may be another provider's.
          ...common("chat", ctx, reply.model ?? id),
          ...usageAttributes(reply.usage),
          ...(recordContent && outputContent(reply)),
          "gen_ai.response.model": reply.model,
          "gen_ai.response.finish_reasons": [finishReason(reply)],
        });
        if (reply.finish === "error") markFailed(span, "provider");
        return reply;
      });
    },

    tool(call, next, ctx) {
      const tree = treeOf(ctx);
      if (!tree) return next(call);
      const attributes = {
        "gen_ai.operation.name": "execute_tool",
        "gen_ai.tool.name": call.name,
        "gen_ai.tool.type": "function",
        "gen_ai.tool.call.id": call.id,
        "gen_ai.tool.call.arguments": recordContent ? JSON.stringify(call.input) : undefined,
      };
      return tree.within(`execute_tool ${call.name}`, SpanKind.INTERNAL, attributes, async (span, own) => {
        tree.calls.set(call.id, { name: call.name, context: own });
        const result = await next(call);
        if (!span.isRecording()) return result;
        const { status = "ok" } = result;
        const text = recordContent ? textOf(result) : undefined;
        span.setAttribute("isolane.status", status);
        if (/^(error|timeout|abandoned)$/.test(status)) markFailed(span, status, text);
        else if (status === "ok" && text !== undefined) span.setAttribute("gen_ai.tool.call.result", text);
        return result;
      });
    },
  };
  return Object.freeze(middleware);
}
