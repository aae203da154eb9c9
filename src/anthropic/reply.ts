import type { Message, MessageDeltaUsage, RawMessageStreamEvent } from "@anthropic-ai/sdk/resources/messages";
import type { Finish } from "../core/types/messages.ts";
import { isString } from "../core/util/check.ts";
import { isObject, parseJson } from "../core/util/json.ts";
import type { Draft, DraftPart } from "../provider/draft.ts";
import { providerError } from "../provider/errors.ts";
import { PAUSED } from "./pause.ts";

type Citation = { url?: string; title?: string; document_title?: string };
/** A block or a delta, loosely: unknown kinds of both must pass. */
type Block = Partial<Record<"type" | "id" | "name" | "text" | "thinking" | "signature" | "partial_json", string>> & {
  input?: object;
  caller?: { type: string };
  citation?: Citation;
  citations?: Citation[];
};

const finishes: Record<string, Finish> = {
  max_tokens: "length",
  model_context_window_exceeded: "length",
  refusal: "refusal",
  pause_turn: PAUSED,
};

export function anthropicReader(draft: Draft): (event: RawMessageStreamEvent | Message, plain?: boolean) => boolean {
  // Closed only at the end: llama.cpp leaves every block open until then.
  const blocks: { index: number; part: DraftPart; block: Block; json: string }[] = [];
  const counts: Partial<MessageDeltaUsage> = {};
  let reason: string | null | undefined;

  function count(usage: object | undefined): void {
    if (!usage) return;
    for (const [key, value] of Object.entries(usage)) if (value !== null) counts[key as "output_tokens"] = value;
    const cachedInput = counts.cache_read_input_tokens ?? undefined;
    draft.count({
      input: (counts.input_tokens ?? 0) + (cachedInput ?? 0) + (counts.cache_creation_input_tokens ?? 0),
      output: counts.output_tokens ?? 0,
      cachedInput,
      reasoning: counts.output_tokens_details?.thinking_tokens ?? undefined,
    });
  }

  function cite(part: DraftPart, citation: Citation): void {
    part.data ??= { citations: [] };
    // A request may not name the file.
    (part.data as { citations: object[] }).citations.push({ ...citation, file_id: undefined });
    draft.cite(citation.url, citation.title ?? citation.document_title);
  }

  function fill(index: number, delta: Block): void {
    const open = blocks.findLast((each) => each.index === index);
    if (!open) return;
    const { part, block } = open;
    if (part.type === "provider") {
      open.json += delta.partial_json ?? "";
      for (const [key, value] of Object.entries(delta))
        if (isString(value) && !/^(type|partial_json)$/.test(key))
          block[key as "text"] = (block[key as "text"] ?? "") + value;
      return;
    }
    draft.write(part, part.type === "text" ? delta.text : (delta.thinking ?? delta.partial_json));
    if (delta.signature) part.data = { signature: ((part.data as Block)?.signature ?? "") + delta.signature };
    if (delta.citation) cite(part, delta.citation);
  }

  function start(given: object, index: number): void {
    const block = given as Block;
    const { type, id, name, caller } = block;
    // Kept, it would be sent back with every later request, and refused.
    if (!isString(type)) throw providerError("A block of the reply has no type.");
    const part = draft.add(
      type === "tool_use"
        ? { type: "tool-call", id, name, data: caller && caller.type !== "direct" ? { caller } : undefined }
        : type === "text" || type === "thinking"
          ? { type: type === "text" ? type : "reasoning" }
          : { type: type === "redacted_thinking" ? "reasoning" : "provider", data: block },
    );
    blocks.push({ index, part, block, json: "" });
    if (part.data) return;
    fill(index, block);
    for (const citation of block.citations ?? []) cite(part, citation);
  }

  function close(): true {
    if (reason === "schema_enforcement_failed") throw providerError(reason);
    draft.finish = finishes[reason as string] ?? "stop";
    for (const { part, block, json } of blocks) {
      // Input that came whole, and not in deltas.
      if (part.type === "tool-call" && !part.text && Object.keys(block.input ?? {}).length > 0)
        draft.write(part, JSON.stringify(block.input));
      if (!json) continue;
      const input = parseJson(json);
      if (isObject(input)) block.input = input;
      else draft.parts.splice(draft.parts.indexOf(part), 1);
    }
    return true;
  }

  return (event, plain) => {
    if (event.type === "content_block_delta") fill(event.index, event.delta as Block);
    else if (event.type === "content_block_start") start(event.content_block, event.index);
    else if (event.type === "message_stop") return close();
    else if (event.type === "message_delta") {
      reason = event.delta?.stop_reason ?? reason;
      count(event.usage);
    } else if (event.type === "message_start" || plain) {
      const message = plain ? (event as Message) : (event as { message?: Message }).message;
      count(message?.usage);
      message?.content?.forEach(start);
      reason = message?.stop_reason;
      if (plain && message?.content) return close();
    }
    return false;
  };
}
