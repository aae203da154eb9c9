import type { Message, Part, ToolMessage } from "../core/index.ts";
import type { CallMade, TranscriptLine } from "./types.ts";

/** Each call with its result. A call's result comes after it, in the same order. */
function callsWithResults(messages: readonly Message[]): Map<ToolMessage, CallMade> {
  const calls = new Map<ToolMessage, CallMade>();
  const open = new Map<string, Extract<Part, { type: "tool-call" }>>();
  for (const message of messages) {
    for (const part of message.content) if (part.type === "tool-call") open.set(part.id, part);
    if (message.role !== "tool") continue;
    const { callId: id, name, status, repairedInput } = message;
    calls.set(message, { id, name, input: repairedInput ?? open.get(id)?.input ?? null, status });
  }
  return calls;
}

/** The calls whose results are among `newMessages`. */
export function callsOf(messages: readonly Message[], newMessages: readonly Message[]): CallMade[] {
  const isNew = new Set(newMessages.map(({ id }) => id));
  return [...callsWithResults(messages)].filter(([result]) => isNew.has(result.id)).map(([, call]) => call);
}

/** It holds nothing random, so a judge's request is the same in every run, and can be replayed. */
export function transcriptOf(messages: readonly Message[]): TranscriptLine[] {
  const calls = callsWithResults(messages);
  return messages.flatMap((message): TranscriptLine[] => {
    const text = message.content.map(textOfPart).join("");
    if (message.role !== "tool") return text ? [{ role: message.role, text }] : [];
    const { name, input, status } = calls.get(message) as CallMade;
    return [{ role: "tool", name, input, status, text }];
  });
}

function textOfPart(part: Part): string {
  if (part.type === "file") return `[file: ${part.name ?? part.mediaType}]`;
  return part.type === "text" ? part.text : "";
}
