import { textOf } from "../core/messages/read.ts";
import type { FilePart, Part, Pending, SourcePart, ToolCall, ToolMessage } from "../core/types/messages.ts";
import { parseJson } from "../core/util/json.ts";
import { PAGE_ID, type PageSnapshot } from "../server/bridge/posted.ts";
import { noticeIn, pausing } from "../server/bridge/ui-events.ts";

/** The AI SDK has one assistant message for all that follows a user's. */
export function replyId(userId: string): string {
  return `${userId}:reply`;
}

/** A result is text for the model, and a page expects the object that the tool returned. */
export function outputOf(result: ToolMessage): unknown {
  const text = textOf(result);
  return (/^[[{]/.test(text) && parseJson(text)) || text;
}

export function metadataOf({ data, background }: ToolMessage): object | undefined {
  return data === undefined && !background ? undefined : { data, background };
}

/** The same shape serves as a part and as a chunk. */
export function attachment(part: FilePart | SourcePart, sourceId: string): object[] {
  if (part.type === "file") return [{ type: "file", mediaType: part.mediaType, url: part.url }];
  return part.url ? [{ type: "source-url", sourceId, url: part.url, title: part.title }] : [];
}

function toolPart({ id, name, input }: ToolCall, result?: ToolMessage, waiting?: Pending): object {
  const part = { type: `tool-${name}`, toolCallId: id, input, providerExecuted: waiting?.type !== "result" };
  if (waiting?.type === "approval") return { ...part, state: "approval-requested", approval: { id } };
  if (waiting || !result) return { ...part, state: "input-available" };
  if (result.status === "denied") return { ...part, state: "output-denied", approval: { id, approved: false } };
  if (result.status !== "ok" && result.status !== "pending")
    return { ...part, state: "output-error", errorText: textOf(result) };
  const toolMetadata = metadataOf(result);
  return { ...part, state: "output-available", output: outputOf(result), toolMetadata };
}

export function toUiMessages({ messages, pending: all }: PageSnapshot): object[] {
  const pending = pausing(all);
  const results = new Map(messages.flatMap((message) => (message.role === "tool" ? [[message.callId, message]] : [])));
  const shown: { id: string; role: string; parts: object[] }[] = [];
  let userId = "";

  function toParts(part: Part, id: string): object[] {
    if (part.type === "text" || part.type === "reasoning") return [{ type: part.type, text: part.text }];
    if (part.type === "file") return [{ type: "file", mediaType: part.mediaType, url: part.url, filename: part.name }];
    if (part.type !== "tool-call") return part.type === "source" ? attachment(part, id) : [];
    const result = results.get(part.id);
    const sources = (result?.status === "pending" ? undefined : result)?.content.flatMap((each, at) =>
      each.type === "source" ? attachment(each, `${result?.id}/${at}`) : [],
    );
    return [
      toolPart(
        part,
        result,
        pending.find(({ call }) => call.id === part.id),
      ),
      ...(sources ?? []),
    ];
  }

  for (const message of messages) {
    const { id, role, content } = message;
    const parts = content.flatMap((part, at) => toParts(part, `${id}/${at}`));
    const notice = noticeIn(message);
    if (notice) {
      userId = id;
      shown.push({ id: replyId(id), role: "assistant", parts: [{ type: "data-notice", data: notice }] });
    } else if (role === "user") {
      userId = id;
      shown.push({ id: id.startsWith(PAGE_ID) ? id.slice(PAGE_ID.length) : id, role, parts });
    } else if (role === "assistant") {
      if (shown.at(-1)?.role !== role) shown.push({ id: replyId(userId), role, parts: [] });
      shown.at(-1)?.parts.push({ type: "step-start" }, ...parts);
      if (message.omitted?.length) shown.at(-1)?.parts.push({ type: "data-omitted", data: message.omitted });
    }
  }
  for (const waiting of pending) if (waiting.via) shown.at(-1)?.parts.push(toolPart(waiting.call, undefined, waiting));
  return shown;
}
