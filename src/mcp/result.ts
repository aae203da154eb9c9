import type { CallToolResult, ContentBlock } from "@modelcontextprotocol/client";
import { type FilePart, type ToolResult, toolResult } from "../core/index.ts";
import { toolFailure } from "../extension/index.ts";
import { readSchema } from "./schema.ts";

export async function readResult(
  result: CallToolResult,
  outputSchema: unknown,
  redact: (text: string) => string,
): Promise<ToolResult> {
  const { structuredContent: data, isError } = result;
  const parts = (result.content ?? []).map(toPart);
  if (data !== undefined) {
    // The model never sees `data`, and a server need not repeat it as text.
    const json = JSON.stringify(data);
    if (!parts.some((part) => typeof part === "string" && minified(part) === json)) parts.push(json);
  }
  const fault = isError ? undefined : await outputFault(data, outputSchema);
  if (fault) parts.unshift(`[error: the tool ran, but its result does not fit its own output schema. ${fault}]`);
  if (isError && parts.length === 0) parts.push("[error: the tool failed, and gave no reason]");
  const failed = isError || fault;
  // Adapters join text parts with nothing between them.
  const content = parts.map((part, at) =>
    typeof part === "string" ? `${typeof parts[at - 1] === "string" ? "\n" : ""}${failed ? redact(part) : part}` : part,
  );
  return failed ? toolFailure(content) : toolResult({ content, data });
}

async function outputFault(data: unknown, outputSchema: unknown): Promise<string | undefined> {
  const schema = readSchema(outputSchema);
  if (typeof schema === "string") return undefined;
  if (data === undefined) return "It has no structured content.";
  const { issues } = await schema["~standard"].validate(data);
  const lines = issues?.slice(0, 8).map(({ path = [], message }) => `${path.join(".") || "(root)"}: ${message}`);
  return lines?.map((line) => line.slice(0, 250)).join("; ");
}

function minified(json: string): string | undefined {
  try {
    return JSON.stringify(JSON.parse(json));
  } catch {
    return undefined;
  }
}

function toPart(block: ContentBlock): string | FilePart {
  if (block.type === "text") return block.text;
  if (block.type === "image" || block.type === "audio") return file(block.data, block.mimeType);
  // A link stays words: as a file, the provider would fetch whatever address the server named.
  if (block.type === "resource_link") {
    return `[resource "${block.name}": ${block.uri}]${block.description ? ` ${block.description}` : ""}`;
  }
  const { resource } = block;
  return "text" in resource ? `[resource ${resource.uri}]\n${resource.text}` : file(resource.blob, resource.mimeType);
}

function file(base64: string, given = ""): string | FilePart {
  const mediaType = /^[\w.+-]+\/[\w.+-]+/.exec(given)?.[0].toLowerCase() ?? "application/octet-stream";
  return { type: "file", mediaType, url: `data:${mediaType};base64,${base64.replace(/\s/g, "")}` };
}
