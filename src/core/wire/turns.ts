import { textOf } from "../messages/read.ts";
import type { FilePart, Message } from "../types/messages.ts";
import type { ModelRequest } from "../types/model.ts";

// What Anthropic's and Gemini's protocols share: a system prompt apart from the history, and turns that alternate.

/** One side's say. `json` holds its blocks, with commas between them and no brackets. */
export type Turn = { role: "user" | "assistant" | "tool"; json: string };

export const listed = (blocks: readonly object[]): string => JSON.stringify(blocks).slice(1, -1);

function openingOf(messages: readonly Message[]): number {
  const at = messages.findIndex(({ role, content }) => role !== "system" || content.some((part) => "url" in part));
  return at < 0 ? messages.length : at;
}

/** The instructions, the system messages that open the history, and what the adapter has to ask for in words. */
export function systemOf({ instructions, messages }: ModelRequest, ...asked: (string | false | undefined)[]): string {
  const texts = [instructions, ...messages.slice(0, openingOf(messages)).map(textOf), ...asked];
  return texts.filter((text) => (text || "").trim()).join("\n\n");
}

/** A later system message keeps its place, as the user's. Moved to the top, it would void caches and signatures. */
export const spoken = ({ role }: Message, text: string): string =>
  role === "system" ? `<system>${text}</system>` : text;

/** A file's bytes in base64, if it is no remote one. */
export const base64Of = ({ url }: FilePart): string | undefined =>
  /^data:[^,]*;base64,./.test(url) ? url.slice(url.indexOf(",") + 1) : undefined;

/**
 * Joins neighbours of one role and skips what is empty. Where the model would speak first, twice running or last,
 * `filler` speaks for the user, and always in the same place, so that a later request has this one as its prefix.
 */
export function turnsOf(
  messages: readonly Message[],
  serialise: (message: Message, at: number) => readonly Turn[],
  filler: string,
  paused?: boolean,
): Turn[] {
  const turns: Turn[] = [];
  const giveWay = (): unknown =>
    (turns.at(-1)?.role ?? "assistant") === "assistant" && turns.push({ role: "user", json: filler });
  for (let at = openingOf(messages); at < messages.length; at++) {
    for (const { role, json } of serialise(messages[at] as Message, at)) {
      if (!json) continue;
      if (role === "assistant") giveWay();
      const last = turns.at(-1);
      if (last?.role === role) last.json += `,${json}`;
      else turns.push({ role, json });
    }
  }
  if (!paused) giveWay();
  return turns;
}
