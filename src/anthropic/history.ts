import type { ContentBlockParam, ToolResultBlockParam } from "@anthropic-ai/sdk/resources/messages";
import { textPart } from "../core/messages/read.ts";
import type { FilePart, Message, Part } from "../core/types/messages.ts";
import type { ModelRequest } from "../core/types/model.ts";
import { argumentsOf, fileNote, historyWriter, legalId, legalName, nativeOf, resultText } from "../provider/history.ts";
import { alternating, base64Of, isOpening, listed, spoken } from "../provider/turns.ts";
import { PAUSED } from "./pause.ts";

/** In characters of base64. A PDF shares its request's 32 MB with the rest of the conversation. */
const MAX_IMAGE = 5 * 2 ** 20;
const MAX_PDF = 30e6;

function toFile(part: FilePart): ContentBlockParam | undefined {
  const { url, mediaType } = part;
  const image = /^image\/(png|jpeg|gif|webp)$/.test(mediaType);
  const data = base64Of(part);
  const fits = data ? data.length <= (image ? MAX_IMAGE : MAX_PDF) : /^https?:/.test(url);
  if (!fits || !(image || mediaType === "application/pdf")) return undefined;
  const source = <Type>() =>
    data ? { type: "base64" as const, media_type: mediaType as Type, data } : { type: "url" as const, url };
  return image
    ? { type: "image", source: source<"image/png">() }
    : { type: "document", source: source<"application/pdf">(), title: part.name || undefined };
}

/** The id that pairs a call of the provider's own tools with its result. */
function pairId(part: Part, origin: string): string | undefined {
  const block = part.type === "provider" ? nativeOf<Record<string, string>>(part, origin) : undefined;
  return block?.type?.endsWith("tool_use") ? block.id : block?.tool_use_id;
}

function toBlocks(message: Message, parts: readonly Part[], origin: string): ContentBlockParam[] {
  const toBlock = (part: Part): ContentBlockParam | undefined => {
    const native = nativeOf<object>(part, origin);
    if (part.type === "text")
      return part.text.trim() ? { type: "text", text: spoken(message, part.text), ...native } : undefined;
    if (part.type === "file")
      return (message.role !== "assistant" && toFile(part)) || { type: "text", text: fileNote(part) };
    if (part.type === "tool-call")
      return {
        type: "tool_use",
        id: legalId(part.id),
        name: legalName(part.name),
        input: argumentsOf(part),
        ...native,
      };
    const signed = native && part.type === "reasoning" && "signature" in native;
    return signed
      ? { type: "thinking", thinking: part.text, signature: native.signature as string }
      : (native as ContentBlockParam | undefined);
  };
  const blocks = parts.map(toBlock).filter(Boolean) as ContentBlockParam[];
  // Thinking that led to nothing, in a reply that was cut off, is refused.
  while (blocks.at(-1)?.type.endsWith("thinking")) blocks.pop();
  return blocks;
}

function toJsonBlocks(message: Message, origin: string): string {
  const parts = message.content;
  if (message.role !== "tool") return listed(toBlocks(message, parts, origin));
  const failed = message.status !== "ok";
  const text = resultText(message);
  const files = parts.filter(({ type }) => type === "file");
  // An error may not be empty.
  const content = toBlocks(message, [textPart(failed && !text.trim() ? message.status : text), ...files], origin);
  const result: ToolResultBlockParam = {
    type: "tool_result",
    tool_use_id: legalId(message.callId),
    content: content.length > 0 ? (content as ToolResultBlockParam["content"]) : undefined,
    is_error: failed || undefined,
  };
  return JSON.stringify(result);
}

/** The calls of the provider's own tools, and their results, whose other half is not in the same message. */
function halvesOf({ content }: Message, origin: string): Part[] {
  const ids = content.map((part) => pairId(part, origin));
  return content.filter((_, at) => ids[at] && ids.indexOf(ids[at]) === ids.lastIndexOf(ids[at]));
}

/** Leaves out each half whose other half is nowhere, unless the provider is about to send that. */
function withoutOrphans(messages: readonly Message[], origin: string): Message[] {
  const halves = messages.map((message) => halvesOf(message, origin));
  const all = halves.flat();
  const latest = messages.findLastIndex(({ role }) => role !== "tool");
  return messages.map((message, at) => {
    const finish = at === latest && message.role === "assistant" && message.finish;
    // The provider finishes its own call in its next reply, but only if that follows a pause or our results directly.
    const waiting = finish === PAUSED || finish === "tool-calls";
    const orphans = (halves[at] as Part[]).filter(
      (part) =>
        !(waiting && nativeOf(part, origin)?.id) &&
        !all.some((other) => other !== part && pairId(other, origin) === pairId(part, origin)),
    );
    if (orphans.length === 0) return message;
    return { ...message, content: message.content.filter((part) => !orphans.includes(part)) };
  });
}

export function anthropicHistory(origin: string): (request: ModelRequest) => string {
  const user = '{"role":"user","content":[';
  const { say, end } = alternating(
    { user, tool: user, assistant: '{"role":"assistant","content":[' },
    '{"type":"text","text":"Continue."}',
  );
  const add: Parameters<typeof historyWriter>[0] = (written, message, results) => {
    if (isOpening(written, message)) return;
    written.doubtful ||= message.content.some((part) => part.type === "provider");
    say(written, message.role === "assistant" ? "assistant" : "user", toJsonBlocks(message, origin));
    for (const result of results) say(written, "user", toJsonBlocks(result, origin));
  };
  const write = historyWriter(add);
  // With a place of its own in the run, so that neither undoes the other's work.
  const rewrite = historyWriter(add);
  return ({ messages, context }) => {
    const written = write({ messages, context });
    if (!written.doubtful) return end(written);
    const last = messages.findLast(({ role }) => role !== "tool");
    const paused =
      last?.role === "assistant" && last.finish === PAUSED && last.content.some((part) => pairId(part, origin));
    return end(rewrite({ messages: withoutOrphans(messages, origin), context }), paused);
  };
}
