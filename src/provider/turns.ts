import { textOf } from "../core/messages/read.ts";
import type { Message, Part, ToolMessage } from "../core/types/messages.ts";
import type { ModelRequest } from "../core/types/model.ts";
import { historyWriter, type Written } from "./history.ts";

// For protocols that keep the system prompt apart from the history, and want the user and the model to alternate.

type Role = "user" | "assistant" | "tool";

/** Blocks in a provider's own format, and the role that they are sent under. */
export type RoleBlocks = readonly [role: Role, blocks: readonly object[]];

/** How a protocol writes its turns. */
export interface TurnFormat {
  /** The JSON that begins a turn of each role, up to and including the bracket of its list of blocks. */
  readonly heads: Readonly<Record<Role, string>>;
  /** What the user is made to say where the model would speak first, twice running or last. */
  readonly filler: object;
  /** Translates a user's or a model's message, with the tool results that follow it. */
  readonly translate: (message: Message, results: readonly ToolMessage[]) => readonly RoleBlocks[];
}

/** A history as turns in JSON, with commas between them and no brackets. */
export interface WrittenTurns {
  /** It ends with the user's turn. */
  readonly json: string;
  /** The same with no filler at its end, for a provider that is to carry on with the model's last turn. */
  readonly unfinished: string;
  /** Some message holds the work of a tool that a provider ran. */
  readonly hasProviderParts: boolean;
}

const fitsSystemPrompt = ({ role, content }: Message): boolean =>
  role === "system" && !content.some(({ type }) => type === "file");

/** The instructions, the system messages that open the history, and any further texts, as one system prompt. */
export function systemPrompt(
  { instructions, messages }: ModelRequest,
  ...further: (string | false | undefined)[]
): string {
  const end = messages.findIndex((message) => !fitsSystemPrompt(message));
  const texts = [instructions, ...messages.slice(0, end < 0 ? undefined : end).map(textOf), ...further];
  return texts.filter((text) => (text || "").trim()).join("\n\n");
}

/** A later system message keeps its place, as the user's. Moved to the top, it would void caches and signatures. */
function asUserMessage(message: Message): Message {
  const tagged = (part: Part): Part =>
    part.type === "text" && part.text.trim() ? { ...part, text: `<system>${part.text}</system>` } : part;
  return { id: message.id, role: "user", content: message.content.map(tagged) };
}

/**
 * Like `historyWriter`, for turns that alternate. It leaves out the messages that `systemPrompt` takes, skips what is
 * empty and joins neighbours of one role. A filler always stands in the same place, so that a later request has this
 * one as its prefix.
 */
export function turnWriter({
  heads,
  filler,
  translate,
}: TurnFormat): (request: Pick<ModelRequest, "messages" | "context">) => WrittenTurns {
  function append(written: Written, [role, blocks]: RoleBlocks): void {
    if (blocks.length === 0) return;
    if (role === "assistant") ensureUserTurn(written);
    const json = JSON.stringify(blocks).slice(1, -1);
    written.json += written.last === role ? `,${json}` : (written.last ? "]}," : "") + heads[role] + json;
    written.last = role;
  }

  function ensureUserTurn(written: Written): void {
    if (!written.last || written.last === "assistant") append(written, ["user", [filler]]);
  }

  const write = historyWriter((written: Written & { hasProviderParts?: boolean }, message, results) => {
    // `last` is undefined during the opening system messages, and "" from there until a turn has been written.
    if (written.last === undefined && fitsSystemPrompt(message)) return;
    written.last ??= "";
    written.hasProviderParts ||= message.content.some(({ type }) => type === "provider");
    for (const blocks of translate(message.role === "system" ? asUserMessage(message) : message, results))
      append(written, blocks);
  });

  return (request) => {
    const written: Written & { hasProviderParts?: boolean } = write(request);
    const unfinished = `${written.json}]}`;
    ensureUserTurn(written);
    return { json: `${written.json}]}`, unfinished, hasProviderParts: written.hasProviderParts === true };
  };
}
