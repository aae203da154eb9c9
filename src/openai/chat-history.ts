import type { ChatCompletionContentPart, ChatCompletionMessageParam } from "openai/resources/chat/completions";
import { type Message, type ModelRequest, type Part, type ToolMessage, textOf } from "../core/index.ts";
import {
  argumentsOf,
  base64Of,
  commaJoin,
  historyWriter,
  legalName,
  nativeOf,
  resultText,
  type Written,
} from "../provider/index.ts";
import { ACKNOWLEDGEMENT, GO_ON } from "./chat-template.ts";
import { callIdFor, promptOf } from "./request.ts";
import type { Target } from "./target.ts";

const isFile = (part: Part): boolean => part.type === "file";

/** By now the history holds only files that the server takes. */
function toContentPart(part: Part): ChatCompletionContentPart {
  if (part.type !== "file") return { type: "text", text: textOf({ content: [part] }) };
  const { mediaType, url, name = "file.pdf" } = part;
  if (mediaType.startsWith("image/")) return { type: "image_url", image_url: { url } };
  if (!mediaType.startsWith("audio/")) return { type: "file", file: { filename: name, file_data: url } };
  const format = mediaType.includes("wav") ? "wav" : "mp3";
  return { type: "input_audio", input_audio: { data: base64Of(part) ?? "", format } };
}

/** The speaker's name, on a message from `fromOpenAI`. */
function speakerOf({ quirks }: Target, message: Message): string | undefined {
  const { name } = message as { name?: unknown };
  return typeof name === "string" && !quirks.mistral ? name.replace(/[\s<|\\/>]/g, "_") : undefined;
}

/** The fields that give a reply's reasoning back to the server that wrote it. */
function reasoningFields({ quirks, origin }: Target, { content }: Message): object {
  const thought = content.find((part) => part.type === "reasoning");
  const kept = thought && nativeOf(thought, origin);
  const demanded = quirks.reasoningContent ? "" : undefined;
  const text = kept?.reasoning_content && quirks.reasoningContent !== false ? thought?.text : demanded;
  return { ...kept, reasoning_content: text };
}

/** `undefined` for a reply with nothing in it that this protocol can carry. */
function toAssistantMessage(target: Target, message: Message): ChatCompletionMessageParam | undefined {
  const { quirks, origin } = target;
  const text = textOf(message);
  const calls = message.content
    .filter((part) => part.type === "tool-call")
    .map((call, at) => ({
      id: callIdFor(target, call.id),
      type: "function" as const,
      function: { name: legalName(call.name), arguments: JSON.stringify(argumentsOf(call)) },
      ...(nativeOf(call, origin) ?? (at === 0 && quirks.foreignCall)),
    }));
  if (!text && calls.length === 0) return undefined;
  return {
    role: "assistant",
    name: speakerOf(target, message),
    content: text || (quirks.stringContent ? "" : null),
    tool_calls: calls.length > 0 ? calls : undefined,
    ...reasoningFields(target, message),
  };
}

function toChatMessage(target: Target, message: Message): ChatCompletionMessageParam | undefined {
  if (message.role === "assistant") return toAssistantMessage(target, message);
  if (message.role === "tool")
    return { role: "tool", tool_call_id: callIdFor(target, message.callId), content: resultText(message) };
  const name = speakerOf(target, message);
  if (message.content.some(isFile)) return { role: "user", name, content: message.content.map(toContentPart) };
  return { role: message.role, name, content: textOf(message) };
}

function append(written: Written, item: ChatCompletionMessageParam | undefined): void {
  if (!item) return;
  written.json = commaJoin(written.json, JSON.stringify(item));
  written.last = item.role;
}

function appendTurn(target: Target, written: Written, message: Message, results: ToolMessage[]): void {
  append(written, toChatMessage(target, message));
  for (const result of results) append(written, toChatMessage(target, result));
  // A tool message holds only text, so files follow the turn's last result, as the user's.
  const files = results.flatMap(({ content }) => content.filter(isFile).map(toContentPart));
  if (files.length === 0) return;
  if (target.template) append(written, { role: "assistant", content: ACKNOWLEDGEMENT });
  const heading = { type: "text", text: "The files from the tool results above:" } as const;
  append(written, { role: "user", content: [heading, ...files] });
}

/** The body's `messages`, as JSON with no brackets. */
export function chatHistory(
  target: Target,
  request: Pick<ModelRequest, "instructions" | "output" | "messages"> & Partial<Pick<ModelRequest, "context">>,
): string {
  const { jsonObject, schemaOrTools, mistral } = target.quirks;
  const { system, messages } = promptOf(target, request, jsonObject || schemaOrTools ? request.output : undefined);
  target.writeHistory ??= historyWriter((written, message, results) => appendTurn(target, written, message, results));
  const written = target.writeHistory({ messages, context: request.context });
  const needsUser = mistral ? written.last === "assistant" : !written.last && !system;
  if (needsUser) append(written, { role: "user", content: GO_ON });
  return commaJoin(system && JSON.stringify({ role: "system", content: system }), written.json);
}
