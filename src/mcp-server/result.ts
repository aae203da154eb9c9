import type { CallToolResult, ContentBlock } from "@modelcontextprotocol/server";
import type { Part, ToolMessage } from "../core/types/messages.ts";
import { isObject, parseJson } from "../core/util/json.ts";

const PAUSED =
  "[denied: this call, or a step of it, needs a person's approval or answer, which this server cannot ask for. " +
  "That step did not run]";

/** `data` stays behind: it is for a page, and a client would show it to a model. */
export function toResult({ status, content: parts }: ToolMessage): CallToolResult {
  if (status === "pending") return { isError: true, content: [{ type: "text", text: PAUSED }] };
  const content = parts.flatMap(toBlocks);
  if (status !== "ok") return { isError: true, content };
  const [only, ...others] = content;
  const value = only?.type === "text" && others.length === 0 ? parseJson(only.text) : undefined;
  return isObject(value) ? { content, structuredContent: value } : { content };
}

function toBlocks(part: Part, at: number): ContentBlock[] {
  if (part.type === "text") return [{ type: "text", text: part.text }];
  if (part.type !== "file") return [];
  const { mediaType: mimeType, url, name = `file-${at + 1}` } = part;
  const data = /^data:[^,]*;base64,(.*)$/s.exec(url)?.[1];
  if (data === undefined) return [{ type: "resource_link", uri: url, name, mimeType }];
  if (mimeType.startsWith("image/")) return [{ type: "image", data, mimeType }];
  if (mimeType.startsWith("audio/")) return [{ type: "audio", data, mimeType }];
  return [{ type: "resource", resource: { uri: `attachment:${encodeURIComponent(name)}`, mimeType, blob: data } }];
}
