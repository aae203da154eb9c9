import { parsePartial } from "../core/run/partial-json.ts";
import type { Event } from "../core/types/events.ts";
import type { Json, Message, Part, ToolCallPart, ToolMessage } from "../core/types/messages.ts";
import { parseExactJson } from "../core/util/exact-json.ts";
import { freeze, overlay } from "./freeze.ts";
import { omittedFiles } from "./omitted.ts";
import type { ChatCall, ChatState } from "./types.ts";

/** With more messages than this, `calls` is not copied for each change. */
const LONG_CONVERSATION = 500;
/** Longer input is parsed again only once it has grown by a share, which keeps the whole cost linear. */
const SHORT_INPUT = 4096;
const GROWTH = 1.05;

type Shown = Pick<ChatState, "messages" | "calls" | "omitted">;

/** A conversation as a page shows it. A piece replaces one part; lists are made only when they are read. */
export class Transcript {
  /** The reply that is streaming. */
  draft: { id: string; role: "assistant"; content: Part[] } | undefined;
  /** Messages were removed for an edit that the store may yet have failed to take, so only a whole list is to be trusted. */
  isCut = false;
  #messages = new Map<string, Message>();
  /** The ids of messages that only a stream has told of. The server's next list confirms or drops them. */
  readonly #streamed = new Set<string>();
  readonly #calls = new Map<string, ChatCall>();
  /** For each call that is streaming, its input as last parsed. */
  readonly #parsed = new Map<string, { length: number; partial: Json | undefined }>();
  /** The view of the settled messages, until one of them changes. */
  #settled: Shown | undefined;
  /** The ids of the calls that have changed since `#settled` was made. */
  readonly #changedCalls = new Set<string>();
  #shownCalls: Shown["calls"] | undefined;

  has(id: string | undefined): boolean {
    return this.#messages.has(id as string);
  }

  get settled(): readonly Message[] {
    return this.#settledView().messages;
  }

  /** The replay of what is known changes nothing. */
  take(event: Event): void {
    if (event.type === "message") this.#takeMessage(event.message);
    else if ("text" in event) {
      if (this.draft) this.#addPiece(event, this.draft.content);
    } else if ("callId" in event) {
      if (!/^(queued|pending|running)/.test(this.#calls.get(event.callId)?.state ?? "")) return;
      const started = { state: "running", startedAt: Date.now(), result: undefined } as const;
      this.#changeCall(event.callId, event.type === "tool-start" ? started : { progress: event.data });
    } else if (event.type === "step" || event.type === "retry" || event.type === "end") {
      // A step begins a draft, a retry empties it, and an end drops it.
      const id = event.type === "retry" ? this.draft?.id : (event as { messageId?: string }).messageId;
      this.draft = id && !this.has(id) ? { id, role: "assistant", content: [] } : undefined;
      this.#parsed.clear();
      this.#settled = undefined;
    }
  }

  /** Takes messages from the server's list. Those that were known keep their identity. */
  load(messages: readonly Message[], as: "all" | "changes" | "older"): void {
    const loaded = messages.map((message) => [message.id, this.#learn(message, true)] as const);
    if (as !== "older") this.#dropStreamed();
    if (as === "all") this.isCut = false;
    const kept = as === "all" ? [] : [...this.#messages];
    this.#messages = new Map(as === "older" ? [...loaded, ...kept] : [...kept, ...loaded]);
    this.#settled = undefined;
  }

  /** Removes that message and all after it. */
  cut(id: string | undefined): void {
    if (!this.has(id)) return;
    this.#messages = new Map([...this.#messages].slice(0, [...this.#messages.keys()].indexOf(id as string)));
    this.isCut = true;
    this.#settled = undefined;
  }

  read(): Shown {
    const { draft } = this;
    const { messages, calls, omitted } = this.#settledView();
    if (!this.#shownCalls) {
      const changed = freeze(Object.fromEntries([...this.#changedCalls].map((id) => [id, this.#shownCall(id)])));
      if (this.#changedCalls.size === 0) this.#shownCalls = calls;
      else if (messages.length > LONG_CONVERSATION) this.#shownCalls = overlay(calls, changed);
      else this.#shownCalls = Object.freeze({ ...calls, ...changed });
    }
    const streaming = draft?.content[0] ? [freeze({ ...draft, content: [...draft.content] })] : [];
    return { messages: messages.concat(streaming), calls: this.#shownCalls, omitted };
  }

  #settledView(): Shown {
    if (this.#settled) return this.#settled;
    // Results arrive as they settle, and are shown in the order of their calls.
    const withResults = (message: Message): Message[] =>
      message.role === "tool" ? [] : [message, ...this.#callsOf(message).flatMap(({ result }) => result ?? [])];
    // A reply that was never stored may share a call id with a later one, and the set shows their result once.
    const messages = [...new Set([...this.#messages.values()].flatMap(withResults))].map(freeze);
    const calls = Object.fromEntries(messages.flatMap((each) => this.#callsOf(each)).map((call) => [call.id, call]));
    this.#changedCalls.clear();
    for (const { id } of this.draft ? this.#callsOf(this.draft) : []) this.#changedCalls.add(id);
    this.#shownCalls = undefined;
    this.#settled = { messages, calls: freeze(calls), omitted: freeze(omittedFiles(messages)) };
    return this.#settled;
  }

  #shownCall(id: string): ChatCall {
    const call = this.#calls.get(id) as ChatCall;
    if (call.state !== "streaming") return call;
    const text = call.input as string;
    let parsed = this.#parsed.get(id);
    if (
      !parsed ||
      (text.length > parsed.length && text.length > (parsed.length < SHORT_INPUT ? 0 : parsed.length * GROWTH))
    ) {
      parsed = { length: text.length, partial: parsePartial(text, parseExactJson) };
      this.#parsed.set(id, parsed);
    }
    return { ...call, partial: parsed.partial };
  }

  #takeMessage(message: Message): void {
    if (!this.has(message.id)) this.#streamed.add(message.id);
    // A replay has reached a message of the server's list, so what it gave until now lies before the window.
    else if (message.role !== "tool" && !this.#streamed.has(message.id)) this.#dropStreamed();
    this.#messages.set(message.id, this.#learn(message));
    this.#settled = undefined;
  }

  #dropStreamed(): void {
    for (const id of this.#streamed) this.#messages.delete(id);
    this.#streamed.clear();
  }

  /** Notes a message's calls or result, and gives the copy to keep. */
  #learn(message: Message, loaded?: boolean): Message {
    const earlier = this.#messages.get(message.id);
    // The server's list overrules a result that came before its call did, or from a run that never stored it.
    const overruled = loaded && message.role === "tool" && this.#calls.get(message.callId)?.state !== message.status;
    if (earlier && !overruled && (earlier as ToolMessage).status !== "pending") return earlier;
    if (message.id === this.draft?.id) this.draft = undefined;
    if (message.role === "tool") this.#changeCall(message.callId, { state: message.status, result: message });
    for (const part of message.content) if (part.type === "tool-call") this.#openCall(part, "queued");
    return message;
  }

  #callsOf({ content }: Message): ChatCall[] {
    return content.flatMap((part) => (part.type === "tool-call" && this.#calls.get(part.id)) || []);
  }

  #openCall({ id, name, input }: ToolCallPart, state: ChatCall["state"]): void {
    this.#calls.set(id, { id, name, input, state });
    // Arguments that are no JSON stay a string, and have nothing to show.
    this.#changeCall(id, typeof input === "string" ? {} : { partial: input });
  }

  #changeCall(id: string, fields: Partial<ChatCall>): void {
    this.#calls.set(id, { ...this.#calls.get(id), ...fields } as ChatCall);
    this.#changedCalls.add(id);
    this.#shownCalls = undefined;
  }

  #addPiece(event: Extract<Event, { text: string }>, parts: Part[]): void {
    if (event.type === "tool-input") {
      const { callId: id, name, text } = event;
      const at = parts.findIndex((part) => (part as ToolCallPart).id === id);
      const input = ((parts[at] as ToolCallPart | undefined)?.input ?? "") + text;
      const part: Part = { type: "tool-call", id, name, input };
      parts[at < 0 ? parts.length : at] = part;
      this.#openCall(part, "streaming");
    } else if (parts.at(-1)?.type === event.type) {
      parts.push({ ...event, text: (parts.pop() as typeof event).text + event.text });
    } else parts.push(event);
  }
}
