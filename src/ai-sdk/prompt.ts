import { type FilePart, type Message, type Part, type ToolMessage, textOf } from "../core/index.ts";
import { argumentsOf, legalId, legalName, nativeOf, resultText } from "../provider/index.ts";
import type { PromptMessage, PromptPart, ProviderOptions } from "./specification.ts";

/** The `native.data` of a part that an AI SDK provider wrote. */
export interface Replay {
  /** What the provider attached to the part, such as a signature. */
  readonly metadata?: ProviderOptions;
  /** For a `provider` part: the part of a prompt that replays it. */
  readonly part?: PromptPart;
}

/** What decides the form of a prompt. */
export interface PromptFormat {
  readonly version: "v3" | "v4";
  readonly origin: string;
  /** Calls and their results are told in words. */
  readonly callsAsText: boolean;
  /** A failed result is not marked as one. Its text says so. */
  readonly plainErrors: boolean;
  /** Call ids are nine alphanumerics, and a user's turn never follows a tool's. */
  readonly mistral: boolean;
}

const textPart = (text: string): PromptPart => ({ type: "text", text });

/** A history as an AI SDK prompt: one system message, then turns that alternate, begun and ended by the user. */
export function toPrompt(instructions: string, messages: readonly Message[], format: PromptFormat): PromptMessage[] {
  const firstTurn = messages.findIndex(({ role, content }) => role !== "system" || content.some(isFile));
  const opening = firstTurn < 0 ? messages : messages.slice(0, firstTurn);
  const system = [instructions, ...opening.map(textOf)].filter((text) => text.trim()).join("\n\n");

  const turns: Exclude<PromptMessage, { role: "system" }>[] = [];
  function add(role: "user" | "assistant" | "tool", content: PromptPart[]): void {
    const last = turns.at(-1);
    if (content.length === 0) return;
    if (role === last?.role) return void last.content.push(...content);
    if (role === "assistant" && !last) add("user", [textPart("Continue.")]);
    if (role === "user" && last?.role === "tool" && format.mistral) add("assistant", [textPart("Noted.")]);
    turns.push({ role, content });
  }

  const sentIds = new Map<string, string>();
  let resultFiles: PromptPart[] = [];
  for (let at = opening.length; at < messages.length; at++) {
    const message = messages[at] as Message;
    if (message.role === "assistant") {
      add(
        "assistant",
        message.content.flatMap((part) => assistantParts(part, format, sentIds)),
      );
    } else if (message.role === "tool") {
      add(format.callsAsText ? "user" : "tool", [resultPart(message, format, sentIds)]);
      // Several providers write a result's file into its text, as base64. So files follow the turn's last result.
      resultFiles.push(...message.content.filter(isFile).map((file) => filePart(file, format)));
      if (messages[at + 1]?.role === "tool" || resultFiles.length === 0) continue;
      add("user", [textPart("The files from the tool results above:"), ...resultFiles]);
      resultFiles = [];
    } else {
      add(
        "user",
        message.content.flatMap((part) => userParts(part, message.role, format)),
      );
    }
  }
  if ((turns.at(-1)?.role ?? "assistant") === "assistant") add("user", [textPart("Continue.")]);
  return system ? [{ role: "system", content: system }, ...turns] : turns;
}

export function isFile(part: Part): part is FilePart {
  return part.type === "file";
}

function userParts(part: Part, role: "user" | "system", format: PromptFormat): PromptPart[] {
  if (isFile(part)) return [filePart(part, format)];
  if (part.type !== "text" || !part.text.trim()) return [];
  // Several providers refuse a system message after the first turn.
  return [textPart(role === "system" ? `<system>${part.text}</system>` : part.text)];
}

/** Notes in `sentIds` the id under which each call goes out. */
function assistantParts(part: Part, format: PromptFormat, sentIds: Map<string, string>): PromptPart[] {
  const own = nativeOf<Replay>(part, format.origin);
  const metadata = own?.metadata && { providerOptions: own.metadata };
  switch (part.type) {
    case "text":
      return part.text.trim() || metadata ? [{ ...textPart(part.text), ...metadata }] : [];
    case "reasoning":
      return own ? [{ type: "reasoning", text: part.text, ...metadata }] : [];
    case "file":
      return own ? [{ ...filePart(part, format), ...metadata }] : [];
    case "tool-call": {
      const [toolName, input] = [legalName(part.name), argumentsOf(part)];
      if (format.callsAsText) return [textPart(`[called ${toolName} with ${JSON.stringify(input)}]`)];
      const toolCallId = own ? part.id : legalId(part.id, format.mistral ? /^[a-z\d]{9}$/i : undefined);
      sentIds.set(part.id, toolCallId);
      return [{ type: "tool-call", toolCallId, toolName, input, ...metadata }];
    }
    default:
      return own?.part ? [{ ...own.part, ...metadata }] : [];
  }
}

function resultPart(result: ToolMessage, format: PromptFormat, sentIds: ReadonlyMap<string, string>): PromptPart {
  const toolName = legalName(result.name);
  const value = resultText(result) || "(no text)";
  if (format.callsAsText) return textPart(`[result of ${toolName}: ${value}]`);
  const output = { type: result.status === "ok" || format.plainErrors ? "text" : "error-text", value };
  return { type: "tool-result", toolCallId: sentIds.get(result.callId) ?? result.callId, toolName, output };
}

function filePart({ url, mediaType, name }: FilePart, { version }: PromptFormat): PromptPart {
  const inline = /^data:[^,]*;base64,/.test(url);
  const data = inline ? url.slice(url.indexOf(",") + 1) : new URL(url);
  const tagged = inline ? { type: "data", data } : { type: "url", url: data };
  return { type: "file", mediaType, filename: name, data: version === "v3" ? data : tagged };
}
