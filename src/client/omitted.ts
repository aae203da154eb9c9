import type { AssistantMessage, Message, OmittedFile } from "../core/types/messages.ts";

/** The files that no reply's request has held, by message id. One that a later request had no room for was seen. */
export function omittedFiles(messages: readonly Message[]): Record<string, OmittedFile[]> {
  let neverSent: OmittedFile[] = [];
  const sinceReply = new Set<string>();
  for (const message of messages) {
    if (message.role !== "assistant") sinceReply.add(message.id);
    // A reply that was cut off may not say what its request left out.
    else if (message.omitted || (message.finish !== "aborted" && message.finish !== "error")) {
      const earlier = neverSent;
      neverSent = listedBy(message).filter(
        ({ messageId, name }) =>
          sinceReply.has(messageId) || earlier.some((file) => file.messageId === messageId && file.name === name),
      );
      sinceReply.clear();
    }
  }
  const byMessage = new Map<string, OmittedFile[]>();
  for (const file of neverSent) byMessage.set(file.messageId, [...(byMessage.get(file.messageId) ?? []), file]);
  return Object.fromEntries(byMessage);
}

/** A user's messages may have a field of this name, so only the exact shape counts. */
function listedBy({ omitted }: AssistantMessage): readonly OmittedFile[] {
  const isExact = (file: OmittedFile): boolean =>
    [file?.messageId, file?.reason, file?.name ?? ""].every((field) => typeof field === "string");
  return Array.isArray(omitted) && omitted.every(isExact) ? omitted : [];
}
