import type { Response } from "openai/resources/responses/responses";
import type { ModelRequest, Usage } from "../core/index.ts";
import { type Draft, type DraftPart, providerError, type ReplyReader } from "../provider/index.ts";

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
  summary_index?: number;
  item?: Item;
  delta?: string;
  response?: Whole;
}

type Kind = DraftPart["type"];

/** An item of the reply. Its part's type differs from `kind` for a message that is not the answer. */
interface OpenItem {
  readonly kind: Kind;
  readonly part: DraftPart;
  /** The item as its closing event gave it. */
  closed?: Item;
  /** Which of its summaries a reasoning item is at. */
  summary?: number;
}

function kindOf({ type }: Item): Kind {
  if (type === "message") return "text";
  if (type === "function_call") return "tool-call";
  return type === "reasoning" ? type : "provider";
}

function kindOfDelta(type: string | undefined): Kind | undefined {
  switch (type) {
    case "response.output_text.delta":
    case "response.refusal.delta":
      return "text";
    case "response.function_call_arguments.delta":
      return "tool-call";
    case "response.reasoning_summary_text.delta":
    case "response.reasoning_text.delta":
      return "reasoning";
    default:
      return undefined;
  }
}

const joined = (list: Content[] | undefined, gap = ""): string =>
  list?.map(({ text, refusal }) => text ?? refusal).join(gap) ?? "";

function usageOf(usage: NonNullable<Whole["usage"]>): Usage {
  const details: { cached_tokens?: number; cache_write_tokens?: number } | undefined = usage.input_tokens_details;
  return {
    input: usage.input_tokens ?? 0,
    output: usage.output_tokens ?? 0,
    cachedInput: details?.cached_tokens ?? undefined,
    cacheWrite: details?.cache_write_tokens || undefined,
    reasoning: usage.output_tokens_details?.reasoning_tokens ?? undefined,
  };
}

export class ResponsesReader implements ReplyReader<StreamEvent | "[DONE]", Whole> {
  readonly #draft: Draft;
  readonly #request: ModelRequest;
  readonly #items: OpenItem[] = [];
  /** By `output_index`, since ids can change between events. By id only where a server gives no index. */
  readonly #byKey = new Map<unknown, OpenItem>();
  #refused = false;

  constructor(draft: Draft, request: ModelRequest) {
    this.#draft = draft;
    this.#request = request;
  }

  event(event: StreamEvent | "[DONE]"): boolean {
    if (event === "[DONE]") return true;
    const { type, item, output_index: index } = event;
    const kind = kindOfDelta(type);
    if (kind) this.#readDelta(kind, event);
    else if (item && type === "response.output_item.added") this.#open(item, index);
    else if (item && type === "response.output_item.done") this.#close(item, index);
    else {
      const ending = /^response\.(completed|incomplete|failed)$/.exec(type ?? "")?.[1];
      if (ending) this.#finish(event.response ?? {}, ending);
      return ending !== undefined;
    }
    return false;
  }

  whole(response: Whole): void {
    // A body with neither is no response, and is left to be read as an error.
    const ending = response.status ?? (response.output && "completed");
    if (ending) this.#finish(response, ending);
  }

  #add(kind: Kind, part: DraftPart, key: unknown): OpenItem {
    const open = { kind, part: this.#draft.add(part) };
    this.#items.push(open);
    this.#byKey.set(key, open);
    return open;
  }

  /** Where the run wants `output`, commentary counts as reasoning, so that only the answer is read as JSON. */
  #open(item: Item, index: number | undefined): OpenItem {
    const kind = kindOf(item);
    const key = index ?? item.id ?? item.call_id;
    if (kind === "tool-call") return this.#add(kind, { type: kind, id: item.call_id, name: item.name }, key);
    return this.#add(kind, { type: this.#request.output && item.phase === "commentary" ? "reasoning" : kind }, key);
  }

  #readDelta(kind: Kind, { type, output_index: index, item_id, summary_index, delta }: StreamEvent): void {
    const key = index ?? item_id;
    let open = this.#byKey.get(key);
    if (open?.kind !== kind) {
      const latest = index == null ? this.#items.findLast((each) => each.kind === kind) : undefined;
      open = latest ?? this.#add(kind, { type: kind }, key);
      this.#byKey.set(key, open);
    }
    if (type === "response.refusal.delta") this.#refused = true;
    // Each summary is a paragraph with a heading of its own.
    if (summary_index !== open.summary && open.part.text) this.#draft.write(open.part, "\n\n");
    open.summary = summary_index;
    this.#write(open.part, delta);
  }

  #write(part: DraftPart, text: string | undefined): void {
    if (text && !part.text && part.type === "text") this.#separate(part);
    this.#draft.write(part, text);
  }

  /** Puts a blank line between two messages, as a part of its own, so that each goes back as the model wrote it. */
  #separate(next: DraftPart): void {
    const { parts } = this.#draft;
    const at = parts.lastIndexOf(next);
    if (this.#request.output || !parts.some(({ type, text }, before) => before < at && type === "text" && text)) return;
    const gap: DraftPart = { type: "text" };
    parts.splice(at, 0, gap);
    this.#draft.write(gap, "\n\n");
  }

  #close(item: Item, index: number | undefined): void {
    const kind = kindOf(item);
    const matches = (open?: OpenItem): boolean => open?.kind === kind && !open.closed;
    const keyed = [index, item.id, item.call_id].map((key) => this.#byKey.get(key));
    const open =
      keyed.find(matches) ?? (index == null ? this.#items.find(matches) : undefined) ?? this.#open(item, index);
    open.closed = item;
    const { part } = open;
    const { id, phase, namespace, caller, content } = item;
    part.data = kind === "text" || kind === "tool-call" ? { id, phase, namespace, caller } : item;
    if (kind === "provider") return;
    if (kind === "tool-call") part.name ||= item.name;

    // The item has the last word, since its deltas may never have come.
    const whole = item.arguments ?? (joined(item.summary, "\n\n") || joined(content));
    const streamed = part.text ?? "";
    if (whole.startsWith(streamed)) this.#write(part, whole.slice(streamed.length));
    else if (whole && kind !== "reasoning") part.text = whole;
    for (const { refusal, annotations } of content ?? []) {
      if (refusal) this.#refused = true;
      for (const { url, title, filename } of annotations ?? []) this.#draft.cite(url, title ?? filename);
    }
  }

  /** Closes the items that the final event lists and that had no closing event of their own. */
  #closeRest(output: readonly Item[]): void {
    const unclosed = [...output];
    for (const { kind, closed } of this.#items) {
      if (!closed) continue;
      let at = unclosed.findIndex((item) => kindOf(item) === kind && item.id === closed.id);
      if (at < 0) at = unclosed.findIndex((item) => kindOf(item) === kind);
      if (at >= 0) unclosed.splice(at, 1);
    }
    for (const item of unclosed) this.#close(item, undefined);
  }

  /** Of several messages, `output` is read from the one marked as the final answer, or else from the last. */
  #keepOnlyAnswer(): void {
    const messages = this.#items.filter(({ part }) => part.type === "text" && part.text);
    const answer = messages.findLast(({ closed }) => closed?.phase === "final_answer") ?? messages.at(-1);
    for (const message of messages) if (message !== answer) message.part.type = "reasoning";
  }

  #finish({ status, error, usage, incomplete_details: details, output }: Whole, ending: string): void {
    const draft = this.#draft;
    if (usage) draft.count(usageOf(usage));
    if (error || ending === "failed") throw providerError(error ?? "The response failed.");
    this.#closeRest(output ?? []);
    if (this.#request.output) this.#keepOnlyAnswer();
    // llama.cpp calls a reply complete even when it was cut at the limit.
    const { maxOutputTokens = Infinity } = this.#request.settings;
    const atLimit = details === undefined && (usage?.output_tokens ?? 0) >= maxOutputTokens;
    if (this.#refused || details?.reason === "content_filter") draft.finish = "refusal";
    else if (atLimit || ending === "incomplete" || status === "incomplete") draft.finish = "length";
    else if (ending === "completed") draft.finish = "stop";
  }
}
