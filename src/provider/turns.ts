import { textOf } from "../core/messages/read.ts";
import type { FilePart, Message } from "../core/types/messages.ts";
import type { ModelRequest } from "../core/types/model.ts";
import type { Written } from "./history.ts";

// What Anthropic's and Gemini's protocols share: a system prompt apart from the history, and turns that alternate.

type Role = "user" | "assistant" | "tool";

export const listed = (blocks: readonly object[]): string => JSON.stringify(blocks).slice(1, -1);

const fitsOpening = ({ role, content }: Message): boolean =>
  role === "system" && !content.some((part) => "url" in part);

function openingOf(messages: readonly Message[]): number {
  const at = messages.findIndex((message) => !fitsOpening(message));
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

/** Whether the message is one of those that `systemOf` takes. Ask about each, in order. */
export function isOpening(written: Written, message: Message): boolean {
  if (written.last === undefined && fitsOpening(message)) return true;
  written.last ??= "";
  return false;
}

/**
 * Joins neighbours of one role and skips what is empty. Where the model would speak first, twice running or last,
 * `filler` speaks for the user, and always in the same place, so that a later request has this one as its prefix.
 * `heads` holds the JSON that begins a turn of each role, up to its first block.
 */
export function alternating(heads: Readonly<Record<Role, string>>, filler: string) {
  /** `json` holds blocks, with commas between them and no brackets. */
  function say(written: Written, role: Role, json: string): void {
    if (!json) return;
    if (role === "assistant") giveWay(written);
    written.json += written.last === role ? `,${json}` : (written.last ? "]}," : "") + heads[role] + json;
    written.last = role;
  }
  function giveWay(written: Written): void {
    if (!written.last || written.last === "assistant") say(written, "user", filler);
  }
  function end(written: Written, paused?: boolean): string {
    if (!paused) giveWay(written);
    return written.json && `${written.json}]}`;
  }
  return { say, end };
}
