import { seal, textPart } from "../../core/messages/read.ts";
import type { FilePart, Message, OmittedFile, Part } from "../../core/types/messages.ts";
import { isInlinePart, isReferencePart, parseReference, toDataUrl } from "./references.ts";
import { type FileScope, readStored } from "./storage.ts";

/** A request holds its files several times over, as base64 and as JSON, and must still fit a Worker's 128 MB. */
const DEFAULT_REQUEST_BYTES = 12 * 1024 * 1024;

/** Each is one read of the store, and a Worker may make only so many. */
const MAX_REQUEST_FILES = 100;

/** What a run keeps of its last request, so that the next one reads and rebuilds only what has changed. */
export interface LastRequest {
  /** By reference. */
  dataUrls: Map<string, string>;
  /** Each message with files, as it was sent. An adapter need not serialise the same object again. */
  sent: Map<Message, Message>;
}

export const noLastRequest = (): LastRequest => ({ dataUrls: new Map(), sent: new Map() });

/** A file of a request. It is left out if it has a `reason`. */
interface Slot {
  readonly at: number;
  readonly index: number;
  readonly part: FilePart;
  reason?: string;
}

/** Without a file store, inline files are sent as they are, and no budget applies. */
export function needsLoading({ files }: FileScope, part: Part): part is FilePart {
  return isReferencePart(part) || (files !== undefined && isInlinePart(part));
}

/** A history in which the newest files that fit the budget hold their bytes, and each of the rest is a note. */
export async function loadFiles(
  scope: FileScope,
  messages: readonly Message[],
  last: LastRequest,
  signal: AbortSignal,
): Promise<{ messages: readonly Message[]; omitted: OmittedFile[] }> {
  const slots = messages.flatMap(({ content }, at) =>
    content.flatMap((part, index): Slot | [] => (needsLoading(scope, part) ? { at, index, part } : [])),
  );
  const dataUrls = await loadNewest(scope, slots, last.dataUrls, signal);

  const contents = new Map<number, Part[]>();
  const omitted: OmittedFile[] = [];
  for (const { at, index, part, reason } of slots) {
    const message = messages[at] as Message;
    const content = contents.get(at) ?? [...message.content];
    contents.set(at, content);
    const { name, mediaType, url } = part;
    if (reason) {
      content[index] = textPart(`[file left out: ${name ?? mediaType}, as ${reason}]`);
      omitted.push({ messageId: message.id, ...(name !== undefined && { name }), reason });
    } else if (dataUrls.has(url)) {
      content[index] = Object.freeze({ ...part, url: dataUrls.get(url) as string });
    }
  }

  const sent = new Map<Message, Message>();
  const loaded = [...messages];
  for (const [at, content] of contents) {
    const message = messages[at] as Message;
    const unchanged = [message, last.sent.get(message)].find((each) => each && hasContent(each, content));
    loaded[at] = unchanged ?? seal({ ...message, content });
    sent.set(message, loaded[at]);
  }
  Object.assign(last, { dataUrls, sent });
  return { messages: Object.freeze(loaded), omitted };
}

/** Reads the files that fit, from the newest back, and gives each of the others its reason. */
async function loadNewest(
  scope: FileScope,
  slots: readonly Slot[],
  known: ReadonlyMap<string, string>,
  signal: AbortSignal,
): Promise<Map<string, string>> {
  const budget = scope.files?.maxRequestBytes ?? DEFAULT_REQUEST_BYTES;
  const dataUrls = new Map<string, string>();
  let bytes = 0;
  let count = 0;

  async function load(url: string): Promise<boolean> {
    signal.throwIfAborted();
    const dataUrl =
      dataUrls.get(url) ?? known.get(url) ?? (await readStored(scope, url).then((file) => file && toDataUrl(file)));
    if (dataUrl) dataUrls.set(url, dataUrl);
    return dataUrl !== undefined;
  }

  for (const slot of slots.toReversed()) {
    const size = sizeOf(slot.part);
    if (!scope.files) slot.reason = "the session was opened without its `files`";
    else if (bytes + size > budget) slot.reason = `a request holds at most ${budget} bytes of files`;
    else if (++count > MAX_REQUEST_FILES) slot.reason = `a request holds at most ${MAX_REQUEST_FILES} files`;
    else if (isInlinePart(slot.part) || (await load(slot.part.url))) bytes += size;
    else slot.reason = "it is missing from the file store";
  }
  return dataUrls;
}

function sizeOf({ url }: FilePart): number {
  if (!url.startsWith("data:")) return parseReference(url)?.size ?? 0;
  const padding = url.endsWith("==") ? 2 : Number(url.endsWith("="));
  return Math.floor(((url.length - url.indexOf(",") - 1 - padding) * 3) / 4);
}

function hasContent({ content }: Message, parts: readonly Part[]): boolean {
  return parts.every((part, index) => {
    const own = content[index];
    if (own?.type === "file" && part.type === "file") return own.url === part.url;
    return own === part || (own?.type === "text" && part.type === "text" && own.text === part.text);
  });
}
