import { type AssistantMessage, type Message, type Part, textOf } from "../../core/index.ts";
import { memo, toMessage } from "../../extension/index.ts";
import { callFor, isPinned, pinnedResults } from "./pinned.ts";

/** How a conversation is sent in less room. Each field but `summary` holds the ids of messages. */
export type Compacted = {
  /** The last message when this was made. */
  readonly at: string;
  /** Stands for all that comes before `from`. */
  readonly summary?: string;
  readonly from?: string;
  /** Tool results up to and including this one are shortened. */
  readonly shortened?: string;
  /** The pinned results that are sent whole, however old they are. */
  readonly kept?: readonly string[];
};

const SHORT_RESULT_CHARS = 1000;
const CHARS_PER_TOKEN = 4;
const FILE_TOKENS = 1200;
const RELOAD = "left out to save room: load it again before you rely on it";

/** Keeps both ends, where a result tends to say what it is and how it went. */
export function clip(text: string, maxChars: number): string {
  if (text.length <= maxChars) return text;
  const half = Math.floor(maxChars / 2);
  return `${text.slice(0, half)}\n[${text.length - 2 * half} characters left out]\n${text.slice(-half)}`.toWellFormed();
}

const shorten = /* @__PURE__ */ memo((message: Message): Message => {
  const text = message.content.map((part) => (part.type === "text" ? part.text : "[file left out]")).join("");
  const note = isPinned(message) && text.length > SHORT_RESULT_CHARS ? `\n[A part of this was ${RELOAD}]` : "";
  return toMessage({ ...message, content: clip(text, SHORT_RESULT_CHARS) + note });
});

/** Some models refuse their own thinking once what came before it has changed. `usage` goes too, as it is out of date. */
const withoutThinking = /* @__PURE__ */ memo(({ usage: _, ...message }: AssistantMessage): Message => {
  const content = message.content.flatMap(({ native, ...part }): Part | [] =>
    part.type === "reasoning" || part.type === "provider" ? [] : part,
  );
  return toMessage({ ...message, content });
});

function isKept({ id }: Message, { kept }: Compacted): boolean {
  return Array.isArray(kept) && kept.includes(id);
}

/** One message for each text, so that an adapter need not write it anew at each step. */
const summaryMessages = /* @__PURE__ */ memo((_: Compacted) => new Map<string, Message>());

/** The summary, and after it the pinned results of the messages that it replaces, or how to get each one back. */
function summaryMessage(messages: readonly Message[], compacted: Compacted): Message {
  const replaced = messages.slice(0, positionOf(messages, compacted.from));
  const pinned = pinnedResults(replaced)
    .reverse()
    .map((result) => {
      const source = `\n\nThe result of the earlier call ${callFor(result, replaced)}`;
      return isKept(result, compacted) ? `${source}:\n${textOf(result)}` : `${source} was ${RELOAD}.`;
    });
  const text = `A summary of the conversation so far, in place of its earlier messages:\n\n${compacted.summary}`;
  const content = text + pinned.join("");
  const made = summaryMessages(compacted);
  if (!made.has(content)) made.set(content, toMessage({ id: `${compacted.at}.summary`, role: "user", content }));
  return made.get(content) as Message;
}

export function positionOf(messages: readonly Message[], id: string | undefined): number {
  return id === undefined ? -1 : messages.findLastIndex((message) => message.id === id);
}

/** What is sent in place of `messages`. System messages always stay. */
export function view(messages: readonly Message[], compacted: Compacted | undefined): readonly Message[] {
  if (!compacted) return messages;
  const at = positionOf(messages, compacted.at);
  const from = positionOf(messages, compacted.from);
  const shortened = positionOf(messages, compacted.shortened);
  return messages.flatMap((message, index) => {
    if (index < from) return message.role === "system" ? message : [];
    let sent = message;
    if (message.role === "tool" && index <= shortened && !isKept(message, compacted)) sent = shorten(message);
    if (message.role === "assistant" && index <= at) sent = withoutThinking(message);
    return index === from ? [summaryMessage(messages, compacted), sent] : sent;
  });
}

export function tokensIn(text: string): number {
  return Math.ceil(text.length / CHARS_PER_TOKEN);
}

export function charsIn(tokens: number): number {
  return Math.floor(tokens * CHARS_PER_TOKEN);
}

export const tokensOf = /* @__PURE__ */ memo((message: Message): number =>
  message.content.reduce((sum, part) => {
    if (part.type === "file") return sum + FILE_TOKENS;
    // A call's signature may be far longer than the call, and is not read as text.
    if (part.type === "tool-call") return sum + tokensIn(part.id + part.name + JSON.stringify(part.input));
    return sum + tokensIn("text" in part ? part.text : JSON.stringify(part));
  }, 4),
);

export function estimate(messages: readonly Message[]): number {
  return messages.reduce((sum, message) => sum + tokensOf(message), 0);
}
