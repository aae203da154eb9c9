import type { JsonObject, Message, Native } from "../core/types/messages.ts";
import { isList, isObject } from "../core/util/json.ts";
import { type Attachment, attachmentsOf, type FileSupport, withAttachments } from "./files.ts";
import { nativeOf, sharedLength } from "./history.ts";

// A reply records what its provider refused, so that later requests leave that out at once. Its `native.data` is a
// list, in which "native" stands for the provider's own data in all earlier messages, a `FileRecord` for certain files,
// and "files", which is no longer written, for all earlier files.

/** The files that one model refused, by `Attachment.key` with the reason, and the most images that it takes. */
export type FileRecord = { readonly model: string; readonly refused: JsonObject; readonly maxImages?: number };

/** What a run keeps of a history between steps, so that a step looks only at the messages that are new. */
export interface HistoryIndex {
  readonly seen: Message[];
  /** The messages that have files or a record of a refusal, in order. */
  readonly notable: { readonly at: number; readonly attachments: Attachment[]; readonly records: readonly unknown[] }[];
  /** Each changed message, and what was left out of it. While it stays the same object, it is not serialised again. */
  readonly changed: WeakMap<Message, { readonly leftOut: string; readonly sent: Message }>;
}

/** A history's files, with what earlier replies record. */
export interface HistoryFacts {
  readonly attachments: readonly Attachment[];
  readonly maxImages: number;
  /** The messages before this index go without the provider's own data. */
  readonly nativeFrom: number;
}

export const newHistoryIndex = (): HistoryIndex => ({ seen: [], notable: [], changed: new WeakMap() });

export function updateIndex(
  { seen, notable }: HistoryIndex,
  messages: readonly Message[],
  origin: string,
  support: FileSupport,
): void {
  let at = sharedLength(seen, messages);
  seen.length = at;
  while ((notable.at(-1)?.at ?? -1) >= at) notable.pop();
  for (; at < messages.length; at++) {
    const message = messages[at] as Message;
    seen.push(message);
    const data = message.role === "assistant" && nativeOf(message, origin);
    const records = isList(data) ? data : [];
    if (records.length > 0 || message.content.some(({ type }) => type === "file"))
      notable.push({ at, attachments: attachmentsOf(message, support), records });
  }
}

export function factsOf({ notable }: HistoryIndex, model: string): HistoryFacts {
  let attachments: Attachment[] = [];
  let maxImages = Infinity;
  let nativeFrom = 0;
  const leaveOut = (reasonFor: (key: string) => unknown): void => {
    attachments = attachments.map((each) => {
      const reason = !each.reason && reasonFor(each.key);
      return reason ? { ...each, reason: String(reason) } : each;
    });
  };
  for (const { at, attachments: own, records } of notable) {
    for (const record of records) {
      if (record === "native") nativeFrom = at;
      else if (record === "files") leaveOut(() => "the provider refused an earlier request that held it");
      else if (isObject(record) && record.model === model) {
        leaveOut((key) => Object(record.refused)[key]);
        if (typeof record.maxImages === "number") maxImages = record.maxImages;
      }
    }
    attachments.push(...own);
  }
  return { attachments, maxImages, nativeFrom };
}

function withoutNative(message: Message): Message {
  const content = message.content.map((part) => (part.native ? { ...part, native: undefined } : part));
  return { ...message, content, ...{ native: undefined } };
}

export const hasNative = (message: Message, origin: string): boolean =>
  [message as { native?: Native }, ...message.content].some(({ native }) => native?.origin === origin);

/** The history as it is sent. A message that loses nothing stays the same object. */
export function sentHistory(
  { seen, notable, changed }: HistoryIndex,
  attachments: readonly Attachment[],
  nativeFrom: number,
  origin: string,
): Message[] {
  const sent = [...seen];
  const files = new Map<number, Attachment[]>();
  let next = 0;
  for (const { at, attachments: own } of notable) {
    if (own.length > 0) files.set(at, attachments.slice(next, next + own.length));
    next += own.length;
  }
  const change = (at: number): void => {
    const message = seen[at] as Message;
    const own = files.get(at);
    const stripped = at < nativeFrom && hasNative(message, origin);
    if (!own && !stripped) return;
    const leftOut = `${stripped} ${own?.map(({ reason }) => reason)}`;
    let known = changed.get(message);
    if (known?.leftOut !== leftOut) {
      const fitted = own ? withAttachments(message, own) : message;
      known = { leftOut, sent: stripped ? withoutNative(fitted) : fitted };
      changed.set(message, known);
    }
    sent[at] = known.sent;
  };
  for (let at = 0; at < nativeFrom; at++) change(at);
  for (const at of files.keys()) if (at >= nativeFrom) change(at);
  return sent;
}
