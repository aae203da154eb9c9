import { textOf, textPart } from "../core/messages/read.ts";
import type { Context } from "../core/types/context.ts";
import type {
  AssistantMessage,
  FilePart,
  JsonObject,
  Message,
  Part,
  ToolCallPart,
  ToolMessage,
} from "../core/types/messages.ts";
import type { ModelRequest } from "../core/types/model.ts";
import { isObject } from "../core/util/json.ts";

/** Nine alphanumerics, which every provider takes as an id. The same text always gives the same nine. */
export function digest(text: string): string {
  let hash = 0n;
  for (const char of text) hash = (hash * 1_114_117n + BigInt(char.codePointAt(0) as number)) % 101_559_956_668_399n;
  return hash.toString(36).padStart(9, "0");
}

/** The id itself where the provider takes it. */
export function legalId(id: string, legal = /^[\w-]{1,40}$/): string {
  return legal.test(id) ? id : digest(id);
}

/** A model may make up any name, and the call stays in the history. */
export function legalName(name: string): string {
  return name.replace(/[^\w-]|^(?![a-z_])/gi, "_").slice(0, 64) || "_";
}

/** Providers refuse arguments that are not an object, even the broken ones that their own model wrote. */
export function argumentsOf({ input }: ToolCallPart): JsonObject {
  return isObject(input) ? (input as JsonObject) : {};
}

/** A part's or a message's provider data, if it came from this server. */
export function nativeOf<T = JsonObject>({ native }: Pick<Part, "native">, origin: string): T | undefined {
  return native?.origin === origin ? (native.data as T) : undefined;
}

/** What stands in a request for a file that the provider cannot take. */
export function fileNote({ name, mediaType }: FilePart): string {
  return `[file left out, as this model cannot take it: ${name ?? ""} ${mediaType}]`;
}

/** A result's text, after a note if an approval changed the call's input. */
export function resultText(result: ToolMessage): string {
  return (
    ("input" in result ? `[approved with this input instead: ${JSON.stringify(result.input)}]\n` : "") + textOf(result)
  );
}

/** A history as far as it is written: its JSON, and the role of the last item in that. */
export interface Written {
  json: string;
  last?: string;
  /** For the adapter: a message so far needs a look at the whole history. */
  doubtful?: boolean;
}

/** Unlike `join`, this copies nothing, so a long history is copied once, by `fetch`. */
export const commaJoin = (list: string, item: string): string => (list && item ? `${list},${item}` : list || item);

/**
 * Writes a history through `add`, which is given each message with the results that follow it. A request goes on from
 * where it parts from the run's last one, so that a step's work does not grow with the conversation. What is kept for
 * that belongs to the run, and goes with it.
 */
export function historyWriter(
  add: (written: Written, message: Message, results: ToolMessage[]) => void,
): (request: Pick<ModelRequest, "messages"> & { readonly context?: Pick<Context, "scope"> }) => Written {
  return function write({ messages, context }) {
    // A model may be called by hand, outside any run.
    const create = (): [Message[], Written[]] => [[], [{ json: "" }]];
    const [sent, marks] = context?.scope?.state(write, create) ?? create();
    let at = 0;
    while (at < sent.length && sent[at] === messages[at]) at++;
    while (at > 0 && (!marks[at] || messages[at]?.role === "tool")) at--;
    sent.length = at;
    marks.length = at + 1;
    const written = { last: undefined, ...marks[at] } as Written;
    while (at < messages.length) {
      const message = messages[at++] as Message;
      const results: ToolMessage[] = [];
      while (messages[at]?.role === "tool") results.push(messages[at++] as ToolMessage);
      add(written, message, results);
      sent.push(message, ...results);
      marks[at] = { ...written };
    }
    return written;
  };
}

export type Omitted = "native" | "files";

/** The history as it is sent: without what this server refused, up to the reply that notes the refusal. */
export function withoutRefused(
  messages: readonly Message[],
  origin: string,
  now: readonly Omitted[],
): readonly Message[] {
  const omitted = [...now];
  const reduce = (part: Part): Part => {
    if (part.type === "file" && omitted.includes("files")) return textPart(fileNote(part));
    return part.native && omitted.includes("native") ? { ...part, native: undefined } : part;
  };
  let sent: Message[] | undefined;
  // By index, since an array's own methods are several times slower on a frozen one.
  for (let at = messages.length - 1; at >= 0; at--) {
    const message = messages[at] as AssistantMessage;
    // A message that loses nothing stays the same object, and so is not serialised again.
    if (omitted.length > 0 && message.content.some((part) => reduce(part) !== part)) {
      sent ??= [...messages];
      sent[at] = { ...message, content: message.content.map(reduce) };
    }
    if (message.native && message.role === "assistant") omitted.push(...(nativeOf<Omitted[]>(message, origin) ?? []));
  }
  return sent ?? messages;
}
