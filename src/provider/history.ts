import { textOf } from "../core/messages/read.ts";
import type { Context } from "../core/types/context.ts";
import type { JsonObject, Message, Part, ToolCallPart, ToolMessage } from "../core/types/messages.ts";
import type { ModelRequest } from "../core/types/model.ts";
import { isObject, isShallow } from "../core/util/json.ts";
import { decodeArguments } from "../core/util/model-text.ts";

/** Nine alphanumerics, which every provider takes as an id. The same text always gives the same nine. */
export function digest(text: string): string {
  let hash = 0n;
  for (const char of text) hash = (hash * 1_114_117n + BigInt(char.codePointAt(0) as number)) % 101_559_956_668_399n;
  return hash.toString(36).padStart(9, "0");
}

/** A call's id as it is where it matches `legal`, and else a digest of it, the same in every request. */
export function legalId(id: string, legal = /^[\w-]{1,40}$/): string {
  return legal.test(id) ? id : digest(id);
}

/** A called tool's name in a form that every provider takes. A model may have made the name up. */
export function legalName(name: string): string {
  return name.replace(/[^\w-]|^(?![a-z_])/gi, "_").slice(0, 64) || "_";
}

/** A call's input as an object. Providers refuse anything else, even the broken arguments that their own model wrote. */
export function argumentsOf({ input }: ToolCallPart): JsonObject {
  const decoded = typeof input === "string" ? decodeArguments(input) : input;
  return isObject(decoded) && (decoded === input || isShallow(decoded)) ? (decoded as JsonObject) : {};
}

/** A part's or a message's provider data, if it came from this server. */
export function nativeOf<T = JsonObject>({ native }: Pick<Part, "native">, origin: string): T | undefined {
  return native?.origin === origin ? (native.data as T) : undefined;
}

/** A result's text, after a note if an approval changed the call's input. */
export function resultText(result: ToolMessage): string {
  return (
    ("input" in result ? `[approved with this input instead: ${JSON.stringify(result.input)}]\n` : "") + textOf(result)
  );
}

/** A history as far as it is written. `historyWriter` copies it after each message, so it holds only plain values. */
export interface Written {
  /** The items so far, with commas between them and no brackets. */
  json: string;
  /** The role of the last item. */
  last?: string;
}

/** Joins two pieces of a JSON list. Unlike `join`, it copies no text, so a long history is copied only by `fetch`. */
export const commaJoin = (list: string, item: string): string => (list && item ? `${list},${item}` : list || item);

/** What a run keeps of its last request: the messages, and what had been written before each one that begins a turn. */
interface Progress {
  readonly sent: Message[];
  readonly checkpoints: Written[];
}

const newProgress = (): Progress => ({ sent: [], checkpoints: [{ json: "" }] });

/**
 * Makes a function that writes a request's history as JSON. `add` is given each message, with the tool results that
 * follow it. Within a run it is called only from the first message that differs from the last request's, so a step's
 * work does not grow with the conversation.
 *
 * @example
 * const write = historyWriter((written, message, results) => {
 *   for (const each of [message, ...results])
 *     written.json = commaJoin(written.json, JSON.stringify({ role: each.role, text: textOf(each) }));
 * });
 * const history = (request: ModelRequest) => write(request).json;
 */
export function historyWriter(
  add: (written: Written, message: Message, results: ToolMessage[]) => void,
): (request: Pick<ModelRequest, "messages"> & { readonly context?: Pick<Context, "scope"> }) => Written {
  return function write({ messages, context }) {
    // A model may be called by hand, outside any run.
    const { sent, checkpoints } = context?.scope?.state(write, newProgress) ?? newProgress();
    let at = sharedLength(sent, messages);
    // A reply and its results are written together, so a change among the results goes back to the reply.
    while (at > 0 && (!checkpoints[at] || messages[at]?.role === "tool")) at--;
    sent.length = at;
    checkpoints.length = at + 1;
    const written = { last: undefined, ...checkpoints[at] } as Written;
    while (at < messages.length) {
      const message = messages[at++] as Message;
      const results: ToolMessage[] = [];
      while (messages[at]?.role === "tool") results.push(messages[at++] as ToolMessage);
      add(written, message, results);
      sent.push(message, ...results);
      checkpoints[at] = { ...written };
    }
    return written;
  };
}

/** How many messages, from the first on, are the same objects in both lists. */
export function sharedLength(earlier: readonly Message[], messages: readonly Message[]): number {
  // Copying a frozen array is several times faster than reading it by index.
  const plain = [...messages];
  let at = 0;
  while (at < earlier.length && earlier[at] === plain[at]) at++;
  return at;
}
