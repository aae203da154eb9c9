import type { Event } from "../core/types/events.ts";
import type { Message, Part, ToolCallPart, ToolMessage } from "../core/types/messages.ts";
import type { ChatCall, ChatSnapshot } from "./types.ts";

/** A conversation as a page shows it. A piece replaces one part; lists are made only when they are read. */
export interface Transcript {
  /** Truthy while a reply is streaming. The replay of what is known changes nothing. */
  readonly take: (event: Event) => unknown;
  /** Takes the server's list. Messages that were known keep their identity. */
  readonly load: (messages: readonly Message[], running: boolean) => void;
  readonly read: () => Pick<ChatSnapshot, "messages" | "calls">;
}

export function transcript(): Transcript {
  let known = new Map<string, Message>();
  const calls = new Map<string, ChatCall>();
  let draft: { id: string; role: "assistant"; content: Part[] } | undefined;
  let settled: Message[] | undefined;
  let shownCalls: ChatSnapshot["calls"] | undefined;

  const callsOf = ({ content }: Message): ChatCall[] =>
    content.flatMap((part) => (part.type === "tool-call" && calls.get(part.id)) || []);

  function change(id: string, fields: Partial<ChatCall>, from = calls.get(id)): void {
    calls.set(id, { ...from, ...fields } as ChatCall);
    shownCalls = undefined;
  }

  /** Gives the copy to keep. */
  function learn(message: Message, loaded?: boolean): Message {
    const earlier = known.get(message.id);
    // The server's list overrules a result that came before its call did, or from a run that never stored it.
    const overruled = loaded && message.role === "tool" && calls.get(message.callId)?.state !== message.status;
    if (earlier && !overruled && (earlier as ToolMessage).status !== "pending") return earlier;
    if (message.id === draft?.id) draft = undefined;
    if (message.role === "tool") change(message.callId, { state: message.status, result: message });
    for (const part of message.content) if (part.type === "tool-call") open(part, "queued");
    settled = undefined;
    return message;
  }

  function open({ id, name, input }: ToolCallPart, state: ChatCall["state"]): void {
    change(id, {}, { id, name, input, state });
  }

  function addPiece(event: Extract<Event, { text: string }>, parts: Part[]): void {
    if (event.type === "tool-input") {
      const { callId: id, name, text } = event;
      const at = parts.findIndex((part) => (part as ToolCallPart).id === id);
      const input = ((parts[at] as ToolCallPart | undefined)?.input ?? "") + text;
      const part: Part = { type: "tool-call", id, name, input };
      parts[at < 0 ? parts.length : at] = part;
      open(part, "streaming");
    } else if (parts.at(-1)?.type === event.type) {
      parts.push({ ...event, text: (parts.pop() as typeof event).text + event.text });
    } else parts.push(event);
  }

  return {
    take(event) {
      if (event.type === "message") known.set(event.message.id, learn(event.message));
      else if ("text" in event) {
        if (draft) addPiece(event, draft.content);
      } else if ("callId" in event) {
        const { callId, type } = event;
        if (/^(queued|pending|running)/.test(calls.get(callId)?.state as string)) {
          change(
            callId,
            type === "tool-start"
              ? { state: "running", startedAt: Date.now(), result: undefined }
              : { progress: event.data },
          );
        }
      } else if (event.type !== "output") {
        // A step begins a draft, a retry empties it, and an end drops it.
        const id = event.type === "retry" ? draft?.id : (event as { messageId?: string }).messageId;
        draft = id && !known.has(id) ? { id, role: "assistant", content: [] } : undefined;
        shownCalls = undefined;
      }
      return draft;
    },
    load(messages, running) {
      if (!running) draft = undefined;
      known = new Map(messages.map((message) => [message.id, learn(message, true)]));
      settled = shownCalls = undefined;
    },
    read() {
      // Results arrive as they settle, and are shown in the order of their calls.
      // A reply that was never stored may share a call id with a later one, and the set shows their result once.
      settled ??= [
        ...new Set(
          [...known.values()].flatMap((message) =>
            message.role === "tool" ? [] : [message, ...callsOf(message).flatMap(({ result }) => result ?? [])],
          ),
        ),
      ];
      const messages = draft?.content[0] ? [...settled, { ...draft, content: [...draft.content] }] : settled;
      shownCalls ??= Object.fromEntries(messages.flatMap(callsOf).map((call) => [call.id, call]));
      return { messages, calls: shownCalls };
    },
  };
}
