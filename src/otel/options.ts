import type { Context as SpanContext, Tracer } from "@opentelemetry/api";
import type { Context } from "../core/index.ts";
import { type Rules, rules } from "../extension/index.ts";

/** The options of `telemetry`. */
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

export const optionRules: Rules = {
  tracer: ["an OpenTelemetry tracer", (value) => typeof (value as Tracer | null)?.startSpan === "function"],
  name: rules.string,
  provider: rules.orFunction(rules.string),
  parent: rules.function,
  recordContent: rules.boolean,
};

export type Provider = NonNullable<TelemetryOptions["provider"]>;
