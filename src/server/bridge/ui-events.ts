import { textOf } from "../../core/messages/read.ts";
import type { Event } from "../../core/types/events.ts";
import type {
  FilePart,
  Json,
  Message,
  OmittedFile,
  Pending,
  SourcePart,
  ToolCall,
  ToolMessage,
  UserMessage,
} from "../../core/types/messages.ts";
import { isObject } from "../../core/util/json.ts";
import { isNotice } from "../../session/background/notices.ts";

type Kind = "text" | "reasoning";
export type End = Extract<Event, { type: "end" }>;

/** A run as other protocols tell it: steps and blocks of text that open and close, and only whole calls. */
export type UiStreamEvent =
  | Readonly<
      | { type: "step-open" | "step-close" | "retry" }
      | { type: "open" | "close"; kind: Kind; id: string }
      | { type: "delta"; kind: Kind; id: string; text: string }
      | { type: "call"; call: ToolCall; messageId: string }
      | { type: "attachment"; part: FilePart | SourcePart; id: string }
      | { type: "omitted"; files: readonly OmittedFile[] }
      | { type: "notice"; notice: NoticeData }
      | { type: "progress"; callId: string; data: Json }
      // A result from inside a sub-agent has the call id that `pending` gives it.
      | { type: "result"; result: ToolMessage }
    >
  | End;

/** What a notice is about, with its words. These protocols have no role for it, so it travels as data. */
export type NoticeData = Readonly<Record<string, unknown>>;

export function noticeIn(message: Message): NoticeData | undefined {
  return isNotice(message) ? { ...(message as UserMessage).notice, id: message.id, text: textOf(message) } : undefined;
}

/** A background call's approval pauses nothing, and these clients would send no more input until it was answered. */
export function pausing(pending: readonly Pending[]): Pending[] {
  return pending.filter(({ background }) => !background);
}

function innerResult(callId: string, data: Json): ToolMessage | undefined {
  const event = (isObject(data) ? data : {}) as Event;
  if (event.type === "tool-progress") return innerResult(`${callId}/${event.callId}`, event.data);
  if (event.type !== "message" || event.message?.role !== "tool") return undefined;
  return { ...event.message, callId: `${callId}/${event.message.callId}` };
}

/** Turns a run's events into a UI stream's, one at a time. A message that comes again, or its pieces, gives none. */
export class UiEventConverter {
  readonly #settled = new Set<string>();
  readonly #blockIds = new Set<string>();
  #step: { readonly id: string; readonly streamed: Set<Kind> } | undefined;
  #block: { readonly kind: Kind; readonly id: string } | undefined;
  #out: UiStreamEvent[] = [];

  convert(event: Event): UiStreamEvent[] {
    this.#out = [];
    if (event.type === "step") this.#openStep(event.messageId);
    else if (event.type === "message") this.#settle(event.message);
    else if (event.type === "text" || event.type === "reasoning") {
      this.#step?.streamed.add(event.type);
      this.#write(event.type, event.text);
    } else if (event.type === "retry") {
      this.#closeBlock();
      this.#step?.streamed.clear();
      this.#out.push({ type: "retry" });
    } else if (event.type === "tool-progress") {
      const result = innerResult(event.callId, event.data);
      this.#out.push({ type: "progress", callId: event.callId, data: event.data });
      if (result) this.#out.push({ type: "result", result });
    } else if (event.type === "end") {
      this.#closeStep();
      this.#out.push({ ...event, pending: pausing(event.pending) });
    }
    return this.#out;
  }

  #closeBlock(): void {
    if (this.#block) this.#out.push({ type: "close", ...this.#block });
    this.#block = undefined;
  }

  #closeStep(): void {
    this.#closeBlock();
    if (this.#step) this.#out.push({ type: "step-close" });
    this.#step = undefined;
  }

  #openStep(id: string): void {
    if (this.#step?.id === id) return;
    this.#closeStep();
    if (this.#settled.has(id)) return;
    this.#step = { id, streamed: new Set() };
    this.#out.push({ type: "step-open" });
  }

  #write(kind: Kind, text: string): void {
    if (!this.#step || !text) return;
    if (this.#block?.kind !== kind) {
      this.#closeBlock();
      // A step's first text has its message's id, which its calls name as their parent.
      const { id } = this.#step;
      this.#block = { kind, id: kind === "text" && !this.#blockIds.has(id) ? id : `${id}:${this.#blockIds.size}` };
      this.#blockIds.add(this.#block.id);
      this.#out.push({ type: "open", ...this.#block });
    }
    this.#out.push({ type: "delta", ...this.#block, text });
  }

  #settle(message: Message): void {
    if (this.#settled.has(message.id)) return;
    const notice = noticeIn(message);
    if (notice) this.#out.push({ type: "notice", notice });
    if (message.role === "tool") this.#settleResult(message);
    if (message.role === "assistant") this.#settleReply(message);
    if (message.role !== "tool" || message.status !== "pending") this.#settled.add(message.id);
  }

  #settleResult(result: ToolMessage): void {
    this.#out.push({ type: "result", result });
    if (result.status === "pending") return;
    result.content.forEach((part, at) => {
      if (part.type === "source") this.#out.push({ type: "attachment", part, id: `${result.id}/${at}` });
    });
  }

  #settleReply({ id, content, omitted }: Extract<Message, { role: "assistant" }>): void {
    this.#openStep(id);
    // A follower on another server has had no pieces.
    for (const part of content) {
      if ((part.type === "text" || part.type === "reasoning") && !this.#step?.streamed.has(part.type))
        this.#write(part.type, part.text);
    }
    this.#closeBlock();
    content.forEach((part, at) => {
      if (part.type === "tool-call") this.#out.push({ type: "call", call: part, messageId: id });
      if (part.type === "file" || part.type === "source")
        this.#out.push({ type: "attachment", part, id: `${id}/${at}` });
    });
    if (omitted?.length) this.#out.push({ type: "omitted", files: omitted });
    this.#closeStep();
  }
}
