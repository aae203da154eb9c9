import { createParser } from "eventsource-parser";
import { AgentError, toAgentError } from "../core/error.ts";
import { noop } from "../core/util/abort.ts";
import { isObject, parseJson } from "../core/util/json.ts";
import { providerError } from "./errors.ts";

const MAX_EVENT_CHARS = 2 ** 24;
const MAX_ERROR_CHARS = 16_384;

export function tooLarge(what: string, limit: number): AgentError {
  return new AgentError("provider", `${what} is over the limit of ${limit} characters.`);
}

/**
 * Reads a reply, going by its first character, since servers mislabel their bodies. Each server-sent event that is
 * an object or `[DONE]` goes to `take`, which returns true for the last. Plain JSON is returned, and anything else is
 * an error. The body is closed on every way out.
 */
export async function readBody(
  response: Response,
  signal: AbortSignal,
  take: (event: unknown) => boolean,
  onBytes: () => void,
  maxChars = MAX_EVENT_CHARS,
): Promise<unknown> {
  const { ok } = response;
  let plain = "";
  let streaming = false;
  let ended = false;
  let closed = false;
  const parser = createParser({
    maxBufferSize: MAX_EVENT_CHARS,
    onEvent({ event, data }) {
      if (data.length > MAX_EVENT_CHARS) throw tooLarge("An event", MAX_EVENT_CHARS);
      if (ended) return;
      // A parse that fails builds an error and its stack, and every reply ends in this.
      const parsed = data === "[DONE]" ? data : parseJson(data);
      if (closed && !parsed) return;
      const value = parsed ?? data.trim();
      if (isObject(value) || value === "[DONE]") ended = take(value);
      // Skipping it would lose a piece of the reply in silence.
      else if (data.startsWith("{"))
        throw new AgentError("provider", "An event of the reply is no JSON.", { retryable: true });
      if (event === "error") throw providerError(parsed ?? data);
    },
    onError({ type, field, value = "" }) {
      // Some servers, llama.cpp among them, fail with an "error:" line, which the standard would pass over.
      if (field === "error" && !ended) throw providerError(parseJson(value) ?? value);
      if (type === "max-buffer-size-exceeded") throw tooLarge("An event", MAX_EVENT_CHARS);
    },
  });
  const reader = response.body?.getReader();
  const cancel = (): void => void reader?.cancel().catch(noop);
  const decoder = new TextDecoder();
  // A listener of its own, since a request has a signal of its own.
  signal.addEventListener("abort", cancel);
  try {
    while (reader && !signal.aborted && !ended && (ok || plain.length <= MAX_ERROR_CHARS)) {
      let read: ReadableStreamReadResult<Uint8Array>;
      try {
        read = await reader.read();
      } catch (error) {
        throw toAgentError(error, "network", "Reading the reply");
      }
      if (read.done) break;
      const text = decoder.decode(read.value, { stream: true });
      streaming ||= ok && !plain && /^\s*[:deir]/.test(text);
      if (streaming) parser.feed(text);
      else plain += plain ? text : text.trimStart();
      onBytes();
      if (ok && plain.length > maxChars) throw tooLarge("The reply", maxChars);
    }
  } finally {
    signal.removeEventListener("abort", cancel);
    cancel();
  }
  // Some servers leave out the last blank line. Half an event, though, is a cut.
  closed = true;
  if (streaming && !ended && !signal.aborted) parser.feed("\n\n");
  if (ok && !plain) return undefined;
  const json = parseJson(plain);
  // JSON that does not parse was cut off, and gives no reply.
  if (ok && (json || /^[[{]/.test(plain))) return json;
  throw providerError(json ?? plain, response);
}
