import type { Message, Part } from "../core/types/messages.ts";
import { isReference } from "../session/files/references.ts";
import { readStored } from "../session/files/storage.ts";
import type { State } from "../session/log/state.ts";
import { sizeInWords } from "./body.ts";
import type { UserInput } from "./command.ts";
import type { Conversation } from "./conversation.ts";
import { badRequest, Refusal, tooLarge } from "./replies.ts";

/** Types that a browser shows and never runs. SVG is not one of them. */
const MEDIA = /^(image\/(png|jpeg|gif|webp|avif|bmp)|(audio|video)\/[\w.-]+)$/;
const DOCUMENT = /^(application\/pdf|text\/(plain|csv))$/;

/** A user chose the bytes and their type, so all but plain media is a download, and nothing may run or load. */
export async function fileReply(conversation: Conversation, reference: string): Promise<Response> {
  const file = await readStored(conversation, reference);
  if (!file) throw new Refusal(404, "not-found", "This conversation has no such file.");
  const type = file.mediaType.replace(/;.*/s, "").trim().toLowerCase();
  const isMedia = MEDIA.test(type);
  return new Response(file.bytes as Uint8Array<ArrayBuffer>, {
    headers: {
      // A page may turn the reply into a blob URL, which keeps this header and none of the others.
      "content-type": isMedia || DOCUMENT.test(type) ? type : "application/octet-stream",
      "content-disposition": isMedia ? "inline" : "attachment",
      "content-security-policy": "default-src 'none'; sandbox",
      "x-content-type-options": "nosniff",
      "cache-control": "private, max-age=300",
      vary: "authorization, cookie",
    },
  });
}

function urlsIn(parts: readonly Part[]): string[] {
  return parts.flatMap((part) => (part.type === "file" ? [part.url] : []));
}

export function referencesIn(input: UserInput | undefined): Set<string> {
  return new Set(urlsIn(input?.content ?? []).filter(isReference));
}

/** Input may repeat a reference only if this conversation has that file. */
export async function assertOwnFiles(conversation: Conversation, references: Iterable<string>): Promise<void> {
  for (const reference of references) {
    if (!(await readStored(conversation, reference))) {
      throw badRequest("One of the files is not in this conversation. Attach it again.");
    }
  }
}

function inlineBytes(messages: readonly Pick<Message, "content">[]): number {
  const urls = messages.flatMap(({ content }) => urlsIn(content));
  return urls.reduce((sum, url) => sum + (url.startsWith("data:") ? url.length : 0), 0);
}

/** A log that outgrew memory could be neither read nor deleted. Files that a rewind took back are still in it. */
export function assertRoomForFiles(conversation: Conversation, state: State, input: UserInput | undefined): void {
  const { files, maxInlineFileBytes: limit } = conversation;
  if (files || limit === undefined || !input) return;
  const added = inlineBytes([input]);
  if (added === 0) return;
  const held = [...state.runs.values()].flatMap(({ settled }) => settled);
  const waiting = [...state.steers, ...state.schedule.values()].map(({ message }) => message);
  if (added + inlineBytes(held) + inlineBytes(waiting) <= limit) return;
  throw tooLarge(
    "This conversation has no room for another file. Send it in a new one. " +
      `(The limit is ${sizeInWords(limit)} unless the server has the "files" option.)`,
  );
}

/** Both checks, for input that is stored outside a run. */
export async function assertCanTake(conversation: Conversation, input: UserInput): Promise<void> {
  const { coordinator, id, maxInlineFileBytes } = conversation;
  await assertOwnFiles(conversation, referencesIn(input));
  if (maxInlineFileBytes === undefined || inlineBytes([input]) === 0) return;
  assertRoomForFiles(conversation, (await coordinator.readLog(id)).state, input);
}
