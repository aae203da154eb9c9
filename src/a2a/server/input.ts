import type { Part } from "@a2a-js/sdk";
import { RequestMalformedError } from "@a2a-js/sdk/errors";
import type { Pending } from "../../core/index.ts";

/** Turns the bytes of a request's parts into `data:` URLs, as we store them. The SDK would need Node's `Buffer`. */
export function bytesAsUrls(call: Record<string, unknown>): void {
  const parts = (call.params as { message?: { parts?: unknown } } | undefined)?.message?.parts;
  if (!Array.isArray(parts)) return;
  for (const [at, part] of parts.entries()) {
    const { raw, ...rest } = part ?? {};
    const mediaType = rest.mediaType || rest.media_type || "application/octet-stream";
    // Protobuf's JSON allows either alphabet.
    const base64 = typeof raw === "string" && raw.replaceAll("-", "+").replaceAll("_", "/");
    parts[at] = base64 ? { ...rest, url: `data:${mediaType};base64,${base64}` } : rest;
  }
}

/** A message's parts as the `input` of a run. The handler checks them. */
export function inputOf(parts: readonly Part[]): object[] {
  return parts.map(({ content, mediaType, filename }) => {
    if (!content) throw new RequestMalformedError('Each part needs one of "text", "raw", "url" or "data".');
    if (content.$case === "url") return { type: "file", url: content.value, mediaType, name: filename || undefined };
    return { type: "text", text: content.$case === "text" ? content.value : JSON.stringify(content.value) };
  });
}

/** A message to a task that waits, as the `answers` of a run. Words never approve anything. */
export function answersOf(parts: readonly Part[], pending: readonly Pending[]): unknown {
  const data = parts.flatMap(({ content }) => (content?.$case === "data" ? [content.value] : []));
  const answers = data.find((value) => value?.answers !== undefined)?.answers;
  if (answers !== undefined) return answers;

  const [only, another] = pending;
  const texts = parts.flatMap(({ content }) => (content?.$case === "text" ? [content.value] : []));
  const isPlain = texts.length === parts.length ? texts.join("").trim() : data.length === 1 && parts.length === 1;
  if (only?.type === "result" && !another && isPlain) {
    return [{ callId: only.call.id, result: data[0] ?? texts.join("\n") }];
  }
  const example = pending.map(({ type, call }) => ({
    callId: call.id,
    ...(type === "approval" ? { approved: true } : { result: "…" }),
  }));
  throw new RequestMalformedError(
    `The task still waits. Answer it with a data part such as ${JSON.stringify({ answers: example })}.`,
  );
}
