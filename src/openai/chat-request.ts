import type {
  ChatCompletionContentPart,
  ChatCompletionCreateParamsStreaming,
  ChatCompletionMessageParam,
  ChatCompletionTool,
} from "openai/resources/chat/completions";
import { callsOf, textOf } from "../core/messages/read.ts";
import type { Message, Part } from "../core/types/messages.ts";
import type { ModelRequest } from "../core/types/model.ts";
import {
  argumentsOf,
  commaJoin,
  fileNote,
  historyWriter,
  legalId,
  legalName,
  nativeOf,
  resultText,
  type Written,
} from "../provider/history.ts";
import { type Quirks, takesFile } from "./servers.ts";
import { effortOf, isReasoningModel, offerOf, samplingOf, withSchema } from "./settings.ts";
import { outputFormat } from "./strict.ts";

export function chatFields(
  model: string,
  quirks: Quirks,
  request: ModelRequest,
  providerTools: readonly object[],
): Omit<ChatCompletionCreateParamsStreaming, "messages"> {
  const { settings } = request;
  const { stop } = settings;
  const { tools, choice, output } = offerOf(quirks, request);
  const thinks = isReasoningModel(model);
  const all = [
    ...tools.map(
      ({ name, description, inputSchema }): ChatCompletionTool => ({
        type: "function",
        function: { name, description, parameters: inputSchema },
      }),
    ),
    ...(providerTools as ChatCompletionTool[]),
  ];
  return {
    model,
    stream: true,
    stream_options: quirks.mistral ? undefined : { include_usage: true },
    [thinks || quirks.completionTokens ? "max_completion_tokens" : "max_tokens"]: settings.maxOutputTokens,
    reasoning_effort: effortOf(model, quirks, settings),
    ...(settings.reasoning === "none" && quirks.noReasoning),
    ...samplingOf(model, quirks, settings),
    stop: thinks || !stop?.length ? undefined : [...stop],
    ...(all.length > 0 && {
      tools: all,
      tool_choice:
        typeof choice === "object"
          ? { type: "function", function: { name: choice.name } }
          : quirks.mistral && choice === "required"
            ? ("any" as "required")
            : choice,
    }),
    ...(settings.cache && quirks.cache),
    response_format:
      output &&
      (quirks.jsonObject ? { type: "json_object" } : { type: "json_schema", json_schema: outputFormat(output) }),
  };
}

function toContent(part: Part, quirks: Quirks): ChatCompletionContentPart {
  if (part.type !== "file") return { type: "text", text: (part as { text: string }).text };
  if (takesFile(quirks, part)) {
    if (part.mediaType.startsWith("image")) return { type: "image_url", image_url: { url: part.url } };
    if (part.url.startsWith("data:"))
      return { type: "file", file: { filename: part.name ?? "file.pdf", file_data: part.url } };
  }
  return { type: "text", text: fileNote(part) };
}

/** `undefined` for a reply with nothing in it that this protocol can carry. */
export function toChatMessage(
  message: Message,
  quirks: Quirks,
  origin: string,
): ChatCompletionMessageParam | undefined {
  const idOf = (id: string): string => legalId(id, quirks.mistral ? /^[a-z\d]{9}$/i : undefined);
  const content = textOf(message);
  if (message.role === "tool")
    return { role: "tool", tool_call_id: idOf(message.callId), content: resultText(message) };
  // The speaker's name, on a message from `fromOpenAI`.
  const name = quirks.mistral ? undefined : (message as { name?: string }).name?.replace?.(/[\s<|\\/>]/g, "_");
  if (message.role !== "assistant") {
    if (!message.content.some(({ type }) => type === "file")) return { role: message.role, name, content };
    return { role: "user", name, content: message.content.map((part) => toContent(part, quirks)) };
  }
  const calls = callsOf(message).map((call, at) => ({
    id: idOf(call.id),
    type: "function" as const,
    function: { name: legalName(call.name), arguments: JSON.stringify(argumentsOf(call)) },
    ...(nativeOf(call, origin) ?? (at === 0 && quirks.foreignCall)),
  }));
  if (!content && calls.length === 0) return undefined;
  const thought = message.content.find((part) => part.type === "reasoning");
  const replay = thought && nativeOf(thought, origin);
  const reasoning = replay?.reasoning_content ? thought?.text : undefined;
  return {
    role: "assistant",
    name,
    content: content || null,
    tool_calls: calls.length > 0 ? calls : undefined,
    ...replay,
    ...{
      reasoning_content: quirks.reasoningContent === false ? undefined : (reasoning ?? (quirks.reasoningContent && "")),
    },
  };
}

export function chatHistory(
  quirks: Quirks,
  origin: string,
): (request: Pick<ModelRequest, "instructions" | "output" | "messages">) => string {
  function add(written: Written, item: ChatCompletionMessageParam | undefined): void {
    if (!item) return;
    if (quirks.mistral && written.last === "tool" && item.role !== "tool" && item.role !== "assistant")
      add(written, { role: "assistant", content: "Noted." });
    written.json = commaJoin(written.json, JSON.stringify(item));
    written.last = item.role;
  }

  const write = historyWriter((written, message, results) => {
    add(written, toChatMessage(message, quirks, origin));
    // A tool message holds only text, so files follow the turn's last result.
    const files = [{ type: "text", text: "The files from the tool results above:" }] as ChatCompletionContentPart[];
    for (const result of results) {
      add(written, toChatMessage(result, quirks, origin));
      for (const part of result.content) if (part.type === "file") files.push(toContent(part, quirks));
    }
    if (files.length > 1) add(written, { role: "user", content: files });
  });

  return (request) => {
    const system = withSchema(request.instructions, (quirks.jsonObject || quirks.schemaOrTools) && request.output);
    const written = write(request);
    const { last } = written;
    if (quirks.mistral ? last !== "user" && last !== "tool" : !last && !system)
      add(written, { role: "user", content: "Continue." });
    return commaJoin(system && JSON.stringify({ role: "system", content: system }), written.json);
  };
}
