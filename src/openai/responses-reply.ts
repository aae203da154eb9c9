import type { Response } from "openai/resources/responses/responses";
import type { ModelRequest } from "../core/types/model.ts";
import type { Draft, DraftPart } from "../provider/draft.ts";
import { providerError } from "../provider/errors.ts";

/** The fields that are read, of any kind of item. Compatible servers leave out much of what OpenAI's types promise. */
interface Item {
  type: string;
  id?: string;
  call_id?: string;
  name?: string;
  arguments?: string;
  phase?: string;
  namespace?: string;
  caller?: object;
  summary?: Content[];
  content?: Content[];
}
interface Content {
  text?: string;
  refusal?: string;
  annotations?: { url?: string; title?: string; filename?: string }[];
}
type Whole = Partial<Pick<Response, "status" | "error" | "usage" | "incomplete_details">> & { output?: Item[] };
interface StreamEvent {
  type?: string;
  output_index?: number;
  item_id?: string;
  item?: Item;
  delta?: string;
  response?: Whole;
}

const partTypes = new Map<unknown, DraftPart["type"]>([
  ["message", "text"],
  ["reasoning", "reasoning"],
  ["function_call", "tool-call"],
]);

/** A list and no map, which would have to hash each event's type. */
const deltaTypes: readonly (readonly [string, DraftPart["type"]])[] = [
  ["response.output_text.delta", "text"],
  ["response.function_call_arguments.delta", "tool-call"],
  ["response.refusal.delta", "text"],
  ["response.reasoning_summary_text.delta", "reasoning"],
  ["response.reasoning_text.delta", "reasoning"],
];

const typeOf = (item: Item): DraftPart["type"] => partTypes.get(item.type) ?? "provider";

const joined = (list?: Content[]): string => list?.map(({ text, refusal }) => text ?? refusal).join("") ?? "";

export function responsesReader(
  draft: Draft,
  { settings }: ModelRequest,
): (event: StreamEvent, plain?: boolean) => boolean {
  /** By `output_index`, since ids can change between events. By id only where a server gives no index. */
  const parts = new Map<unknown, DraftPart>();
  const settled = new Set<DraftPart>();
  let refused = false;

  function start(item: Item, index: number | undefined): DraftPart {
    const type = typeOf(item);
    const part = draft.add(type === "tool-call" ? { type, id: item.call_id, name: item.name } : { type });
    parts.set(index ?? item.id ?? item.call_id, part);
    return part;
  }

  function settle(item: Item, index: number | undefined): void {
    const type = typeOf(item);
    const fits = (open?: DraftPart): boolean => open?.type === type && !settled.has(open);
    const keyed = [index, item.id, item.call_id].map((key) => parts.get(key));
    const part = keyed.find(fits) ?? (index == null ? draft.parts.find(fits) : undefined) ?? start(item, index);
    const { id, phase, namespace, caller, content } = item;
    settled.add(part);
    part.data = part.type === "text" || part.type === "tool-call" ? { id, phase, namespace, caller } : item;
    if (part.type === "provider") return;
    if (part.type === "tool-call") part.name ||= item.name;

    // The item has the last word, since its pieces may never have come.
    const whole = item.arguments ?? (joined(item.summary) || joined(content));
    const sofar = part.text ?? "";
    if (whole.length > sofar.length && whole.startsWith(sofar)) draft.write(part, whole.slice(sofar.length));
    else if (whole && part.type !== "reasoning") part.text = whole;
    for (const { refusal, annotations } of content ?? []) {
      refused ||= Boolean(refusal);
      for (const { url, title, filename } of annotations ?? []) draft.cite(url, title ?? filename);
    }
  }

  function close(
    { status, error, usage, incomplete_details: details, output }: Whole,
    ending = status as unknown,
  ): true {
    if (usage) {
      draft.count({
        input: usage.input_tokens ?? 0,
        output: usage.output_tokens ?? 0,
        cachedInput: usage.input_tokens_details?.cached_tokens ?? undefined,
        reasoning: usage.output_tokens_details?.reasoning_tokens ?? undefined,
      });
    }
    if (error && !ending) return true;
    if (error || ending === "failed") throw providerError(error ?? "The response failed.");
    // Items that were never closed by an event of their own.
    const unclosed = [...(output ?? [])];
    for (const { type, data } of settled) {
      const alike = (item: Item): boolean => typeOf(item) === type;
      let at = unclosed.findIndex((item) => alike(item) && item.id === (data as Item).id);
      if (at < 0) at = unclosed.findIndex(alike);
      if (at >= 0) unclosed.splice(at, 1);
    }
    for (const item of unclosed) settle(item, undefined);
    // llama.cpp calls a reply complete even when it was cut at the limit.
    const full = details === undefined && (usage?.output_tokens ?? 0) >= (settings.maxOutputTokens ?? Infinity);
    if (refused || details?.reason === "content_filter") draft.finish = "refusal";
    else if (full || ending === "incomplete" || status === "incomplete") draft.finish = "length";
    else if (ending ? ending === "completed" : output) draft.finish = "stop";
    return true;
  }

  return (event, plain) => {
    if (plain) return close(event as Whole);
    const { type, item, output_index: index } = event;
    const kind = deltaTypes.find((known) => known[0] === type)?.[1];
    if (kind) {
      const key = index ?? event.item_id;
      let part = parts.get(key);
      if (part?.type !== kind) {
        part = (index == null && draft.parts.findLast((open) => open.type === kind)) || draft.add({ type: kind });
        parts.set(key, part);
      }
      refused ||= type === "response.refusal.delta";
      draft.write(part, event.delta);
    } else if (item && type === "response.output_item.added") start(item, index);
    else if (item && type === "response.output_item.done") settle(item, index);
    else if (/^response\.(completed|incomplete|failed)$/.test(type ?? ""))
      return close(event.response ?? {}, type?.slice(9));
    return (event as unknown) === "[DONE]";
  };
}
