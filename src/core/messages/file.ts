import { configError, toAgentError } from "../error.ts";
import type { FileData, FilePart } from "../types/messages.ts";
import { isString } from "../util/check.ts";
import { frozenJson } from "../util/json.ts";

const UNKNOWN_TYPE = "application/octet-stream";

/** How each kind of file begins in base64, or ends in a URL. */
const knownTypes = {
  "image/png": /^iVBOR|\.png$/i,
  "image/jpeg": /^\/9j\/|\.jpe?g$/i,
  "image/gif": /^R0lG|\.gif$/i,
  "image/webp": /^UklG.{8}RUJQ|\.webp$/i,
  "application/pdf": /^JVBE|\.pdf$/i,
};

function guessType(clue: string): string | undefined {
  return Object.entries(knownTypes).find(([, pattern]) => pattern.test(clue))?.[0];
}

export function isFileData(value: unknown): value is FileData {
  return value instanceof Blob || value instanceof ArrayBuffer || ArrayBuffer.isView(value);
}

export function bytesOf(data: ArrayBuffer | ArrayBufferView): Uint8Array {
  return "buffer" in data ? new Uint8Array(data.buffer, data.byteOffset, data.byteLength) : new Uint8Array(data);
}

function encode(data: ArrayBuffer | ArrayBufferView, given: string | undefined): Pick<FilePart, "mediaType" | "url"> {
  const bytes = bytesOf(data);
  let binary = "";
  for (let at = 0; at < bytes.length; at += 8192) {
    binary += Reflect.apply(String.fromCharCode, null, bytes.subarray(at, at + 8192));
  }
  const base64 = btoa(binary);
  const mediaType = given || guessType(base64.slice(0, 16)) || UNKNOWN_TYPE;
  return { mediaType, url: `data:${mediaType};base64,${base64}` };
}

/** Only a `Blob` cannot be read at once. Its part is completed, and frozen, by a promise added to `reads`. */
export function toFilePart(given: Record<string, unknown>, where: string, reads?: Promise<unknown>[]): FilePart {
  const source = given.url ?? given.data;
  const name = given.name ?? (source as File | undefined)?.name;
  const type = isString(given.mediaType) ? given.mediaType : undefined;
  const kept = frozenJson({ name: isString(name) ? name : undefined, native: given.native });
  // An empty file at first, so that the history is valid even if a Blob is never read.
  const part = { type: "file" as const, mediaType: UNKNOWN_TYPE, url: `data:${UNKNOWN_TYPE};base64,`, ...kept };
  const complete = (fields: Pick<FilePart, "mediaType" | "url">): FilePart =>
    Object.freeze(Object.assign(part, fields));

  if (source instanceof Blob) {
    if (!reads) throw configError(`${where} is a Blob, which cannot be read here. Pass its bytes.`);
    const refuse = (error: unknown) => Promise.reject(toAgentError(error, "config", `Reading ${where}`));
    reads.push(source.arrayBuffer().then((bytes) => complete(encode(bytes, type ?? source.type)), refuse));
    return part;
  }
  if (isFileData(source)) return complete(encode(source as ArrayBuffer, type));
  const url = String(source).toWellFormed();
  const mediaType = type || /^data:([^;,]+)/.exec(url)?.[1] || guessType(url.split(/[?#]/)[0] as string);
  if (!mediaType || !/^(?!blob:|file:)[a-z][a-z\d]+:/i.test(url)) {
    throw configError(`${where} needs a "mediaType", and a "url" that is a data: or https: URL, a Blob or bytes.`);
  }
  return complete({ mediaType, url });
}
