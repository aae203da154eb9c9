import type { Part } from "../core/types/messages.ts";
import type { ChatInput } from "./types.ts";

export function partsOf(input: ChatInput): Promise<Part[]> {
  return Promise.all([input].flat().map(partOf));
}

async function partOf(given: ChatInput[number]): Promise<Part> {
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
