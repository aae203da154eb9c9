import { createParser } from "eventsource-parser";
import { AgentError, toAgentError } from "../core/error.ts";
import { noop } from "../core/util/abort.ts";
import { parseExactJson } from "../core/util/exact-json.ts";
import { isObject, parseJson } from "../core/util/json.ts";
import { MAX_ERROR_CHARS, providerError, tooLarge } from "./errors.ts";

const MAX_EVENT_CHARS = 2 ** 24;
/** Room for some 400,000 tokens at one event each. */
const MAX_STREAM_CHARS = 2 ** 27;

/** How a provider's stream is cut into events. */
export interface StreamFormat {
  /** Server-sent events, which is the default, or one event on each line. */
  readonly framing?: "sse" | "lines";
  /** By default each event is a JSON object, or `"[DONE]"`, and any other is skipped. `"text"` passes each as it is. */
  readonly data?: "json" | "text";
}

interface BodyOptions extends StreamFormat {
  readonly signal: AbortSignal;
  /** Returns true for the last event. `name` is that of an `event:` line. */
  readonly onEvent: (event: unknown, name: string | undefined) => boolean;
  readonly onBytes?: () => void;
  /** For a reply that is one JSON document. */
  readonly maxChars?: number;
}

/** Cuts a stream's text into events, and hands them on until the last. */
class EventStream {
  /** The last event has been read. */
  done = false;
  readonly #options: BodyOptions;
  readonly #split: (text: string) => void;
  #chars = 0;
  #closing = false;

  constructor(options: BodyOptions) {
    this.#options = options;
    this.#split = options.framing === "lines" ? this.#lineSplitter() : this.#sseSplitter();
  }

  feed(text: string): void {
    this.#chars += text.length;
    if (this.#chars > MAX_STREAM_CHARS) throw tooLarge("The reply's stream", MAX_STREAM_CHARS);
    this.#split(text);
  }

  /** Some servers leave out the line ends after the last event. */
  close(): void {
    this.#closing = true;
    if (!this.done) this.#split("\n\n");
  }

  #sseSplitter(): (text: string) => void {
    return createParser({
      maxBufferSize: MAX_EVENT_CHARS,
      onEvent: ({ event, data }) => this.#dispatch(data, event),
      onError: ({ type, field, value = "" }) => {
        // Some servers, llama.cpp among them, fail with an "error:" line, which the standard would pass over.
        if (field === "error" && !this.done) throw providerError(parseJson(value) ?? value);
        if (type === "max-buffer-size-exceeded") throw tooLarge("An event", MAX_EVENT_CHARS);
      },
    }).feed;
  }

  #lineSplitter(): (text: string) => void {
    let unfinished = "";
    return (text) => {
      const lines = text.split("\n");
      lines[0] = unfinished + lines[0];
      unfinished = lines.pop() as string;
      if (unfinished.length > MAX_EVENT_CHARS) throw tooLarge("An event", MAX_EVENT_CHARS);
      for (const line of lines) if (line.trim()) this.#dispatch(line.replace(/\r$/, ""), undefined);
    };
  }

  #dispatch(data: string, name: string | undefined): void {
    if (data.length > MAX_EVENT_CHARS) throw tooLarge("An event", MAX_EVENT_CHARS);
    if (this.done) return;
    // "[DONE]" is not parsed, since a parse that fails is costly and most replies end in it.
    const asText = this.#options.data === "text" || data === "[DONE]";
    const parsed = asText ? data : parseExactJson(data);
    // Half an event at the end of the body is a cut, which shows as a reply with no finish.
    if (this.#closing && !parsed) return;
    const event = parsed ?? data.trim();
    if (asText || isObject(event) || event === "[DONE]") this.done = this.#options.onEvent(event, name);
    // Skipping broken JSON would lose a piece of the reply in silence.
    else if (data.startsWith("{"))
      throw new AgentError("provider", "An event of the reply is no JSON.", { retryable: true });
    if (name === "error") throw providerError(parsed ?? data);
  }
}

/** Gives a body's text to `onText` until that returns true. The body is closed on every way out. */
async function readText(response: Response, signal: AbortSignal, onText: (text: string) => boolean): Promise<void> {
  const reader = response.body?.getReader();
  if (!reader) return;
  const cancel = (): void => void reader.cancel().catch(noop);
  const decoder = new TextDecoder();
  signal.addEventListener("abort", cancel);
  try {
    while (!signal.aborted) {
      let read: ReadableStreamReadResult<Uint8Array>;
      try {
        read = await reader.read();
      } catch (error) {
        throw toAgentError(error, "network", "Reading the reply");
      }
      if (read.done || onText(decoder.decode(read.value, { stream: true }))) return;
    }
  } finally {
    signal.removeEventListener("abort", cancel);
    cancel();
  }
}

/** A comment, or the first letter of `data`, `event`, `id` or `retry`. */
const SSE_START = /^\s*[:deir]/;

/**
 * Reads a response. A stream's events go to `onEvent`, a JSON document is returned, and anything else is an error.
 * The first character tells them apart, since servers mislabel their bodies.
 */
export async function readBody(response: Response, options: BodyOptions): Promise<unknown> {
  const { ok } = response;
  const { signal, onBytes = noop, maxChars = MAX_EVENT_CHARS } = options;
  let stream: EventStream | undefined;
  let whole = "";
  await readText(response, signal, (text) => {
    if (!stream && ok && !whole && (options.framing === "lines" || SSE_START.test(text)))
      stream = new EventStream(options);
    if (stream) stream.feed(text);
    else whole += whole ? text : text.trimStart();
    onBytes();
    if (ok && whole.length > maxChars) throw tooLarge("The reply", maxChars);
    return stream ? stream.done : !ok && whole.length > MAX_ERROR_CHARS;
  });
  if (!signal.aborted) stream?.close();
  if (ok && !whole) return undefined;
  const json = parseExactJson(whole);
  // JSON that does not parse was cut off, and gives no reply.
  if (ok && (json || /^[[{]/.test(whole))) return json;
  throw providerError(json ?? whole, response);
}
