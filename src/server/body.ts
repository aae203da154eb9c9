import { noop } from "../core/util/abort.ts";
import { isObject } from "../core/util/json.ts";
import { badRequest, Refusal } from "./replies.ts";

export type Body = Readonly<Record<string, unknown>>;

/** The content type is required because a form on another site cannot send it without a preflight. */
export async function readBody(request: Request, maxBytes: number): Promise<Body> {
  if (!/^application\/json\s*(;|$)/i.test(request.headers.get("content-type") ?? "")) {
    throw new Refusal(415, "unsupported-media-type", "Send the body with Content-Type: application/json.");
  }
  const text = await readText(request, maxBytes);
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
  const tooLarge = (): Refusal => new Refusal(413, "too-large", `The body is larger than ${maxBytes} bytes.`);
  if (Number(request.headers.get("content-length")) > maxBytes) throw tooLarge();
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
      throw tooLarge();
    }
    text += decoder.decode(value, { stream: true });
  }
  return text + decoder.decode();
}
