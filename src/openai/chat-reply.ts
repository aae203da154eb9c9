import type { ChatCompletionChunk } from "openai/resources/chat/completions";
import type { CompletionUsage } from "openai/resources/completions";
import type { Usage } from "../core/index.ts";
import {
  type Draft,
  type DraftPart,
  parseArguments,
  providerError,
  type ReplyReader,
  slipError,
} from "../provider/index.ts";

// OpenAI's types, with what compatible servers add.
type CallFragment = Partial<ChatCompletionChunk.Choice.Delta.ToolCall> & { extra_content?: object };
type Source = { url?: string; title?: string };
type ReasoningDetail = Record<string, unknown>;
type Content = string | null | { type: string; text?: string; thinking?: Content }[];
type Delta = Pick<ChatCompletionChunk.Choice.Delta, "refusal" | "role" | "function_call"> & {
  content?: Content;
  audio?: { transcript?: string };
  tool_calls?: CallFragment[];
  reasoning?: string;
  reasoning_content?: string;
  reasoning_details?: ReasoningDetail[];
  annotations?: { url_citation?: Source }[];
  /** The searches that Groq ran itself. */
  executed_tools?: { search_results?: { results?: Source[] } }[];
};
type Counts = CompletionUsage & {
  prompt_tokens_details?: { cache_write_tokens?: number };
} & Partial<Record<"prompt_cache_hit_tokens" | "num_cached_tokens" | "cached_tokens" | "reasoning_tokens", number>>;
interface Choice {
  index?: number;
  delta?: Delta;
  message?: Delta;
  finish_reason?: string | null;
  error?: object;
}
interface Chunk {
  choices?: Choice[];
  usage?: Counts | null;
  x_groq?: { usage?: Counts };
  citations?: string[];
  error?: object;
}

function usageOf(counts: Counts): Usage {
  const input = counts.prompt_tokens ?? 0;
  const output = counts.completion_tokens ?? 0;
  const reasoning = counts.completion_tokens_details?.reasoning_tokens ?? counts.reasoning_tokens ?? undefined;
  const cachedInput =
    counts.prompt_tokens_details?.cached_tokens ??
    counts.prompt_cache_hit_tokens ??
    counts.num_cached_tokens ??
    counts.cached_tokens ??
    undefined;
  const cacheWrite = counts.prompt_tokens_details?.cache_write_tokens || undefined;
  // xAI leaves reasoning out of the completion's count. So does Gemini, which gives only the three totals.
  const uncounted = counts.total_tokens - input - output;
  const isReasoning = uncounted > 0 && (uncounted === reasoning || (input && Object.keys(counts).length === 3));
  return { input, output: isReasoning ? output + uncounted : output, cachedInput, cacheWrite, reasoning };
}

/** Some servers parse what looks like JSON: a call's arguments, or on Workers AI any text, down to one digit. */
function asText(value: unknown): string | null | undefined {
  return typeof value === "string" || value == null ? value : JSON.stringify(value);
}

/** Whether a fragment opens new arguments although the call's own are whole. Then it is another call. */
function reopens({ text = "" }: DraftPart, { function: fragment }: CallFragment): boolean {
  const opens = fragment?.name && fragment.arguments?.[0] === "{";
  return Boolean(opens) && text.endsWith("}") && typeof parseArguments(text) === "object";
}

export class ChatReader implements ReplyReader<Chunk | "[DONE]", Chunk> {
  readonly #draft: Draft;
  readonly #reasoning: DraftPart;
  readonly #answer: DraftPart;
  /** By their index and by their id. The key `undefined` holds the latest. `id` is as the server gave it. */
  readonly #calls = new Map<number | string | undefined, { part: DraftPart; id?: string }>();
  readonly #details: ReasoningDetail[] = [];
  /** With `n` above 1, the indexes of the answers that are not read. */
  readonly #otherChoices = new Set<unknown>();
  #firstChoice: number | undefined;
  #refused = false;

  constructor(draft: Draft) {
    this.#draft = draft;
    this.#reasoning = draft.add({ type: "reasoning" });
    this.#answer = draft.add({ type: "text" });
  }

  event(chunk: Chunk | "[DONE]"): boolean {
    if (chunk !== "[DONE]") this.#readChunk(chunk, false);
    else if (this.#firstChoice !== undefined) this.#finish("");
    return chunk === "[DONE]";
  }

  whole(completion: Chunk): void {
    this.#readChunk(completion, true);
  }

  #readChunk(chunk: Chunk, isWhole: boolean): void {
    const counts = chunk.usage ?? chunk.x_groq?.usage;
    if (counts) this.#draft.count(usageOf(counts));
    if (chunk.citations) for (const url of chunk.citations) this.#draft.cite(url);
    const choice = chunk.choices?.[0];
    if (!choice || this.#otherChoices.has(choice.index)) return;
    const { index } = choice;
    this.#firstChoice ??= index ?? 0;
    const delta = (isWhole ? choice.message : (choice.delta ?? choice.message)) ?? {};
    // A further answer opens with a bare role. A new index alone proves nothing: some servers count chunks with it.
    if (index && index !== this.#firstChoice && delta.role && !delta.content && !delta.tool_calls)
      this.#otherChoices.add(index);
    this.#readDelta(delta, isWhole);
    const reason = choice.finish_reason ?? "";
    if (choice.error || /error|insufficient|abort/.test(reason))
      throw providerError(chunk.error ?? choice.error ?? `The reply ended with "${reason}".`);
    if (reason || isWhole) this.#finish(reason);
  }

  #readDelta(delta: Delta, isWhole: boolean): void {
    const { reasoning_details: details, function_call: legacyCall } = delta;
    if (delta.reasoning_content) this.#reasoning.data ??= { reasoning_content: true };
    const reasoning =
      delta.reasoning_content || delta.reasoning || details?.map(({ text, summary }) => text ?? summary).join("");
    this.#write(this.#reasoning, reasoning);
    this.#write(this.#answer, delta.content);
    if (!delta.content) this.#draft.write(this.#answer, delta.refusal || delta.audio?.transcript);
    if (delta.refusal) this.#refused = true;
    if (details) for (const detail of details) this.#readDetail(detail);
    if (delta.tool_calls?.length) for (const fragment of delta.tool_calls) this.#readCall(fragment, isWhole);
    // Snowflake sends a blank legacy call with every reply.
    else if (legacyCall?.name || legacyCall?.arguments) this.#readCall({ function: legacyCall }, isWhole);
    if (delta.annotations || delta.executed_tools) this.#readSources(delta);
  }

  #readSources({ annotations, executed_tools }: Delta): void {
    const cited = annotations?.map(({ url_citation }) => url_citation) ?? [];
    const found = executed_tools?.flatMap(({ search_results }) => search_results?.results ?? []) ?? [];
    for (const source of [...cited, ...found]) this.#draft.cite(source?.url, source?.title);
  }

  /** Mistral's content is a list of text and thinking parts. */
  #write(part: DraftPart, content: Content | undefined): void {
    if (!Array.isArray(content)) this.#draft.write(part, asText(content));
    else for (const { text, thinking } of content) this.#write(thinking ? this.#reasoning : part, thinking ?? text);
  }

  /** Some servers give every call the same index, or none, and some the same id too. */
  #readCall(fragment: CallFragment, isWhole: boolean): void {
    const { index, id, extra_content } = fragment;
    const name = fragment.function?.name;
    const calls = this.#calls;
    let call = calls.get(index ?? undefined) ?? (id || name ? undefined : calls.get(undefined));
    if (id && !name && id !== call?.id) call = calls.get(id) ?? call;
    if (!call || isWhole || reopens(call.part, fragment) || (id && call.id && id !== call.id)) {
      call = { id, part: this.#draft.add({ type: "tool-call", id }) };
      for (const key of [index, id, undefined]) calls.set(key, call);
    }
    call.part.name ||= name;
    if (extra_content) call.part.data = { extra_content };
    this.#draft.write(call.part, asText(fragment.function?.arguments));
  }

  /** OpenRouter splits each detail into fragments, with the signature in the last. */
  #readDetail(detail: ReasoningDetail): void {
    const details = this.#details;
    const open = details.find(({ index, type, data }) => !data && index === detail.index && type === detail.type);
    if (!open) details.push(detail);
    else
      for (const [key, value] of Object.entries(detail))
        open[key] = /text|summary/.test(key) ? `${open[key] ?? ""}${value ?? ""}` : value || open[key];
    this.#reasoning.data = { reasoning_details: details };
  }

  /** Beside OpenAI's own reasons there are those of Gemini, Mistral, Z.ai and Bedrock's gateways. */
  #finish(reason: string): void {
    const draft = this.#draft;
    if (/malformed/i.test(reason) || (reason === "tool_calls" && this.#calls.size === 0))
      throw slipError("The reply announced a call, and made none.");
    if (/context_window/.test(reason) && !draft.parts.some(({ text }) => text))
      throw providerError(`The reply ended with "${reason}".`);
    if (this.#refused || /content_filter|safety|sensitive|recitation|guardrail|refusal/i.test(reason))
      draft.finish = "refusal";
    else if (/length|max_tokens|context_window/i.test(reason)) draft.finish = "length";
    else draft.finish ??= "stop";
  }
}
