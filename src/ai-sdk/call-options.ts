import type { ModelRequest } from "../core/index.ts";
import { askForJson } from "../provider/index.ts";
import { toPrompt } from "./prompt.ts";
import { type AiSdkLanguageModel, mergeOptions, type ProviderOptions } from "./specification.ts";

/** What sets a provider package apart, by its own source. */
interface Quirks {
  /** The `provider` of its models. */
  readonly provider: RegExp;
  /** Defaults, under the user's own `providerOptions`. */
  readonly options?: ProviderOptions;
  /** The options that turn on prompt caching. */
  readonly cache?: ProviderOptions;
  /** Has no flag for a failed result, and would wrap its text in JSON. */
  readonly plainErrors?: boolean;
  /** Holds a tool's schema to OpenAI's strict mode, unless told not to. */
  readonly strictTools?: boolean;
  /** Drops calls and results from a prompt that offers no tool. */
  readonly dropsCalls?: boolean;
  /** Refuses tools beside a schema, or calls none while it is held to one. */
  readonly schemaOrTools?: boolean;
  readonly mistral?: boolean;
}

/** Strict mode refuses a schema with an optional key. A stored reply expires, so a history must not refer to one. */
const openai = { strictJsonSchema: false };
const responses = { strictJsonSchema: false, store: false };

/** The first match holds. */
const quirksByProvider: readonly Quirks[] = [
  { provider: /^openai\.responses/, options: { openai: responses }, plainErrors: true, strictTools: true },
  { provider: /^azure\.responses/, options: { azure: responses }, plainErrors: true, strictTools: true },
  { provider: /^(openai|azure)\./, options: { openai }, plainErrors: true },
  { provider: /^anthropic\./, cache: { anthropic: { cacheControl: { type: "ephemeral" } } } },
  { provider: /^amazon-bedrock/, dropsCalls: true },
  { provider: /^mistral\./, mistral: true },
  { provider: /^(google\.(generative-ai|vertex\.chat)|groq|cerebras|ollama|workersai)/, schemaOrTools: true },
];

export function originOf({ provider }: AiSdkLanguageModel): string {
  return `ai-sdk:${provider}`;
}

/** The argument of `doStream` for a request. */
export function toCallOptions(
  model: AiSdkLanguageModel,
  request: ModelRequest,
  own: { readonly providerOptions?: ProviderOptions; readonly providerTools?: readonly object[] },
): object {
  const { settings, output, instructions, messages } = request;
  const { toolChoice: choice } = settings;
  const version = model.specificationVersion;
  const quirks: Partial<Quirks> = quirksByProvider.find(({ provider }) => provider.test(model.provider)) ?? {};
  const tools = [
    ...request.tools.map((tool) => ({ type: "function", ...tool, ...(quirks.strictTools && { strict: false }) })),
    ...(own.providerTools ?? []),
  ];
  const offersTools = tools.length > 0;
  const defaults = mergeOptions(quirks.options, settings.cache ? quirks.cache : undefined);
  // The schema is told in words too, since a provider that cannot hold the model to it only warns.
  const system = [instructions, output && askForJson(output)].filter(Boolean).join("\n\n");
  return {
    prompt: toPrompt(system, messages, {
      version,
      origin: originOf(model),
      callsAsText: Boolean(quirks.dropsCalls) && (!offersTools || choice === "none"),
      plainErrors: Boolean(quirks.plainErrors),
      mistral: Boolean(quirks.mistral),
    }),
    ...(offersTools && {
      tools,
      toolChoice: typeof choice === "object" ? { type: "tool", toolName: choice.name } : { type: choice ?? "auto" },
    }),
    ...(output && !(quirks.schemaOrTools && offersTools) && { responseFormat: { type: "json", schema: output } }),
    maxOutputTokens: settings.maxOutputTokens,
    temperature: settings.temperature,
    topP: settings.topP,
    stopSequences: settings.stop?.length ? [...settings.stop] : undefined,
    ...(version === "v4" && { reasoning: settings.reasoning }),
    providerOptions: mergeOptions(defaults, own.providerOptions),
    headers: { ...request.headers },
    abortSignal: request.signal,
    // Each is a sign of life, also while the provider has nothing else to pass on.
    includeRawChunks: true,
  };
}
