import type { ChatCompletionChunk } from "openai/resources/chat/completions";
import type { CompletionUsage } from "openai/resources/completions";
import type { Usage } from "../core/types/messages.ts";
import { isString } from "../core/util/check.ts";
import { parseJson } from "../core/util/json.ts";
import type { Draft, DraftPart } from "../provider/draft.ts";
import { providerError } from "../provider/errors.ts";

/** OpenAI's types, with what compatible servers add. */
type Fragment = Partial<ChatCompletionChunk.Choice.Delta.ToolCall> & { extra_content?: object };
type Detail = Record<string, unknown>;
type Content = string | null | { type: string; text?: string; thinking?: Content }[];
type Delta = Pick<ChatCompletionChunk.Choice.Delta, "refusal" | "role" | "function_call"> & {
  content?: Content;
  audio?: { transcript?: string };
  tool_calls?: Fragment[];
  reasoning?: string;
  reasoning_content?: string;
  reasoning_details?: Detail[];
  annotations?: { url_citation?: { url: string; title?: string } }[];
};
type Counts = CompletionUsage &
  Partial<Record<"prompt_cache_hit_tokens" | "num_cached_tokens" | "cached_tokens" | "reasoning_tokens", number>>;
interface Chunk {
  choices?: { index?: number; delta?: Delta; message?: Delta; finish_reason?: string | null; error?: object }[];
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
  // xAI leaves reasoning out of the completion's count. So does Gemini, which shows it only in the total.
  const rest = counts.total_tokens - input - output;
  const apart = rest > 0 && (rest === reasoning || (input && Object.keys(counts).length === 3));
  return { input, output: apart ? output + rest : output, cachedInput, reasoning };
}

/** Some servers parse what looks like JSON: a call's arguments, or on Workers AI any text, down to one digit. */
const unparsed = (value: unknown): string | null | undefined =>
  isString(value) || value == null ? value : JSON.stringify(value);

const wordsIn = ({ text, summary }: Detail): unknown => text ?? summary;

export function chatReader(draft: Draft): (chunk: Chunk | "[DONE]", plain?: boolean) => boolean {
  const thought = draft.add({ type: "reasoning" });
  const answer = draft.add({ type: "text" });
  const calls = new Map<number | string | undefined, { part: DraftPart; id?: string }>();
  const details: Detail[] = [];
  const otherChoices = new Set<unknown>();
  let firstChoice: number | undefined;
  let refused = false;

  function readContent(part: DraftPart, content: Content | undefined): void {
    if (!Array.isArray(content)) draft.write(part, unparsed(content));
    else for (const { text, thinking } of content) readContent(thinking ? thought : part, thinking ?? text);
  }

  function readCall({ index, id, function: given, extra_content }: Fragment, whole?: boolean): void {
    const { name, arguments: text } = given ?? {};
    // The key `undefined` holds the latest call.
    let call = calls.get(index ?? undefined) ?? (id || name ? undefined : calls.get(undefined));
    if (id && !name && id !== call?.id) call = calls.get(id) ?? call;
    // Some servers give every call the same index, or none, and some the same id too.
    const again = name && text?.[0] === "{" && call?.part.text?.endsWith("}") && parseJson(call.part.text);
    if (!call || whole || again || (id && call.id && id !== call.id)) {
      call = { id, part: draft.add({ type: "tool-call", id }) };
      for (const key of [index, id, undefined]) calls.set(key, call);
    }
    call.part.name ||= name;
    if (extra_content) call.part.data = { extra_content };
    draft.write(call.part, unparsed(text));
  }

  /** OpenRouter splits each detail into fragments, with the signature in the last. */
  function readDetail(detail: Detail): void {
    const open = details.find(({ index, type, data }) => !data && index === detail.index && type === detail.type);
    if (!open) details.push(detail);
    else
      for (const [key, value] of Object.entries(detail))
        open[key] = /text|summary/.test(key) ? `${open[key] ?? ""}${value ?? ""}` : value || open[key];
    thought.data = { reasoning_details: details };
  }

  return (chunk, plain) => {
    if (chunk === "[DONE]") {
      if (firstChoice != null) draft.finish ??= refused ? "refusal" : "stop";
      return true;
    }
    const counts = chunk.usage ?? chunk.x_groq?.usage;
    if (counts) draft.count(usageOf(counts));
    if (chunk.citations) for (const url of chunk.citations) draft.cite(url);
    const choice = chunk.choices?.[0];
    if (!choice || otherChoices.has(choice.index)) return false;
    const { index } = choice;
    firstChoice ??= index ?? 0;
    const delta = (plain ? choice.message : (choice.delta ?? choice.message)) ?? {};
    // With `n` above 1, each further answer opens with a bare role. An index alone may only count the chunks.
    if (index && index !== firstChoice && delta.role && !delta.content && !delta.tool_calls) otherChoices.add(index);
    if (delta.reasoning_content) thought.data ??= { reasoning_content: true };
    readContent(thought, delta.reasoning_content || delta.reasoning || delta.reasoning_details?.map(wordsIn).join(""));
    readContent(answer, delta.content);
    if (!delta.content) draft.write(answer, delta.refusal || delta.audio?.transcript);
    refused ||= Boolean(delta.refusal);
    delta.reasoning_details?.forEach(readDetail);
    const older = delta.function_call;
    if (delta.tool_calls?.length) for (const fragment of delta.tool_calls) readCall(fragment, plain);
    // Snowflake sends a blank one with every reply.
    else if (older?.name || older?.arguments) readCall({ function: older }, plain);
    if (delta.annotations)
      for (const { url_citation: source } of delta.annotations) draft.cite(source?.url, source?.title);
    const reason = choice.finish_reason || (plain ? "stop" : "");
    if (!reason && !choice.error) return false;
    if (choice.error || /error|insufficient|abort/.test(reason))
      throw providerError(chunk.error ?? choice.error ?? `The reply ended with "${reason}".`);
    if (reason === "tool_calls" && calls.size === 0) throw providerError("The reply announced a call, and made none.");
    if (reason === "content_filter" || refused) draft.finish = "refusal";
    else if (/length|max_tokens/.test(reason)) draft.finish = "length";
    else draft.finish ??= "stop";
    return false;
  };
}
