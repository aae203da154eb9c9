import type { Event } from "../../core/types/events.ts";
import type { FilePart, Json, Message, SourcePart, ToolCall, ToolMessage } from "../../core/types/messages.ts";
import { isObject } from "../../core/util/json.ts";

type Kind = "text" | "reasoning";
export type End = Extract<Event, { type: "end" }>;

/** A run as other protocols tell it: steps and blocks of text that open and close, and only whole calls. */
export type Beat =
  | Readonly<
      | { type: "step-open" | "step-close" | "retry" }
      | { type: "open" | "close"; kind: Kind; id: string }
      | { type: "delta"; kind: Kind; id: string; text: string }
      | { type: "call"; call: ToolCall; messageId: string }
      | { type: "attachment"; part: FilePart | SourcePart; id: string }
      | { type: "progress"; callId: string; data: Json }
      // A result from inside a sub-agent has the call id that `pending` gives it.
      | { type: "result"; result: ToolMessage }
    >
  | End;

function innerResult(callId: string, data: Json): ToolMessage | undefined {
  const event = (isObject(data) ? data : {}) as Event;
  if (event.type === "tool-progress") return innerResult(`${callId}/${event.callId}`, event.data);
  if (event.type !== "message" || event.message?.role !== "tool") return undefined;
  return { ...event.message, callId: `${callId}/${event.message.callId}` };
}

/** Gives the beats of each event in turn. A message that comes again, or its pieces, gives none. */
export function openBeats(): (event: Event) => Beat[] {
  const settled = new Set<string>();
  let step: { readonly id: string; readonly streamed: Set<Kind> } | undefined;
  let block: { readonly kind: Kind; readonly id: string } | undefined;
  const blockIds = new Set<string>();
  let beats: Beat[] = [];

  function closeBlock(): void {
    if (block) beats.push({ type: "close", ...block });
    block = undefined;
  }

  function closeStep(): void {
    closeBlock();
    if (step) beats.push({ type: "step-close" });
    step = undefined;
  }

  function openStep(id: string): void {
    if (step?.id === id) return;
    closeStep();
    if (settled.has(id)) return;
    step = { id, streamed: new Set() };
    beats.push({ type: "step-open" });
  }

  function write(kind: Kind, text: string): void {
    if (!step || !text) return;
    if (block?.kind !== kind) {
      closeBlock();
      // A step's first text has its message's id, which its calls name as their parent.
      block = { kind, id: kind === "text" && !blockIds.has(step.id) ? step.id : `${step.id}:${blockIds.size}` };
      blockIds.add(block.id);
      beats.push({ type: "open", ...block });
    }
    beats.push({ type: "delta", ...block, text });
  }

  function settle(message: Message): void {
    if (settled.has(message.id)) return;
    if (message.role === "tool") beats.push({ type: "result", result: message });
    if (message.role === "assistant") {
      openStep(message.id);
      // A follower on another server has had no pieces.
      for (const part of message.content) {
        if ((part.type === "text" || part.type === "reasoning") && !step?.streamed.has(part.type))
          write(part.type, part.text);
      }
      closeBlock();
      message.content.forEach((part, at) => {
        if (part.type === "tool-call") beats.push({ type: "call", call: part, messageId: message.id });
        if (part.type === "file" || part.type === "source")
          beats.push({ type: "attachment", part, id: `${message.id}/${at}` });
      });
      closeStep();
    }
    if (message.role !== "tool" || message.status !== "pending") settled.add(message.id);
  }

  return (event) => {
    beats = [];
    if (event.type === "step") openStep(event.messageId);
    else if (event.type === "message") settle(event.message);
    else if (event.type === "text" || event.type === "reasoning") {
      step?.streamed.add(event.type);
      write(event.type, event.text);
    } else if (event.type === "retry") {
      closeBlock();
      step?.streamed.clear();
      beats.push({ type: "retry" });
    } else if (event.type === "tool-progress") {
      const result = innerResult(event.callId, event.data);
      beats.push({ type: "progress", callId: event.callId, data: event.data });
      if (result) beats.push({ type: "result", result });
    } else if (event.type === "end") {
      closeStep();
      beats.push(event);
    }
    return beats;
  };
}
