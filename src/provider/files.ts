import { textPart } from "../core/messages/read.ts";
import type { FilePart, Message, OmittedFile, Part } from "../core/types/messages.ts";
import { base64Of, mayBeText, mediaTypeOf } from "./media-types.ts";

/** The files that a provider takes, other than text. Sizes are in characters of base64. */
export interface FileSupport {
  /** The media types that it takes as bytes. */
  readonly inline: RegExp;
  /** The media types that it fetches from a URL. */
  readonly remote?: RegExp;
  /** The URLs that it can fetch. By default, any. */
  readonly urls?: RegExp;
  /** It takes files in the model's own messages too. */
  readonly inReplies?: boolean;
  readonly maxImages?: number;
  readonly maxImageSize?: number;
  /** Of all the files in one request. */
  readonly maxTotalSize?: number;
}

/** One file of a history, on its way into a request. */
export interface Attachment {
  /** Names the file across requests: its message's id, and its place in that message. */
  readonly key: string;
  readonly message: Message;
  readonly file: FilePart;
  /** The file with its true media type, or its text. */
  readonly part: Part;
  /** Why it is left out, if it is. */
  readonly reason?: string;
}

export const sizeOf = ({ file }: Attachment): number =>
  file.url.startsWith("data:") ? file.url.length - file.url.indexOf(",") - 1 : 0;

export const isImage = ({ part }: Attachment): boolean => part.type === "file" && part.mediaType.startsWith("image/");

function bytesOf(base64: string): Uint8Array {
  const binary = atob(base64);
  return new Uint8Array(binary.length).map((_, at) => binary.charCodeAt(at));
}

/** The file's text, or `undefined` if its bytes are not text in its stated charset, which is UTF-8 by default. */
function decode(file: FilePart): string | undefined {
  const [head = ""] = file.url.split(",", 1);
  const payload = file.url.slice(head.length + 1);
  const charset = /charset="?([\w-]+)/i.exec(`${file.mediaType};${head}`)?.[1];
  try {
    const text = head.endsWith(";base64")
      ? new TextDecoder(charset, { fatal: true }).decode(bytesOf(payload))
      : decodeURIComponent(payload);
    return text.includes("\0") ? undefined : text;
  } catch {
    return undefined;
  }
}

/** The line breaks keep the file apart from its neighbours where a protocol joins a message's texts. */
function quoted({ name }: FilePart, text: string): Part {
  return textPart(`\n<file${name ? ` name=${JSON.stringify(name)}` : ""}>\n${text}\n</file>\n`);
}

/** How a file can reach the model, or why it cannot. */
function convert(file: FilePart, role: Message["role"], support: FileSupport): Pick<Attachment, "part" | "reason"> {
  const mediaType = mediaTypeOf(file);
  const leftOut = (reason: string) => ({ part: file, reason });
  const inline = file.url.startsWith("data:");
  const maybeText = inline && mayBeText(mediaType);
  const text = maybeText ? decode(file) : undefined;
  if (text !== undefined) return { part: quoted(file, text) };
  if (maybeText && (mediaType.startsWith("text/") || !support.inline.test(mediaType)))
    return leftOut(`it is not UTF-8 text, and the model does not take other ${mediaType} files`);
  if (role === "assistant" && !support.inReplies) return leftOut("the provider takes no files in a model's message");

  if (!inline) {
    if (support.remote?.test(mediaType) && (support.urls?.test(file.url) ?? true))
      return { part: { ...file, mediaType } };
    return leftOut(`the provider does not fetch ${mediaType} files from such a URL`);
  }
  if (!support.inline.test(mediaType)) return leftOut(`the model does not take ${mediaType} files`);
  const data = base64Of(file);
  if (!data) return leftOut("it is empty, or not in base64");
  if (mediaType.startsWith("image/") && data.length > (support.maxImageSize ?? Infinity))
    return leftOut(`it is over the provider's limit for an image, ${support.maxImageSize} characters of base64`);
  const head = `data:${mediaType};base64,`;
  // Some encoders break base64 into lines, which providers refuse.
  const isClean = file.url.startsWith(head) && !data.slice(0, 80).includes("\n");
  return { part: { ...file, mediaType, url: isClean ? file.url : head + data.replace(/\s/g, "") } };
}

export function attachmentsOf(message: Message, support: FileSupport): Attachment[] {
  return message.content.flatMap((file, at) =>
    file.type === "file" ? { key: `${message.id}/${at}`, message, file, ...convert(file, message.role, support) } : [],
  );
}

/** Keeps the newest files that fit into one request. */
export function withinLimits(
  attachments: readonly Attachment[],
  { maxImages = Infinity, maxTotalSize = Infinity }: Pick<FileSupport, "maxImages" | "maxTotalSize">,
): Attachment[] {
  let images = 0;
  let size = 0;
  const admit = (each: Attachment): Attachment => {
    if (each.reason) return each;
    if (isImage(each) && images >= maxImages)
      return { ...each, reason: `the provider takes at most ${maxImages} images in a request` };
    if (size + sizeOf(each) > maxTotalSize) return { ...each, reason: "the request would be too large with it" };
    if (isImage(each)) images++;
    size += sizeOf(each);
    return each;
  };
  return attachments.toReversed().map(admit).reverse();
}

/** A message as it is sent, given its own attachments in order. A note tells the model of each that is left out. */
export function withAttachments(message: Message, attachments: readonly Attachment[]): Message {
  let next = 0;
  const content = message.content.map((given) => {
    if (given.type !== "file") return given;
    const { part, reason } = attachments[next++] as Attachment;
    return reason ? textPart(`[file left out: ${given.name ?? given.mediaType}, as ${reason}]`) : part;
  });
  return { ...message, content };
}

export function omittedOf(attachments: readonly Attachment[]): OmittedFile[] {
  return attachments.flatMap(({ message, file: { name }, reason }) =>
    reason ? { messageId: message.id, ...(name !== undefined && { name }), reason } : [],
  );
}

/**
 * A history that holds only files that a provider takes. Text files become text, a wrong media type is corrected, and
 * any other file becomes a note and is listed in `omitted`, which belongs on the reply. `createModel` and
 * `httpModel` do this by themselves.
 *
 * @example
 * const { messages, omitted } = fitFiles(request.messages, { inline: /^image\/(png|jpeg)$/ });
 */
export function fitFiles(
  messages: readonly Message[],
  support: FileSupport,
): { messages: Message[]; omitted: OmittedFile[] } {
  const all = withinLimits(
    messages.flatMap((message) => attachmentsOf(message, support)),
    support,
  );
  const fit = (message: Message): Message => {
    const own = all.filter((each) => each.message === message);
    return own.length > 0 ? withAttachments(message, own) : message;
  };
  return { messages: messages.map(fit), omitted: omittedOf(all) };
}
