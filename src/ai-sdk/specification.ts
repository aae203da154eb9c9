// The parts of the AI SDK's language model specifications, V3 and V4, that `aiSdkModel` uses. They are written out
// here so that users need no package for the types.

/** A language model from an AI SDK provider package, such as `bedrock("…")`. */
export interface AiSdkLanguageModel {
  readonly specificationVersion: "v3" | "v4";
  readonly provider: string;
  readonly modelId: string;
  readonly supportedUrls?: SupportedUrls | PromiseLike<SupportedUrls>;
  doStream(options: never): PromiseLike<{ readonly stream: ReadableStream<unknown> }>;
}

/** By media type, such as `image/*`, the URLs that the provider fetches itself. */
export type SupportedUrls = Readonly<Record<string, readonly RegExp[]>>;

/** Options or metadata, under the name of the provider that they are for. */
export type ProviderOptions = Readonly<Record<string, Readonly<Record<string, unknown>>>>;

export interface PromptPart {
  readonly type: string;
  readonly providerOptions?: ProviderOptions;
  readonly [field: string]: unknown;
}

export type PromptMessage = { providerOptions?: ProviderOptions } & (
  | { role: "system"; content: string }
  | { role: "user" | "assistant" | "tool"; content: PromptPart[] }
);

export interface TokenCounts {
  readonly inputTokens?: Readonly<Partial<Record<"total" | "cacheRead" | "cacheWrite", number>>>;
  readonly outputTokens?: Readonly<Partial<Record<"total" | "reasoning", number>>>;
}

export interface FinishReason {
  readonly unified: string;
  /** The provider's own word. A stream that was cut has none. */
  readonly raw?: string;
}

export interface Warning {
  readonly type: string;
  readonly feature?: string;
  readonly message?: string;
}

/** Base64 or bytes in V3, and a tagged value in V4. */
export type GeneratedData =
  | string
  | Uint8Array
  | { readonly type: "data"; readonly data: string | Uint8Array }
  | { readonly type: "url"; readonly url: URL };

export type StreamPart = { readonly providerMetadata?: ProviderOptions } & Readonly<
  | { type: `${"text" | "reasoning"}-${"start" | "delta" | "end"}`; id: string; delta?: string }
  | { type: "tool-input-start"; id: string; toolName: string; providerExecuted?: boolean }
  | { type: "tool-input-delta"; id: string; delta: string }
  | { type: "tool-call"; toolCallId: string; toolName: string; input: string; providerExecuted?: boolean }
  | {
      type: "tool-result";
      toolCallId: string;
      toolName: string;
      result: unknown;
      isError?: boolean;
      preliminary?: boolean;
    }
  | { type: "tool-approval-request" }
  | { type: "file" | "reasoning-file"; mediaType: string; data: GeneratedData }
  | { type: "custom"; kind: string }
  | { type: "source"; url?: string; title?: string }
  | { type: "stream-start"; warnings?: readonly Warning[] }
  | { type: "raw"; rawValue: unknown }
  | { type: "finish"; usage?: TokenCounts; finishReason: FinishReason }
  | { type: "error"; error: unknown }
>;

/** Joins two sets of options, provider by provider. */
export function mergeOptions(base: ProviderOptions | undefined, added: ProviderOptions | undefined): ProviderOptions {
  const joined = Object.entries(added ?? {}).map(([name, options]) => [name, { ...base?.[name], ...options }]);
  return { ...base, ...Object.fromEntries(joined) };
}
