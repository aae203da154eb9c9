import type { Effort } from "./models.ts";

/** How a server that speaks OpenAI's protocols departs from the common ground. */
export interface Quirks {
  /** The hosts that it is known by. Each of them needs a key. */
  readonly host?: RegExp;
  /** Takes the key in an `api-key` header. */
  readonly keyHeader?: boolean;
  /** Is OpenAI's own API: it wants `max_completion_tokens`, takes Office files, and limits tools on Chat Completions. */
  readonly openai?: boolean;
  /** Serves its maker's own models, which take roles in any order. */
  readonly anyRoleOrder?: boolean;
  /** Wants ids of nine alphanumerics, `any` for `required`, no `stream_options` or `name`, and the user to speak last. */
  readonly mistral?: boolean;
  /** Refuses `content: null` beside calls. Other servers refuse `""` there. */
  readonly stringContent?: boolean;
  /** Demands `reasoning_content` on every turn with calls (true), or refuses it (false). */
  readonly reasoningContent?: boolean;
  /** Refuses a forced tool while the model reasons. */
  readonly forcedToolNeedsNoReasoning?: boolean;
  /** Has `json_object`, and no `json_schema`. */
  readonly jsonObject?: boolean;
  /** Refuses tools beside a schema, or calls none while it is held to one. */
  readonly schemaOrTools?: boolean;
  /** Passes over a choice of tool by name, and takes a schema only as `response_format`, even on Responses. */
  readonly llamacpp?: boolean;
  /** The levels of reasoning of the models that `models.ts` does not list. */
  readonly efforts?: readonly Effort[];
  /** Fields that turn reasoning off, where the level `none` does not. */
  readonly noReasoning?: object;
  /** Fields for a turn's first call if that was made elsewhere. */
  readonly foreignCall?: object;
  /** Fields that turn on prompt caching, where that is opt-in. */
  readonly cache?: object;
  /** The kinds of image that it takes, if not the usual four. */
  readonly images?: RegExp;
  readonly pdf?: boolean;
  /** Takes audio on Chat Completions, whatever the model's name. */
  readonly audio?: boolean;
}

export type Server =
  | "openai"
  | "azure"
  | "openrouter"
  | "groq"
  | "cerebras"
  | "deepseek"
  | "mistral"
  | "xai"
  | "gemini"
  | "workers-ai"
  | "ollama"
  | "vllm"
  | "llamacpp";

/** A server that is not listed gets the common ground, and needs no key. */
export const servers: Readonly<Record<Server, Quirks>> = {
  openai: { host: /\.api\.openai\.com$/, openai: true, anyRoleOrder: true, pdf: true },
  azure: {
    host: /\.(openai|cognitiveservices|ai)\.azure\.(com|us|cn)$/,
    keyHeader: true,
    openai: true,
    anyRoleOrder: true,
    pdf: true,
  },
  openrouter: { host: /\.openrouter\.ai$/, pdf: true, audio: true, cache: { cache_control: { type: "ephemeral" } } },
  groq: { host: /\.api\.groq\.com$/, schemaOrTools: true, reasoningContent: false },
  cerebras: { host: /\.api\.cerebras\.ai$/, schemaOrTools: true, reasoningContent: false },
  // Its levels, and the limit on forced tools, are from the catalogue and guide of `@ai-sdk/deepseek` 3.0.94.
  deepseek: {
    host: /\.api\.deepseek\.com$/,
    reasoningContent: true,
    forcedToolNeedsNoReasoning: true,
    jsonObject: true,
    efforts: ["none", "low", "high"],
    noReasoning: { reasoning_effort: undefined, thinking: { type: "disabled" } },
    images: /^$/,
  },
  mistral: { host: /\.mistral\.ai$/, mistral: true, reasoningContent: false, efforts: ["none", "high"] },
  xai: { host: /\.api\.x\.ai$/, anyRoleOrder: true, images: /^image\/(png|jpeg)/ },
  gemini: {
    host: /\.generativelanguage\.googleapis\.com$/,
    anyRoleOrder: true,
    schemaOrTools: true,
    audio: true,
    foreignCall: { extra_content: { google: { thought_signature: "skip_thought_signature_validator" } } },
  },
  "workers-ai": { host: /\.api\.cloudflare\.com$/, stringContent: true, schemaOrTools: true },
  ollama: { schemaOrTools: true },
  vllm: { schemaOrTools: true },
  llamacpp: { schemaOrTools: true, llamacpp: true },
};

export const OPENAI_URL = "https://api.openai.com/v1";

/** The hosted server that an address belongs to. */
export function hostedAt(baseURL: string): Quirks | undefined {
  const host = `.${/\/\/([^/:?]*)/.exec(baseURL)?.[1]?.trim().toLowerCase()}`;
  return Object.values(servers).find((server) => server.host?.test(host));
}

/** Behind an unknown host, Ollama is known by its port, and Workers AI by its models' names. */
export function guessServer(baseURL: string, model: string): Quirks {
  if (/:11434\b/.test(baseURL)) return servers.ollama;
  return /(^|\/)@(cf|hf)\//.test(model) ? servers["workers-ai"] : {};
}
