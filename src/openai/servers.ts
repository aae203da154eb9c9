import type { FilePart } from "../core/types/messages.ts";
import type { Settings } from "../core/types/model.ts";

type Effort = NonNullable<Settings["reasoning"]>;
export type Efforts = Partial<Record<Effort, Effort>>;

/** How a server that speaks OpenAI's protocols departs from the common ground. */
export interface Quirks {
  /** The hosts that it is known by. Each of them needs a key. */
  readonly host?: RegExp;
  /** Takes the key in an `api-key` header. */
  readonly keyHeader?: boolean;
  /** Wants `max_completion_tokens` in place of `max_tokens`. */
  readonly completionTokens?: boolean;
  /** Refuses a union at the root of a tool's schema. */
  readonly plainRoot?: boolean;
  /** Wants ids of nine alphanumerics, `any` for `required`, no `stream_options`, and turns in strict order. */
  readonly mistral?: boolean;
  /** Demands `reasoning_content` on every turn with calls (true), or refuses it (false). */
  readonly reasoningContent?: boolean;
  /** Has `json_object`, and no `json_schema`. */
  readonly jsonObject?: boolean;
  /** Refuses tools beside a schema, or calls none while it is held to one. */
  readonly schemaOrTools?: boolean;
  /** Passes over a choice of tool by name, and takes a schema only as `response_format`, even on Responses. */
  readonly llamacpp?: boolean;
  /** The levels of reasoning that it lacks, and the nearest that it has. By default, `low` stands for `minimal`. */
  readonly efforts?: Efforts;
  /** Fields that turn reasoning off, where the level `none` does not. */
  readonly noReasoning?: object;
  /** Fields for a turn's first call if that was made elsewhere. */
  readonly foreignCall?: object;
  /** Fields that turn on prompt caching, where that is opt-in. */
  readonly cache?: object;
  /** The kinds of file that it takes. By default, images. */
  readonly files?: RegExp;
}

const images = /^image\/(png|jpeg|gif|webp)/;
const imagesAndPdf = /^image\/(png|jpeg|gif|webp)|^application\/pdf/;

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
  | "ollama"
  | "vllm"
  | "llamacpp";

/** A server that is not listed gets the common ground, and needs no key. */
export const servers: Readonly<Record<Server, Quirks>> = {
  openai: { host: /\.api\.openai\.com$/, completionTokens: true, plainRoot: true, files: imagesAndPdf },
  azure: {
    host: /\.(openai|cognitiveservices|ai)\.azure\.(com|us|cn)$/,
    keyHeader: true,
    completionTokens: true,
    plainRoot: true,
    files: imagesAndPdf,
  },
  openrouter: { host: /\.openrouter\.ai$/, files: imagesAndPdf, cache: { cache_control: { type: "ephemeral" } } },
  groq: { host: /\.api\.groq\.com$/, schemaOrTools: true, reasoningContent: false },
  cerebras: { host: /\.api\.cerebras\.ai$/, schemaOrTools: true, reasoningContent: false },
  deepseek: {
    host: /\.api\.deepseek\.com$/,
    reasoningContent: true,
    jsonObject: true,
    noReasoning: { reasoning_effort: undefined, thinking: { type: "disabled" } },
    files: /^$/,
  },
  mistral: {
    host: /\.mistral\.ai$/,
    mistral: true,
    reasoningContent: false,
    efforts: { minimal: "none", low: "high", medium: "high" },
  },
  xai: { host: /\.api\.x\.ai$/, files: /^image\/(png|jpeg)/ },
  gemini: {
    host: /\.generativelanguage\.googleapis\.com$/,
    schemaOrTools: true,
    foreignCall: { extra_content: { google: { thought_signature: "skip_thought_signature_validator" } } },
  },
  ollama: { schemaOrTools: true },
  vllm: { schemaOrTools: true },
  llamacpp: { schemaOrTools: true, llamacpp: true },
};

export const OPENAI_URL = "https://api.openai.com/v1";

export function serverAt(baseURL: string): Quirks | undefined {
  const host = `.${/\/\/([^/:?]*)/.exec(baseURL)?.[1]?.trim().toLowerCase()}`;
  return Object.values(servers).find((server) => server.host?.test(host));
}

export function takesFile({ files = images }: Quirks, { mediaType }: FilePart): boolean {
  return files.test(mediaType);
}
