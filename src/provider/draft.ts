import type { Finish, Json, Part, Usage } from "../core/types/messages.ts";
import type { Piece, Reply } from "../core/types/model.ts";
import { isString } from "../core/util/check.ts";
import { parseExactJson } from "../core/util/exact-json.ts";
import { newId } from "../core/util/id.ts";
import { isShallow, parseJson } from "../core/util/json.ts";
import { tooLarge } from "./errors.ts";

const MAX_ARGUMENT_CHARS = 2 ** 23;
const MAX_WRITTEN_CHARS = 2 ** 24;
const MAX_PARTS = 2 ** 14;

/** A part of a reply while it streams. */
export interface DraftPart {
  type: Part["type"];
  /** The text so far. For a call, its arguments as JSON. */
  text?: string;
  /** A call's id. One is made up if it is missing, or if the reply has used it already. */
  id?: string;
  name?: string;
  url?: string;
  title?: string;
  mediaType?: string;
  /** The provider's own data, such as a signature. It is stored as the part's `native.data`. */
  data?: unknown;
}

/** A reply while it streams. An adapter fills it in, and the run's events follow from that. */
export interface Draft {
  readonly parts: DraftPart[];
  /** Set this when the provider says that the reply is whole. A reply that ends without it was cut off. */
  finish?: Finish;
  /** The provider's own data about the whole reply. It is stored as the message's `native.data`. */
  native?: Json[];
  /** The size of the context after this reply, where the usage sums several passes of the model. */
  contextTokens?: number;
  /** Begins a part. Text and reasoning that stay empty are dropped. */
  add(part: DraftPart): DraftPart;
  /** Appends to a text, reasoning or call part, and streams the piece. */
  write(part: DraftPart, text: string | null | undefined): void;
  /** Adds a source, unless the reply has it already. */
  cite(url: string | undefined, title?: string): void;
  /** Reports the request's tokens so far. The last report holds, also if the request then fails. */
  count(usage: Usage): void;
  /** Restarts the idle timeout while the provider is at work and has nothing to show. */
  keepAlive(): void;
}

/**
 * A call's `input`, from the JSON that the model wrote. Empty text is `{}`, and broken JSON stays as text. An integer
 * that a number cannot hold becomes a string, so that it keeps its digits.
 */
export function parseArguments(text: string): Json {
  const input = parseExactJson(text);
  return input !== undefined && isShallow(input) ? input : text.trim() || {};
}

export class ReplyDraft implements Draft {
  readonly parts: DraftPart[] = [];
  finish: Finish | undefined;
  native: Json[] | undefined;
  contextTokens: number | undefined;
  usage: Usage | undefined;
  /** How many characters have been streamed. */
  written = 0;
  readonly #emit: (piece: Piece) => void;
  readonly #callIds = new Set<string>();
  readonly #cited = new Set<string>();
  #writtenAtKeepAlive = 0;

  constructor(emit: (piece: Piece) => void) {
    this.#emit = emit;
  }

  add(part: DraftPart): DraftPart {
    if (part.type === "tool-call") {
      if (!part.id || !isString(part.id) || this.#callIds.has(part.id)) part.id = newId();
      this.#callIds.add(part.id);
    }
    if (this.parts.push(part) > MAX_PARTS) throw tooLarge("The reply", MAX_PARTS, "parts");
    return part;
  }

  write(part: DraftPart, text: string | null | undefined): void {
    if (!text) return;
    this.written += text.length;
    if (this.written > MAX_WRITTEN_CHARS) throw tooLarge("The reply", MAX_WRITTEN_CHARS);
    part.text = (part.text ?? "") + text;
    if (part.type === "tool-call") {
      if (part.text.length > MAX_ARGUMENT_CHARS) throw tooLarge("A call's input", MAX_ARGUMENT_CHARS);
      this.#emit({ type: "tool-input", callId: part.id as string, name: part.name ?? "", text });
    } else this.#emit({ type: part.type as "text" | "reasoning", text });
  }

  cite(url: string | undefined, title?: string): void {
    const key = url || title;
    if (!key || this.#cited.has(key)) return;
    this.#cited.add(key);
    this.add({ type: "source", url: url || undefined, title: title || undefined });
  }

  count(usage: Usage): void {
    this.usage = usage;
    this.#emit({ type: "usage", usage });
  }

  keepAlive(): void {
    // A piece restarts the timeout too, and each restart costs a look at the clock.
    if (this.written === this.#writtenAtKeepAlive) this.#emit({ type: "alive" });
    this.#writtenAtKeepAlive = this.written;
  }

  toReply(origin: string): Reply {
    const { finish, contextTokens } = this;
    const content: object[] = [];
    for (const { type, text = "", id, name, url, title, mediaType, data } of this.parts) {
      const native = data === undefined ? undefined : { origin, data };
      if (type === "text" || type === "reasoning") {
        if (text || native) content.push({ type, text, native });
      } else if (type !== "tool-call") content.push({ type, url, title, mediaType, native });
      // A call that the output limit cut short is no call.
      else if (finish !== "length" || parseJson(text) !== undefined)
        content.push({ type, id, name: String(name ?? ""), input: parseArguments(text), native });
    }
    return {
      content: content as Part[],
      finish,
      ...(this.native && { native: { origin, data: this.native } }),
      ...(contextTokens !== undefined && { contextTokens }),
    };
  }
}
