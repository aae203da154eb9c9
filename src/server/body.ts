import { noop } from "../core/util/abort.ts";
import { isObject } from "../core/util/json.ts";
import { badRequest, Refusal, tooLarge } from "./replies.ts";

export type Body = Readonly<Record<string, unknown>>;

/** Parsed, a value of two bytes can take thirty times that, so a body's size alone does not bound its memory. */
const MAX_VALUES = 500_000;

/** The content type is required because a form on another site cannot send it without a preflight. */
export async function readBody(request: Request, maxBytes: number): Promise<Body> {
  if (!/^application\/json\s*(;|$)/i.test(request.headers.get("content-type") ?? "")) {
    throw new Refusal(415, "unsupported-media-type", "Send the body with Content-Type: application/json.");
  }
  const text = await readText(request, maxBytes);
  const maxValues = Math.max(MAX_VALUES, Math.floor(maxBytes / 20));
  if (text.length > maxValues && countValues(text) > maxValues) {
    throw tooLarge(`This is too much to send at once: the limit is ${maxValues} JSON values.`);
  }
  let body: unknown;
  try {
    body = JSON.parse(text);
  } catch {
    throw badRequest("The body is not valid JSON.");
  }
  if (!isObject(body)) throw badRequest("The body must be a JSON object.");
  return body;
}

async function readText(request: Request, maxBytes: number): Promise<string> {
  const refusal = (): Refusal => tooLarge(`This is too much to send at once: the limit is ${sizeInWords(maxBytes)}.`);
  if (Number(request.headers.get("content-length")) > maxBytes) throw refusal();
  const reader = request.body?.getReader();
  const decoder = new TextDecoder();
  let text = "";
  let bytes = 0;
  while (reader) {
    const { done, value } = await reader.read().catch(() => Promise.reject(badRequest("The body was cut off.")));
    if (done) break;
    bytes += value.byteLength;
    if (bytes > maxBytes) {
      reader.cancel().catch(noop);
      throw refusal();
    }
    text += decoder.decode(value, { stream: true });
  }
  return text + decoder.decode();
}

/** About how many values a JSON text has: each but the first follows a comma or an opening bracket. */
function countValues(text: string): number {
  let count = 1;
  let inString = false;
  for (let at = 0; at < text.length; at++) {
    const char = text[at];
    if (char === "\\") at++;
    else if (char === '"') inString = !inString;
    else if (!inString && (char === "," || char === "[" || char === "{")) count++;
  }
  return count;
}

export function sizeInWords(bytes: number): string {
  return bytes % 2 ** 20 === 0 ? `${bytes / 2 ** 20} MiB` : `${bytes} bytes`;
}
