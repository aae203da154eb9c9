import type { Message, RawMessageStreamEvent } from "@anthropic-ai/sdk/resources/messages";
import { AgentError, type Finish } from "../core/index.ts";
import { type Draft, type DraftPart, PAUSED, providerError, type ReplyReader, slipError } from "../provider/index.ts";
import type { ContainerRecord } from "./container.ts";
import { type Counts, contextTokensOf, usageOf } from "./usage.ts";

type Citation = { url?: string; title?: string; document_title?: string };

/** A block or a delta, loosely: unknown kinds of both must pass. */
type Block = Partial<Record<"type" | "id" | "name" | "text" | "thinking" | "signature" | "partial_json", string>> & {
  input?: object;
  caller?: { type: string };
  citation?: Citation;
  citations?: Citation[];
};

/** A block while it streams. `json` collects the input of a tool that the provider runs. */
type OpenBlock = { index: number; part: DraftPart; block: Block; json: string };

/** One reply while it is read. */
interface Reading {
  readonly draft: Draft;
  /** They are closed only at the end, since llama.cpp leaves every block open until then. */
  readonly blocks: OpenBlock[];
  readonly counts: Counts;
  messageId?: string;
  stopReason?: string | null;
  container?: string;
}

const finishes: Record<string, Finish> = {
  max_tokens: "length",
  model_context_window_exceeded: "length",
  refusal: "refusal",
  pause_turn: PAUSED,
};

/** A later count replaces an earlier one, field by field. */
function count({ draft, counts }: Reading, usage: object | undefined): void {
  if (!usage) return;
  for (const [key, value] of Object.entries(usage)) if (value !== null) counts[key as "output_tokens"] = value;
  draft.count(usageOf(counts));
  draft.contextTokens = contextTokensOf(counts);
}

function cite(draft: Draft, part: DraftPart, citation: Citation): void {
  part.data ??= { citations: [] };
  // The citation goes back with its text, and a request may not have `file_id` in it.
  (part.data as { citations: object[] }).citations.push({ ...citation, file_id: undefined });
  draft.cite(citation.url, citation.title ?? citation.document_title);
}

/** A provider's own block goes back whole, so each text in a delta is appended to the field of the same name. */
function extendProviderBlock(open: OpenBlock, { type, partial_json, ...fields }: Block): void {
  open.json += partial_json ?? "";
  for (const [key, value] of Object.entries(fields))
    if (typeof value === "string") open.block[key as "text"] = (open.block[key as "text"] ?? "") + value;
}

function applyDelta({ draft, blocks }: Reading, index: number, delta: Block): void {
  const open = blocks.findLast((each) => each.index === index);
  if (!open) return;
  const { part } = open;
  if (part.type === "provider") {
    extendProviderBlock(open, delta);
    return;
  }
  draft.write(part, part.type === "text" ? delta.text : (delta.thinking ?? delta.partial_json));
  if (delta.signature) part.data = { signature: ((part.data as Block)?.signature ?? "") + delta.signature };
  if (delta.citation) cite(draft, part, delta.citation);
}

function partFor(block: Block): DraftPart {
  const { type, id, name, caller } = block;
  // Kept, it would be sent back with every later request, and refused.
  if (typeof type !== "string") throw providerError("A block of the reply has no type.");
  if (type === "tool_use")
    return { type: "tool-call", id, name, data: caller && caller.type !== "direct" ? { caller } : undefined };
  if (type === "text") return { type };
  if (type === "thinking") return { type: "reasoning" };
  return { type: type === "redacted_thinking" ? "reasoning" : "provider", data: block };
}

function startBlock(reading: Reading, block: Block, index: number): void {
  const part = reading.draft.add(partFor(block));
  reading.blocks.push({ index, part, block, json: "" });
  if (part.data) return;
  applyDelta(reading, index, block);
  for (const citation of block.citations ?? []) cite(reading.draft, part, citation);
}

function closeBlock(draft: Draft, { part, block, json }: OpenBlock): void {
  // Input that came whole, and not in deltas.
  if (part.type === "tool-call" && !part.text && Object.keys(block.input ?? {}).length > 0)
    draft.write(part, JSON.stringify(block.input));
  if (!json) return;
  try {
    block.input = { ...JSON.parse(json) };
  } catch {
    // A provider's call that was cut off inside its input cannot go back.
    draft.parts.splice(draft.parts.indexOf(part), 1);
  }
}

function close({ draft, blocks, stopReason, container }: Reading): void {
  if (stopReason === "schema_enforcement_failed") throw providerError(stopReason);
  if (stopReason === "tool_use" && !blocks.some(({ part }) => part.type === "tool-call" || part.type === "provider"))
    throw slipError("The model stopped to call a tool, and made no call.");
  draft.finish = finishes[stopReason as string] ?? "stop";
  if (container) draft.native = [{ container } satisfies ContainerRecord];
  for (const open of blocks) closeBlock(draft, open);
}

/** A whole message, or the start of a streamed one. A call that the provider's code makes comes whole in either. */
function readMessage(reading: Reading, message: Message | undefined): void {
  if (reading.blocks.length > 0) {
    // A proxy may repeat the start, or begin a second try in the middle of the first, whose calls are then half written.
    if (message?.id === reading.messageId) return;
    throw new AgentError("network", "A second reply began inside the first.", { retryable: true });
  }
  reading.messageId = message?.id;
  count(reading, message?.usage);
  for (const [index, block] of message?.content?.entries() ?? []) startBlock(reading, block as Block, index);
  reading.stopReason = message?.stop_reason;
  reading.container = message?.container?.id ?? reading.container;
}

/** True after the last event. */
function readEvent(reading: Reading, event: RawMessageStreamEvent): boolean {
  if (event.type === "content_block_delta") applyDelta(reading, event.index, event.delta as Block);
  else if (event.type === "content_block_start") startBlock(reading, event.content_block as Block, event.index);
  else if (event.type === "message_start") readMessage(reading, event.message);
  else if (event.type === "message_stop") close(reading);
  else if (event.type === "message_delta") {
    reading.stopReason = event.delta?.stop_reason ?? reading.stopReason;
    reading.container = event.delta?.container?.id ?? reading.container;
    count(reading, event.usage);
  }
  return event.type === "message_stop";
}

/** `container` is the one that the request named. It stays the turn's unless the reply names another. */
export function anthropicReader(draft: Draft, container: string | undefined): ReplyReader {
  const reading: Reading = { draft, blocks: [], counts: {}, container };
  return {
    event: (event: RawMessageStreamEvent) => readEvent(reading, event),
    whole(message: Message) {
      readMessage(reading, message);
      if (message.content) close(reading);
    },
  };
}
