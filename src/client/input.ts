import type { FilePart, Message, TextPart, UserMessage } from "../core/types/messages.ts";
import type { ChatInput, OutboxItem } from "./types.ts";

/** Input as JSON, so that it can be stored and sent. */
export async function readInput(input: ChatInput): Promise<OutboxItem["input"]> {
  return typeof input === "string" ? input : Promise.all([input].flat().map(readPart));
}

async function readPart(given: ChatInput[number]): Promise<TextPart | FilePart> {
  if (typeof given === "string") return { type: "text", text: given };
  if (given instanceof Blob) {
    let binary = "";
    for (const byte of new Uint8Array(await given.arrayBuffer())) binary += String.fromCharCode(byte);
    const mediaType = given.type || "application/octet-stream";
    return { type: "file", mediaType, name: (given as File).name, url: `data:${mediaType};base64,${btoa(binary)}` };
  }
  // A copy, since snapshots are frozen. Whoever receives it checks it.
  return { ...given };
}

export function messageOf({ id, input }: Pick<OutboxItem, "id" | "input">): UserMessage {
  return { id, role: "user", content: typeof input === "string" ? [{ type: "text", text: input }] : input };
}

export function isNotice(message: Message): boolean {
  return /^(call|scheduled)$/.test((message as UserMessage).notice?.type ?? "");
}

/** A notice has the user's role, and none of their words. */
export function isUsersOwn(message: Message): boolean {
  return message.role === "user" && !isNotice(message);
}
