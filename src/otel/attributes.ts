import type { Attributes } from "@opentelemetry/api";
import {
  type AssistantMessage,
  type Finish,
  type Message,
  type ModelRequest,
  type Part,
  textOf,
  type Usage,
} from "../core/index.ts";

const finishReasons: Partial<Record<Finish, string>> = { "tool-calls": "tool_call", refusal: "content_filter" };

export function finishReason({ finish = "stop" }: AssistantMessage): string {
  return finishReasons[finish] ?? finish;
}

export function requestAttributes({ model, settings, output }: ModelRequest): Attributes {
  return {
    "gen_ai.request.model": model.id,
    "gen_ai.request.stream": true,
    "gen_ai.request.temperature": settings.temperature,
    "gen_ai.request.top_p": settings.topP,
    "gen_ai.request.max_tokens": settings.maxOutputTokens,
    "gen_ai.request.stop_sequences": settings.stop && [...settings.stop],
    "gen_ai.output.type": output && "json",
  };
}

export function usageAttributes(usage: Usage | undefined): Attributes {
  return {
    "gen_ai.usage.input_tokens": usage?.input,
    "gen_ai.usage.output_tokens": usage?.output,
    "gen_ai.usage.cache_read.input_tokens": usage?.cachedInput,
    "gen_ai.usage.cache_creation.input_tokens": usage?.cacheWrite,
    "gen_ai.usage.reasoning.output_tokens": usage?.reasoning,
    "isolane.usage.cost": usage?.cost,
  };
}

export function inputContent({
  messages,
  instructions,
  tools,
}: Pick<ModelRequest, "messages"> & Partial<ModelRequest>): Attributes {
  const definitions = tools?.map(({ inputSchema, ...tool }) => ({
    type: "function",
    ...tool,
    parameters: inputSchema,
  }));
  return {
    "gen_ai.system_instructions": instructions && JSON.stringify([{ type: "text", content: instructions }]),
    "gen_ai.input.messages": JSON.stringify(messages.map(toMessage)),
    "gen_ai.tool.definitions": definitions?.length ? JSON.stringify(definitions) : undefined,
  };
}

export function outputContent(reply: AssistantMessage): Attributes {
  return { "gen_ai.output.messages": JSON.stringify([{ ...toMessage(reply), finish_reason: finishReason(reply) }]) };
}

function toMessage(message: Message): object {
  const { role, content } = message;
  if (role === "tool")
    return { role, parts: [{ type: "tool_call_response", id: message.callId, response: textOf(message) }] };
  // An inner middleware may give content as a plain string.
  return { role, parts: typeof content === "string" ? [{ type: "text", content }] : content.flatMap(toPart) };
}

/** Signatures, provider data and the bytes of files stay out. */
function toPart(part: Part): object[] {
  if (part.type === "text" || part.type === "reasoning") return [{ type: part.type, content: part.text }];
  if (part.type === "tool-call") return [{ type: "tool_call", id: part.id, name: part.name, arguments: part.input }];
  if (part.type !== "file") return [];
  const media = { mime_type: part.mediaType, modality: /^(image|audio|video)/.exec(part.mediaType)?.[0] ?? "document" };
  return [
    /^https?:/.test(part.url) ? { type: "uri", ...media, uri: part.url } : { type: "blob", ...media, content: "" },
  ];
}
