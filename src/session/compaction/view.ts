import type { AssistantMessage, Message, Part } from "../../core/index.ts";
import { memo, toMessage } from "../../extension/index.ts";

/** How a conversation is sent in less room. Each field but `summary` is a message's id. */
export type Compacted = {
  /** The last message when this was made. */
  readonly at: string;
  /** Stands for all that comes before `from`. */
  readonly summary?: string;
  readonly from?: string;
  /** Tool results up to and including this one are shortened. */
  readonly shortened?: string;
};

const SHORT_RESULT_CHARS = 1000;
const CHARS_PER_TOKEN = 4;
const FILE_TOKENS = 1200;

/** Keeps both ends, where a result tends to say what it is and how it went. */
export function clip(text: string, maxChars: number): string {
  if (text.length <= maxChars) return text;
  const half = Math.floor(maxChars / 2);
  return `${text.slice(0, half)}\n[${text.length - 2 * half} characters left out]\n${text.slice(-half)}`.toWellFormed();
}

const shorten = /* @__PURE__ */ memo((message: Message): Message => {
  const text = message.content.map((part) => (part.type === "text" ? part.text : "[file left out]")).join("");
  return toMessage({ ...message, content: clip(text, SHORT_RESULT_CHARS) });
});

/** Some models refuse their own thinking once what came before it has changed. The token count is out of date too. */
const withoutThinking = /* @__PURE__ */ memo(({ usage: _, ...message }: AssistantMessage): Message => {
  const content = message.content.flatMap(({ native, ...part }): Part | [] =>
    part.type === "reasoning" || part.type === "provider" ? [] : part,
  );
  return toMessage({ ...message, content });
});

const summaryMessage = /* @__PURE__ */ memo(({ at, summary }: Compacted): Message => {
  const text = `A summary of the conversation so far, in place of its earlier messages:\n\n${summary}`;
  return toMessage({ id: `${at}.summary`, role: "user", content: text });
});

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
    if (message.role === "tool" && index <= shortened) sent = shorten(message);
    if (message.role === "assistant" && index <= at) sent = withoutThinking(message);
    return index === from ? [summaryMessage(compacted), sent] : sent;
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
