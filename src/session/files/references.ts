import { toFilePart } from "../../core/messages/file.ts";
import type { StoredFile } from "../../core/types/files.ts";
import type { FilePart, Part } from "../../core/types/messages.ts";

// A reference is a file part's `url` of the form "isolane:<digest>-<size in bytes>". What follows the colon is the
// file's key in its store. The size lets a request be planned before any file is read.

const SCHEME = "isolane:";
const UNKNOWN_TYPE = "application/octet-stream";

export function isReference(url: string): boolean {
  return url.startsWith(SCHEME);
}

export function isReferencePart(part: Part): part is FilePart & { url: `isolane:${string}` } {
  return part.type === "file" && isReference(part.url);
}

export function isInlinePart(part: Part): part is FilePart & { url: `data:${string}` } {
  return part.type === "file" && part.url.startsWith("data:");
}

/** `undefined` for anything but a well-formed reference, so that no store is ever asked for a made-up key. */
export function parseReference(url: string): { readonly key: string; readonly size: number } | undefined {
  const [, key, size] = /^isolane:([\da-f]{32}-(\d{1,15}))$/.exec(url) ?? [];
  return key === undefined ? undefined : { key, size: Number(size) };
}

/** The same file always gets the same reference, so a send or an answer that is repeated is seen to be the same. */
export async function referenceTo({ mediaType, bytes }: StoredFile): Promise<{ key: string; url: string }> {
  const digest = await sha256(new TextEncoder().encode(`${await sha256(bytes)} ${mediaType}`));
  const key = `${digest.slice(0, 32)}-${bytes.length}`;
  return { key, url: SCHEME + key };
}

export async function sha256(bytes: Uint8Array): Promise<string> {
  const digest = new Uint8Array(await crypto.subtle.digest("SHA-256", bytes as Uint8Array<ArrayBuffer>));
  return Array.from(digest, (byte) => byte.toString(16).padStart(2, "0")).join("");
}

export function fromBase64(base64: string): Uint8Array {
  const binary = atob(base64);
  const bytes = new Uint8Array(binary.length);
  for (let at = 0; at < bytes.length; at++) bytes[at] = binary.charCodeAt(at);
  return bytes;
}

export function toBase64(bytes: Uint8Array): string {
  const url = toDataUrl({ mediaType: UNKNOWN_TYPE, bytes });
  return url.slice(url.indexOf(",") + 1);
}

export function toDataUrl({ mediaType, bytes }: StoredFile): string {
  return toFilePart({ data: bytes, mediaType }, "A stored file").url;
}

/** The file in a part's `data:` URL. `undefined` if the URL is malformed, and so holds no bytes to store. */
export function decodeInline({ url, mediaType: declared }: FilePart): StoredFile | undefined {
  const comma = url.indexOf(",");
  if (comma < 0) return undefined;
  const head = url.slice("data:".length, comma);
  const data = url.slice(comma + 1);
  const inUrl = head.replace(/;base64$/i, "");
  const named = inUrl.includes("/") && inUrl !== UNKNOWN_TYPE ? inUrl : declared;
  const mediaType = /^[ -~]{1,255}$/.test(named) && !named.includes(",") ? named : UNKNOWN_TYPE;
  try {
    return { mediaType, bytes: inUrl === head ? new TextEncoder().encode(decodeURIComponent(data)) : fromBase64(data) };
  } catch {
    return undefined;
  }
}
