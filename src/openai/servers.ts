/** How a server that speaks OpenAI's protocols departs from the common ground. */
export interface Quirks {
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
  /** The kinds of file that it takes. */
  readonly files?: RegExp;
}

const imagesAndPdf = /^image\/(png|jpeg|gif|webp)|pdf$/;

/** By a part of the host's name. Ollama, vLLM, llama.cpp and other servers of one's own need no entry, and no key. */
const servers = {
  openai: { completionTokens: true, files: imagesAndPdf },
  azure: { keyHeader: true, completionTokens: true, files: imagesAndPdf },
  openrouter: { files: imagesAndPdf },
  groq: { reasoningContent: false },
  cerebras: { reasoningContent: false },
  deepseek: { reasoningContent: true, jsonObject: true, files: /^$/ },
  mistral: { mistral: true, reasoningContent: false },
  "x.ai": {},
} satisfies Record<string, Quirks>;

export type Server = keyof typeof servers;

export const OPENAI_URL = "https://api.openai.com/v1";

export function serverOf(baseURL: string): Server | undefined {
  const host = `.${baseURL.split("/")[2]}.`;
  return (Object.keys(servers) as Server[]).findLast((name) => host.includes(`.${name}.`));
}

export function quirksOf(server: Server | undefined): Quirks {
  return server ? servers[server] : {};
}

/** OpenAI's reasoning models refuse `max_tokens` and the sampling settings, on whichever server. */
export function isReasoningModel(name: string): boolean {
  return /(^|\/)(o\d|gpt-[5-9])/.test(name);
}
