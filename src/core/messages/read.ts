import { configError } from "../error.ts";
import type { Message, Part, TextPart, ToolCallPart } from "../types/messages.ts";
import { aString, assertField, assertValid, isString, oneOf } from "../util/check.ts";
import { newId } from "../util/id.ts";
import { copyFields, frozenJson, isList, isObject } from "../util/json.ts";
import { isFileData, toFilePart } from "./file.ts";

/** A constructor that returns its argument, so that a subclass can put a private field on a plain object. */
class FieldTarget {
  constructor(target: object) {
    // biome-ignore lint/correctness/noConstructorReturn: a subclass then puts its private field on the target
    return target;
  }
}

/**
 * Marks the messages made here. They are whole and frozen, so they need no second look and no copy. The mark is as
 * hidden as an entry in a WeakSet, and unlike that costs the garbage collector nothing.
 */
class Sealed extends FieldTarget {
  #mark: undefined;
  static has(value: unknown): value is Message {
    return isObject(value) && #mark in value;
  }
}

const aRole = oneOf("system", "user", "assistant", "tool");
const aStatus = oneOf("ok", "error", "timeout", "interrupted", "abandoned", "denied", "pending");
const aPlainPart = oneOf("text", "file");
const aResultPart = oneOf("text", "file", "source");
const aReplyPart = oneOf("text", "file", "reasoning", "tool-call", "source", "provider");
const foreignKeys = ["tool_calls", "toolCalls", "tool_call_id", "function_call"];
const CONVERT = 'Convert OpenAI-style messages with fromOpenAI() from "isolane/openai".';

/** Freezes a message that isolane built from frozen parts. */
export function seal<M extends Message>(message: M): M {
  Object.freeze(message.content);
  return Object.freeze(new Sealed(message)) as unknown as M;
}

/** Gives each call the id that `idFor` chooses. The message itself if none changes. */
export function withCallIds(message: Message, idFor: (id: string) => string): Message {
  let changed = false;
  const content = message.content.map((part) => {
    if (part.type !== "tool-call") return part;
    const id = idFor(part.id);
    if (id === part.id) return part;
    changed = true;
    return Object.freeze({ ...part, id });
  });
  return changed ? seal({ ...message, content }) : message;
}

export function textPart(text: string): Part {
  return Object.freeze({ type: "text", text: text.toWellFormed() });
}

function toPart(given: unknown, role: unknown, where: string, reads?: Promise<unknown>[]): Part {
  if (isString(given)) return textPart(given);
  if (isFileData(given)) return toFilePart({ url: given }, where, reads);
  const part = isObject(given) ? given : {};
  if (part.type === "file") return toFilePart(part, where, reads);
  const [types, isKnown] = role === "assistant" ? aReplyPart : role === "tool" ? aResultPart : aPlainPart;
  if (!isKnown(part.type)) throw configError(`${where}.type must be ${types}. ${CONVERT}`);
  if (part.type === "text" || part.type === "reasoning") assertValid(`${where}.text`, part.text, aString);
  if (part.type !== "tool-call") return frozenJson(part) as Part;
  assertValid(`${where}.name`, part.name, aString);
  if (part.input === undefined && (part.args ?? part.arguments))
    throw configError(`${where} must hold its arguments in "input".`);
  return frozenJson({ ...part, id: String(part.id ?? ""), input: part.input ?? {} }) as Part;
}

export function toParts(content: unknown, role: unknown, where: string, reads?: Promise<unknown>[]): Part[] {
  if (isString(content)) return [textPart(content)];
  assertValid(where, content, ["a string or an array of parts", isList]);
  return [...(content as unknown[])].map((part, at) =>
    isPlainText(part) ? textPart(part.text) : toPart(part, role, `${where}[${at}]`, reads),
  );
}

/** Most parts of a long conversation are of this form, and need no general copy. */
function isPlainText(part: unknown): part is TextPart {
  if (!isObject(part) || part.type !== "text" || !isString(part.text)) return false;
  for (const key in part) if (key !== "type" && key !== "text") return false;
  return true;
}

/** A checked, frozen copy, which a run need not copy again. Fields that isolane does not know are kept. */
export function toMessage(given: unknown, where = "message", reads?: Promise<unknown>[]): Message {
  if (Sealed.has(given)) return given;
  assertValid(where, given, ["a message, { role, content }", isObject]);
  const fields = given as Record<string, unknown>;
  const copy = copyFields(fields, "content") as Record<string, unknown>;
  // These are another library's names for calls, which would be lost in silence.
  for (const key of foreignKeys) {
    if (key in copy && String(copy[key] ?? "")) {
      throw configError(`${where} has "${key}", which isolane does not read. ${CONVERT}`);
    }
  }
  assertField(where, copy, "role", aRole);
  copy.id = String(copy.id || newId());
  if (copy.role === "tool") {
    copy.status ??= "ok";
    assertField(where, copy, "callId", aString);
    assertField(where, copy, "status", aStatus);
  }
  copy.content = toParts(fields.content, copy.role, `${where}.content`, reads);
  return seal(copy as unknown as Message);
}

/** `toMessage` for each of a list. `where` names the list in an error. */
export function toMessages(list: unknown, where: string, reads?: Promise<unknown>[]): Message[] {
  assertValid(where, list, ["an array of messages", isList]);
  return [...(list as unknown[])].map((message, at) =>
    Sealed.has(message) ? message : toMessage(message, `${where}[${at}]`, reads),
  );
}

/** A string or parts make one user message. */
export function readInput(input: unknown, reads?: Promise<unknown>[]): Message[] {
  const list = isList(input) ? input : [input];
  if (list.length === 0 || list.some((item) => isObject(item) && "role" in item))
    return toMessages(list, "input", reads);
  assertValid("input", input, [
    "a string, parts or messages",
    (value) => isString(value) || isList(value) || isObject(value),
  ]);
  return [seal({ id: newId(), role: "user", content: toParts(list, "user", "input", reads) })];
}

/**
 * A message's text parts, joined. Reasoning is not text.
 *
 * @example
 * console.log(textOf(result.messages.at(-1)));
 */
export function textOf(message: { readonly content: string | readonly Part[] } | undefined): string {
  const content = message?.content ?? "";
  if (isString(content)) return content;
  let text = "";
  for (const part of content) if (part.type === "text") text += part.text;
  return text;
}

export function callsOf(message: Message): ToolCallPart[] {
  return message.content.filter((part) => part.type === "tool-call");
}
