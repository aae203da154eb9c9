import type {
  ResponseInputContent,
  ResponseInputItem,
  ResponseOutputMessage,
} from "openai/resources/responses/responses";
import { type Message, type ModelRequest, type Part, type ToolMessage, textOf } from "../core/index.ts";
import { argumentsOf, commaJoin, historyWriter, legalName, nativeOf, resultText } from "../provider/index.ts";
import { GO_ON } from "./chat-template.ts";
import { callIdFor, promptOf } from "./request.ts";
import type { Target } from "./target.ts";

const CALL_ID = /^[\w-]{1,64}$/;

/** A part's `native.data`. All of a reasoning or provider-run item; of a message or a call, what its part lacks. */
type Stored = Partial<Pick<ResponseOutputMessage, "id" | "phase">> & {
  type?: string;
  call_id?: string;
  caller?: { caller_id?: string };
  encrypted_content?: string;
  content?: unknown[];
};

const isFile = (part: Part): boolean => part.type === "file";

/** By now the history holds only files that the server takes. */
function toContentPart(part: Part): ResponseInputContent {
  if (part.type !== "file") return { type: "input_text", text: textOf({ content: [part] }) };
  const { url, mediaType, name } = part;
  if (mediaType.startsWith("image/")) return { type: "input_image", image_url: url, detail: "auto" };
  if (!url.startsWith("data:")) return { type: "input_file", file_url: url };
  return { type: "input_file", filename: name ?? (mediaType.endsWith("pdf") ? "file.pdf" : "file"), file_data: url };
}

function messageItem(text: string, phase: Stored["phase"], id: string | undefined): ResponseInputItem {
  const message = { type: "message", role: "assistant", phase } as const;
  if (!id) return { ...message, content: text };
  return { ...message, id, status: "completed", content: [{ type: "output_text", text, annotations: [] }] };
}

/**
 * Whether a provider's item is a call that waits for the client, such as a local shell's. It has no output, and would
 * be refused. A program is not one: it waits for our own calls, and its output comes in a later reply.
 */
function isUnanswered(item: Stored, all: readonly (Stored | undefined)[]): boolean {
  const { call_id: id, type = "" } = item;
  if (!id || type === "program_output") return false;
  return !all.some((other) => other !== item && (other?.call_id === id || other?.caller?.caller_id === id));
}

/** The server refuses reasoning without the item after it, and an item's id without the reasoning before it. */
function replyItems(target: Target, { content }: Message): ResponseInputItem[] {
  const stored = content.map((part) => nativeOf<Stored>(part, target.origin));
  const items: unknown[] = [];
  let waitingReasoning: Stored[] = [];
  /** `sent`: the reasoning so far goes back, and so may the ids after it. `lost`: some item could not go back. */
  let reasoning: "none" | "sent" | "lost" = "none";
  const add = (item: unknown): void => void items.push(...waitingReasoning.splice(0), item);

  for (const [at, part] of content.entries()) {
    const item = stored[at];
    const id = reasoning === "sent" ? item?.id : undefined;
    // Commentary that was read as reasoning has a message's data, which has no type.
    if (part.type === "text" || (part.type === "reasoning" && item && !item.type)) {
      if (item ? part.text : part.text.trim()) add(messageItem(part.text, item?.phase, id));
    } else if (part.type === "reasoning") {
      // With neither of these the id points to nothing, as the server has stored nothing.
      if (item?.encrypted_content || item?.content?.length) {
        waitingReasoning.push(item);
        if (reasoning === "none") reasoning = "sent";
      } else reasoning = "lost";
    } else if (part.type === "tool-call") {
      const call = { call_id: callIdFor(target, part.id, CALL_ID), name: legalName(part.name) };
      add({ ...item, id, type: "function_call", ...call, arguments: JSON.stringify(argumentsOf(part)) });
    } else if (part.type === "provider") {
      if (item && reasoning !== "lost" && !isUnanswered(item, stored)) add(item);
      else {
        waitingReasoning = [];
        reasoning = "lost";
      }
    }
  }
  return items as ResponseInputItem[];
}

function resultItem(target: Target, result: ToolMessage, reply: Message): ResponseInputItem {
  const text = resultText(result);
  const files = result.content.filter(isFile);
  const parts: Part[] = text ? [{ type: "text", text }, ...files] : files;
  // The result of a call that a program made names that program too.
  const call = reply.content.find((part) => part.type === "tool-call" && part.id === result.callId);
  const caller = call && nativeOf<Stored>(call, target.origin)?.caller;
  return {
    type: "function_call_output",
    call_id: callIdFor(target, result.callId, CALL_ID),
    output: files.length > 0 ? parts.map(toContentPart) : text,
    ...(caller?.caller_id && { caller }),
  } as ResponseInputItem;
}

function itemsOf(target: Target, message: Message): ResponseInputItem[] {
  if (message.role === "assistant") return replyItems(target, message);
  if (message.role === "tool") return [resultItem(target, message, message)];
  if (message.content.some(isFile)) return [{ role: "user", content: message.content.map(toContentPart) }];
  return [{ role: message.role, content: textOf(message) }];
}

/** An unknown server may pass over `text.format`, so it is told the schema in words too. */
export function responsesPrompt(target: Target, request: ModelRequest): ReturnType<typeof promptOf> {
  const { schemaOrTools, host } = target.quirks;
  return promptOf(target, request, schemaOrTools || !host ? request.output : undefined);
}

/** The body's `input`, as JSON with no brackets. */
export function responsesHistory(target: Target, request: ModelRequest): string {
  const { messages } = responsesPrompt(target, request);
  target.writeHistory ??= historyWriter((written, message, results) => {
    const items = [...itemsOf(target, message), ...results.map((result) => resultItem(target, result, message))];
    written.json = commaJoin(written.json, JSON.stringify(items).slice(1, -1));
  });
  const { json } = target.writeHistory({ messages, context: request.context });
  return json || JSON.stringify({ role: "user", content: GO_ON });
}
