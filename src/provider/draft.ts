import type { Finish, Json, Part, Usage } from "../core/types/messages.ts";
import type { Piece, Reply } from "../core/types/model.ts";
import { isString } from "../core/util/check.ts";
import { newId } from "../core/util/id.ts";
import { isShallow, parseJson } from "../core/util/json.ts";
import { tooLarge } from "./body.ts";

const MAX_ARGUMENT_CHARS = 2 ** 23;

/** A part while it streams. For a call, `text` holds the arguments so far; `data` becomes the part's `native.data`. */
export interface OpenPart {
  type: Part["type"];
  text?: string;
  id?: string;
  name?: string;
  url?: string;
  title?: string;
  mediaType?: string;
  data?: unknown;
}

/** A reply while it streams. */
export interface Draft {
  readonly parts: OpenPart[];
  /** Set by the closing signal. A body that ends without it was cut off. */
  finish?: Finish;
  /** How many pieces it has emitted. */
  pieces: number;
  add(part: OpenPart): OpenPart;
  /** Appends to a text, reasoning or call part, and emits the piece. */
  write(part: OpenPart, text: string | null | undefined): void;
  /** Adds a source, unless the reply has it already. */
  cite(url: string | undefined, title?: string): void;
  /** The last count given is the one that holds. */
  count(usage: Usage): void;
}

export function newDraft(emit: (piece: Piece) => void): Draft {
  const parts: OpenPart[] = [];
  const cited = new Set<string>();
  const draft: Draft = {
    parts,
    finish: undefined,
    pieces: 0,
    add(part) {
      if (part.type === "tool-call" && (!part.id || !isString(part.id) || parts.some(({ id }) => id === part.id)))
        part.id = newId();
      parts.push(part);
      return part;
    },
    write(part, text) {
      if (!text) return;
      draft.pieces++;
      part.text = (part.text ?? "") + text;
      if (part.type !== "tool-call") return emit({ type: part.type as "text", text });
      if (part.text.length > MAX_ARGUMENT_CHARS) throw tooLarge("A call's input", MAX_ARGUMENT_CHARS);
      emit({ type: "tool-input", callId: part.id as string, name: part.name ?? "", text });
    },
    cite(url, title) {
      const key = url || title;
      if (!key || cited.has(key)) return;
      cited.add(key);
      parts.push({ type: "source", url: url || undefined, title: title || undefined });
    },
    count: (usage) => emit({ type: "usage", usage }),
  };
  return draft;
}

export function replyOf({ parts, finish }: Draft, origin: string): Reply {
  const content: object[] = [];
  for (const { type, text = "", id, name, url, title, mediaType, data } of parts) {
    const native = data === undefined ? undefined : { origin, data };
    if (type === "text" || type === "reasoning") {
      if (text || native) content.push({ type, text, native });
    } else if (type === "tool-call") {
      const input: Json | undefined = parseJson(text);
      // Cut off before its arguments were whole, it is no call.
      if (input === undefined && finish === "length") continue;
      const readable = input !== undefined && isShallow(input);
      content.push({ type, id, name: String(name ?? ""), input: readable ? input : text.trim() || {}, native });
    } else content.push({ type, url, title, mediaType, native });
  }
  return { content: content as Part[], finish };
}
