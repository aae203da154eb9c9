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
  /** Wants ids of nine alphanumerics, `any` for `required`, no `stream_options`, and turns in strict order. */
  readonly mistral?: boolean;
  /** Demands `reasoning_content` on every turn with calls (true), or refuses it (false). */
  readonly reasoningContent?: boolean;
  /** Has `json_object`, and no `json_schema`. */
  readonly jsonObject?: boolean;
  /** The levels of reasoning that it lacks, and the nearest that it has. */
  readonly efforts?: Efforts;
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
  "openai" | "azure" | "openrouter" | "groq" | "cerebras" | "deepseek" | "mistral" | "xai" | "gemini";

/** Ollama, vLLM, llama.cpp and other servers of one's own need no entry, and no key. */
export const servers: Readonly<Record<Server, Quirks>> = {
  openai: { host: /\.api\.openai\.com$/, completionTokens: true, files: imagesAndPdf },
  azure: {
    host: /\.(openai|cognitiveservices|ai)\.azure\.(com|us|cn)$/,
    keyHeader: true,
    completionTokens: true,
    files: imagesAndPdf,
  },
  openrouter: { host: /\.openrouter\.ai$/, files: imagesAndPdf, cache: { cache_control: { type: "ephemeral" } } },
  groq: { host: /\.api\.groq\.com$/, reasoningContent: false, efforts: { minimal: "low" } },
  cerebras: { host: /\.api\.cerebras\.ai$/, reasoningContent: false, efforts: { minimal: "low" } },
  deepseek: { host: /\.api\.deepseek\.com$/, reasoningContent: true, jsonObject: true, files: /^$/ },
  mistral: {
    host: /\.mistral\.ai$/,
    mistral: true,
    reasoningContent: false,
    efforts: { minimal: "none", low: "high", medium: "high" },
  },
  xai: { host: /\.api\.x\.ai$/, efforts: { minimal: "low" }, files: /^image\/(png|jpeg)/ },
  gemini: {
    host: /\.generativelanguage\.googleapis\.com$/,
    foreignCall: { extra_content: { google: { thought_signature: "skip_thought_signature_validator" } } },
  },
};

export const OPENAI_URL = "https://api.openai.com/v1";

export function serverAt(baseURL: string): Quirks | undefined {
  const host = `.${/\/\/([^/:?]*)/.exec(baseURL)?.[1]?.trim().toLowerCase()}`;
  return Object.values(servers).find((server) => server.host?.test(host));
}

export function takesFile({ files = images }: Quirks, { mediaType }: FilePart): boolean {
  return files.test(mediaType);
}
