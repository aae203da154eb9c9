import type { FilePart, Message, Reply, Settings } from "../core/index.ts";
import { isFile } from "./prompt.ts";
import type { SupportedUrls, Warning } from "./specification.ts";

// What a provider package would pass over in silence, or with only a warning, is named on the reply.

type OmittedFile = NonNullable<Reply["omitted"]>[number];

/** The files and settings of a request that did not reach the model. */
export interface Omissions {
  readonly omitted: readonly OmittedFile[];
  readonly unsupported: readonly string[];
}

const NOT_FETCHED = "the provider does not fetch it from its URL";

const omittedFile = ({ id }: Message, { name }: FilePart, reason: string): OmittedFile => ({
  messageId: id,
  ...(name !== undefined && { name }),
  reason,
});

function canFetch(supported: SupportedUrls, { url, mediaType }: FilePart): boolean {
  return Object.entries(supported).some(
    ([type, patterns]) =>
      mediaType.toLowerCase().startsWith(type.toLowerCase().replace(/\*.*/, "")) &&
      patterns.some((pattern) => url.toLowerCase().search(pattern) >= 0),
  );
}

/** The history with a note in place of each remote file that the provider does not fetch. */
export function withoutUnfetchable(
  given: readonly Message[],
  supported: SupportedUrls,
): { messages: Message[]; omitted: OmittedFile[] } {
  const omitted: OmittedFile[] = [];
  const messages = given.map((message) => {
    const before = omitted.length;
    const content = message.content.map((part) => {
      if (!isFile(part) || part.url.startsWith("data:") || canFetch(supported, part)) return part;
      omitted.push(omittedFile(message, part, NOT_FETCHED));
      return { type: "text" as const, text: `[file left out: ${part.name ?? part.mediaType}, as ${NOT_FETCHED}]` };
    });
    return omitted.length > before ? { ...message, content } : message;
  });
  return { messages, omitted };
}

/** Our settings, by the AI SDK's names for them. */
const SETTINGS = new Map<string | undefined, keyof Settings>([
  ["temperature", "temperature"],
  ["topP", "topP"],
  ["stopSequences", "stop"],
  ["toolChoice", "toolChoice"],
  ["reasoning", "reasoning"],
]);

/** What a package's warnings say that it left out of a request with these messages and settings. */
export function warnedOf(warnings: readonly Warning[], messages: readonly Message[], settings: Settings): Omissions {
  const features = warnings.flatMap(({ type, feature }) => (type === "unsupported" && feature) || []);
  const aboutFiles = features.filter((feature) => /\b(file|image|audio|video|document)s?\b/i.test(feature));
  const isDropped = ({ mediaType }: FilePart): boolean =>
    aboutFiles.some((feature) => {
      // A warning that names no media type or kind is about every file.
      const named = /\w+\/[\w.+-]+|\b(image|audio|video)/.exec(feature)?.[0] ?? "";
      return mediaType.startsWith(named);
    });
  const omitted = (aboutFiles.length > 0 ? messages : []).flatMap((message) =>
    message.content
      .filter(isFile)
      .filter(isDropped)
      .map((file) => omittedFile(message, file, "the provider's package left it out")),
  );
  const unsupported = features.flatMap((feature) => SETTINGS.get(feature) ?? []);
  return { omitted, unsupported: unsupported.filter((key) => settings[key] !== undefined) };
}
