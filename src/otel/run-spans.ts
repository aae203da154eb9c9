import {
  type Attributes,
  type Context,
  context,
  type Span,
  type SpanKind,
  SpanStatusCode,
  type Tracer,
  trace,
} from "@opentelemetry/api";
import type { Event, Context as RunContext } from "../core/index.ts";
import { scopeOf } from "../extension/index.ts";
import { usageAttributes } from "./attributes.ts";

/** The spans of one run. */
export interface RunSpans {
  readonly root: Span;
  /** The context of the run's span, and so the parent of the others. */
  readonly context: Context;
  /** Does `work` in a span under the run's. The span ends with the work, or with the run if the work hangs. */
  inSpan<T>(
    name: string,
    kind: SpanKind,
    attributes: Attributes,
    work: (span: Span, context: Context) => Promise<T>,
  ): Promise<T>;
}

export function markFailed(span: Span, type: string, message?: string): void {
  span.setAttribute("error.type", type).setStatus({ code: SpanStatusCode.ERROR, message });
}

/** Opens the run's span, which ends when the run closes, however that comes about. */
export function openRunSpans(
  ctx: RunContext,
  tracer: Tracer,
  parent: Context,
  name: string,
  attributes: Attributes,
  recordContent: boolean,
): RunSpans {
  const root = tracer.startSpan(name, { attributes }, parent);
  const open = new Set<Span>([root]);
  // An error's message may quote the conversation, so it counts as content.
  const fail = (span: Span, error: unknown): void => {
    const { code, name, message } = Object(error) as Partial<Error & { code: unknown }>;
    markFailed(span, typeof code === "string" ? code : (name ?? "_OTHER"), recordContent ? message : undefined);
  };

  function close({ status, limit, usage, error }: Extract<Event, { type: "end" }>): void {
    open.delete(root);
    for (const span of open) {
      markFailed(span, "abandoned");
      span.end();
    }
    open.clear();
    root.setAttributes({ ...usageAttributes(usage), "isolane.status": status, "isolane.limit": limit });
    if (error) fail(root, error);
    else if (status === "limit" || status === "refused") markFailed(root, status);
    root.end();
  }

  const spans: RunSpans = {
    root,
    context: trace.setSpan(parent, root),
    async inSpan(name, kind, attributes, work) {
      const span = tracer.startSpan(name, { kind, attributes }, spans.context);
      const own = trace.setSpan(spans.context, span);
      open.add(span);
      try {
        // Nothing here depends on a context manager. Where there is one, the app's own spans nest too.
        return await context.with(own, () => work(span, own));
      } catch (error) {
        if (open.has(span) && ctx.signal.aborted) span.setAttribute("isolane.status", "aborted");
        else if (open.has(span)) fail(span, error);
        throw error;
      } finally {
        if (open.delete(span)) span.end();
      }
    },
  };
  scopeOf(ctx).defer(close);
  return spans;
}
