import type { ContentBlockParam, ToolResultBlockParam } from "@anthropic-ai/sdk/resources/messages";
import type { FilePart, Message, ModelRequest, Part, ToolMessage } from "../core/index.ts";
import {
  argumentsOf,
  base64Of,
  legalId,
  legalName,
  nativeOf,
  resultText,
  type TurnFormat,
  turnWriter,
} from "../provider/index.ts";
import { endsPaused, withoutUnpaired } from "./server-tools.ts";

function toFile(file: FilePart): ContentBlockParam {
  const { url, mediaType } = file;
  const data = base64Of(file);
  const source = <Type>() =>
    data ? { type: "base64" as const, media_type: mediaType as Type, data } : { type: "url" as const, url };
  return mediaType.startsWith("image/")
    ? { type: "image", source: source<"image/png">() }
    : { type: "document", source: source<"application/pdf">(), title: file.name || undefined };
}

function toBlock(part: Part, origin: string): ContentBlockParam | undefined {
  const native = nativeOf<object>(part, origin);
  switch (part.type) {
    case "text":
      return part.text.trim() ? { type: "text", text: part.text, ...native } : undefined;
    case "file":
      return toFile(part);
    case "tool-call":
      return {
        type: "tool_use",
        id: legalId(part.id),
        name: legalName(part.name),
        input: argumentsOf(part),
        ...native,
      };
    case "source":
      return undefined;
    default:
      if (part.type === "reasoning" && native && "signature" in native)
        return { type: "thinking", thinking: part.text, signature: native.signature as string };
      // Redacted thinking and the work of the provider's own tools go back as they came.
      return native as ContentBlockParam | undefined;
  }
}

function toBlocks(parts: readonly Part[], origin: string): ContentBlockParam[] {
  const blocks = parts.map((part) => toBlock(part, origin)).filter((block) => block !== undefined);
  // Thinking that led to nothing, in a reply that was cut off, is refused.
  while (blocks.at(-1)?.type.endsWith("thinking")) blocks.pop();
  return blocks;
}

function toResult(result: ToolMessage, origin: string): ToolResultBlockParam {
  const failed = result.status !== "ok";
  const said = resultText(result);
  // An error may not be empty.
  const text = failed && !said.trim() ? result.status : said;
  const content = toBlocks([{ type: "text", text }, ...result.content.filter(({ type }) => type === "file")], origin);
  return {
    type: "tool_result",
    tool_use_id: legalId(result.callId),
    content: content.length > 0 ? (content as ToolResultBlockParam["content"]) : undefined,
    is_error: failed || undefined,
  };
}

const USER = '{"role":"user","content":[';

export function anthropicHistory(origin: string): (request: ModelRequest) => string {
  const format: TurnFormat = {
    heads: { user: USER, tool: USER, assistant: '{"role":"assistant","content":[' },
    filler: { type: "text", text: "Continue." },
    translate: ({ role, content }: Message, results) => [
      [role === "assistant" ? role : "user", toBlocks(content, origin)],
      ["user", results.map((result) => toResult(result, origin))],
    ],
  };
  const write = turnWriter(format);
  // A second writer, since each remembers its last history and the two histories may differ early on.
  const writePaired = turnWriter(format);
  return (request) => {
    const turns = write(request);
    if (!turns.hasProviderParts) return turns.json;
    const { messages, context } = request;
    const paired = writePaired({ messages: withoutUnpaired(messages, origin), context });
    return endsPaused(messages, origin) ? paired.unfinished : paired.json;
  };
}
