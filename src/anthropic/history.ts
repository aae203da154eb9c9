import type { ContentBlockParam, ToolResultBlockParam } from "@anthropic-ai/sdk/resources/messages";
import { textPart } from "../core/messages/read.ts";
import type { FilePart, Message, Part } from "../core/types/messages.ts";
import type { ModelRequest } from "../core/types/model.ts";
import { memo } from "../core/util/memo.ts";
import { argumentsOf, fileNote, legalId, legalName, nativeOf, resultText } from "../core/wire/history.ts";
import { base64Of, listed, spoken, type Turn, turnsOf } from "../core/wire/turns.ts";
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
  const blocks = parts.flatMap((part): ContentBlockParam | [] => {
    const native = nativeOf<object>(part, origin);
    if (part.type === "text")
      return part.text.trim() ? { type: "text", text: spoken(message, part.text), ...native } : [];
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
    if (!native) return [];
    const signed = part.type === "reasoning" && "signature" in native;
    return signed
      ? { type: "thinking", thinking: part.text, signature: native.signature as string }
      : (native as ContentBlockParam);
  });
  // Thinking that led to nothing, in a reply that was cut off, is refused.
  while (blocks.at(-1)?.type.endsWith("thinking")) blocks.pop();
  return blocks;
}

function toTurn(message: Message, parts: readonly Part[], origin: string): [Turn] {
  if (message.role !== "tool")
    return [
      { role: message.role === "assistant" ? "assistant" : "user", json: listed(toBlocks(message, parts, origin)) },
    ];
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
  return [{ role: "user", json: listed([result]) }];
}

export function anthropicHistory(origin: string): (request: ModelRequest) => string[] {
  const whole = memo((message: Message) => toTurn(message, message.content, origin));
  const unpaired = memo(({ content }: Message) => {
    const ids = content.map((part) => pairId(part, origin));
    return content.filter((_, at) => ids[at] && ids.indexOf(ids[at]) === ids.lastIndexOf(ids[at]));
  });
  return ({ messages }) => {
    const latest = messages.findLastIndex(({ role }) => role !== "tool");
    const last = messages[latest];
    const finish = last?.role === "assistant" && last.finish;
    // The provider finishes its own call in its next reply, but only if that follows a pause or our results directly.
    const waiting = finish === PAUSED || finish === "tool-calls";
    const serialise = (message: Message, at: number): [Turn] => {
      const halves = unpaired(message).filter(
        (part) =>
          !(waiting && at === latest && nativeOf(part, origin)?.id) &&
          !messages.flatMap(unpaired).some((other) => other !== part && pairId(other, origin) === pairId(part, origin)),
      );
      if (halves.length === 0) return whole(message);
      const parts = message.content.filter((part) => !halves.includes(part));
      return toTurn(message, parts, origin);
    };
    const paused = finish === PAUSED && last?.content.some((part) => pairId(part, origin));
    return turnsOf(messages, serialise, '{"type":"text","text":"Continue."}', paused).map(
      ({ role, json }) => `{"role":"${role}","content":[${json}]}`,
    );
  };
}
