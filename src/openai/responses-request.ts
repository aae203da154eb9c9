import type {
  FunctionTool,
  ResponseCreateParamsStreaming,
  ResponseInputContent,
  ResponseInputItem,
  ResponseOutputMessage,
  Tool,
} from "openai/resources/responses/responses";
import { textOf } from "../core/messages/read.ts";
import type { AssistantMessage, Message, Part, TextPart } from "../core/types/messages.ts";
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
} from "../provider/history.ts";
import { type Quirks, takesFile } from "./servers.ts";
import { effortOf, offerOf, samplingOf, withSchema } from "./settings.ts";
import { outputFormat } from "./strict.ts";

const CALL_ID = /^[\w-]{1,64}$/;

/** All of a reasoning or provider-run item. Of a message or a call, what its part does not hold. */
type Kept = Partial<Pick<ResponseOutputMessage, "id" | "phase">> & {
  type?: string;
  call_id?: string;
  encrypted_content?: string;
  content?: unknown[];
};

export function responsesFields(
  model: string,
  quirks: Quirks,
  request: ModelRequest,
  providerTools: readonly object[],
): Omit<ResponseCreateParamsStreaming, "input"> {
  const { settings } = request;
  const { tools, choice, output } = offerOf(quirks, request);
  const effort = effortOf(model, quirks, settings);
  const all = [
    ...tools.map(
      ({ name, description, inputSchema }): FunctionTool => ({
        type: "function",
        name,
        description,
        parameters: inputSchema,
        strict: false,
      }),
    ),
    ...(providerTools as Tool[]),
  ];
  return {
    model,
    stream: true,
    store: false,
    include: ["reasoning.encrypted_content"],
    instructions:
      withSchema(request.instructions, (quirks.schemaOrTools || !quirks.host) && request.output) || undefined,
    max_output_tokens: settings.maxOutputTokens,
    reasoning: effort && { effort, summary: effort === "none" ? undefined : "auto" },
    ...samplingOf(model, quirks, settings),
    ...(all.length > 0 && {
      tools: all,
      tool_choice: typeof choice === "object" ? { type: "function", name: choice.name } : choice,
    }),
    text: output && { format: { type: "json_schema", ...outputFormat(output) } },
    ...(output && quirks.llamacpp && { response_format: { type: "json_schema", json_schema: outputFormat(output) } }),
  };
}

function toContent(part: Part, quirks: Quirks): ResponseInputContent {
  if (part.type !== "file") return { type: "input_text", text: (part as TextPart).text };
  const { url, mediaType, name = "file.pdf" } = part;
  if (!takesFile(quirks, part)) return { type: "input_text", text: fileNote(part) };
  if (mediaType.startsWith("image")) return { type: "input_image", image_url: url, detail: "auto" };
  return { type: "input_file", ...(url.startsWith("data:") ? { filename: name, file_data: url } : { file_url: url }) };
}

/** The server refuses reasoning without the item after it, and an item's id without the reasoning before it. */
function replyItems({ content }: AssistantMessage, origin: string): ResponseInputItem[] {
  const items: ResponseInputItem[] = [];
  let thoughts: Kept[] = [];
  let linked = false;
  let broken = false;
  const add = (item: ResponseInputItem): void => void items.push(...(thoughts.splice(0) as ResponseInputItem[]), item);
  // A call to one of the provider's client-side tools, such as a shell, has no output and would be refused.
  const answered = ({ call_id }: Kept): boolean =>
    !call_id || content.filter((part) => nativeOf<Kept>(part, origin)?.call_id === call_id).length > 1;

  for (const part of content) {
    const kept = nativeOf<Kept>(part, origin);
    const id = linked && !broken ? kept?.id : undefined;
    if (part.type === "reasoning") {
      // With neither, the id points to nothing, as the server has stored nothing.
      linked = Boolean(kept?.encrypted_content || kept?.content?.length);
      if (linked) thoughts.push(kept as Kept);
      else broken = true;
    } else if (part.type === "tool-call") {
      const call = { call_id: legalId(part.id, CALL_ID), name: legalName(part.name) };
      add({ ...kept, id, type: "function_call", ...call, arguments: JSON.stringify(argumentsOf(part)) });
    } else if (part.type === "text" && part.text) {
      const message = { type: "message", role: "assistant", phase: kept?.phase } as const;
      add(
        id
          ? {
              ...message,
              id,
              status: "completed",
              content: [{ type: "output_text", text: part.text, annotations: [] }],
            }
          : { ...message, content: part.text },
      );
    } else if (part.type === "provider") {
      if (kept && !broken && answered(kept)) add(kept as ResponseInputItem);
      else [thoughts, broken] = [[], true];
    }
  }
  return items;
}

function toItems(message: Message, quirks: Quirks, origin: string): ResponseInputItem[] {
  if (message.role === "assistant") return replyItems(message, origin);
  const files = message.content.filter((part) => part.type === "file");
  const convert = (parts: readonly Part[]): ResponseInputContent[] => parts.map((part) => toContent(part, quirks));
  if (message.role !== "tool") {
    return [
      files.length > 0
        ? { role: "user", content: convert(message.content) }
        : { role: message.role, content: textOf(message) },
    ];
  }
  const text = resultText(message);
  const output = files.length > 0 ? convert(text ? [{ type: "text", text }, ...files] : files) : text;
  return [{ type: "function_call_output", call_id: legalId(message.callId, CALL_ID), output }];
}

export function responsesHistory(quirks: Quirks, origin: string): (request: ModelRequest) => string {
  const write = historyWriter((written, message, results) => {
    const items = toItems(message, quirks, origin);
    for (const result of results) items.push(...toItems(result, quirks, origin));
    written.json = commaJoin(written.json, JSON.stringify(items).slice(1, -1));
  });
  return (request) => write(request).json || '{"role":"user","content":"Continue."}';
}
