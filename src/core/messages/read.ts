import { configError } from "../error.ts";
import type { Message, Part, ToolCallPart } from "../types/messages.ts";
import { aString, demand, isString, oneOf } from "../util/check.ts";
import { newId } from "../util/id.ts";
import { deepFreeze, isList, isObject, toJson } from "../util/json.ts";
import { isFileData, toFilePart } from "./file.ts";

/** Messages made here. They are whole and frozen, so they need no second look and no copy. */
const sealed = new WeakSet<object>();

const aRole = oneOf("system", "user", "assistant", "tool");
const aStatus = oneOf("ok", "error", "timeout", "interrupted", "abandoned", "denied", "pending");
const aPlainPart = oneOf("text", "file");
const aReplyPart = oneOf("text", "file", "reasoning", "tool-call", "source", "provider");
const CONVERT = 'Convert OpenAI-style messages with fromOpenAI() from "isolane/openai".';

/** Freezes a message that isolane built from frozen parts. */
export function seal<M extends Message>(message: M): M {
  Object.freeze(message.content);
  sealed.add(Object.freeze(message));
  return message;
}

export function textPart(text: string): Part {
  return Object.freeze({ type: "text", text: text.toWellFormed() });
}

function toPart(given: unknown, role: unknown, where: string, reads?: Promise<unknown>[]): Part {
  if (isString(given)) return textPart(given);
  if (isFileData(given)) return toFilePart({ url: given }, where, reads);
  const part = isObject(given) ? given : {};
  if (part.type === "file") return toFilePart(part, where, reads);
  const [types, isKnown] = role === "assistant" ? aReplyPart : aPlainPart;
  if (!isKnown(part.type)) throw configError(`${where}.type must be ${types}. ${CONVERT}`);
  if (part.type === "text" || part.type === "reasoning") demand(`${where}.text`, part.text, aString);
  if (part.type !== "tool-call") return deepFreeze(toJson(part)) as Part;
  demand(`${where}.name`, part.name, aString);
  if (part.input === undefined && (part.args ?? part.arguments))
    throw configError(`${where} must hold its arguments in "input".`);
  return deepFreeze(toJson({ ...part, id: String(part.id ?? ""), input: part.input ?? {} })) as Part;
}

export function toParts(content: unknown, role: unknown, where: string, reads?: Promise<unknown>[]): Part[] {
  if (isString(content)) return [textPart(content)];
  demand(where, content, ["a string or an array of parts", isList]);
  return Array.from(content as unknown[], (part, at) => toPart(part, role, `${where}[${at}]`, reads));
}

/** A checked, frozen copy. Fields that isolane does not know are kept. */
export function toMessage(given: unknown, where: string, reads?: Promise<unknown>[]): Message {
  if (sealed.has(given as object)) return given as Message;
  demand(where, given, ["a message, { role, content }", isObject]);
  const { content, ...fields } = given as Record<string, unknown>;
  // Read as they stand, these would lose their calls.
  for (const key of ["tool_calls", "toolCalls", "tool_call_id", "function_call"]) {
    if (String(fields[key] ?? "")) throw configError(`${where} has "${key}", which isolane does not read. ${CONVERT}`);
  }
  demand(`${where}.role`, fields.role, aRole);
  fields.id = String(fields.id || newId());
  if (fields.role === "tool") {
    demand(`${where}.callId`, fields.callId, aString);
    fields.status ??= "ok";
    demand(`${where}.status`, fields.status, aStatus);
  }
  const parts = toParts(content, fields.role, `${where}.content`, reads);
  return seal({ ...deepFreeze(toJson(fields)), content: parts } as unknown as Message);
}

export function toMessages(list: unknown, where: string, reads?: Promise<unknown>[]): Message[] {
  demand(where, list, ["an array of messages", isList]);
  return Array.from(list as unknown[], (message, at) => toMessage(message, `${where}[${at}]`, reads));
}

/** A string or parts make one user message. */
export function readInput(input: unknown, reads?: Promise<unknown>[]): Message[] {
  const list = isList(input) ? input : [input];
  const isMessage = (item: unknown): boolean => isObject(item) && "role" in item;
  if (list.length === 0 || list.some(isMessage)) return toMessages(list, "input", reads);
  demand("input", input, [
    "a string, parts or messages",
    (value) => isString(value) || isList(value) || isObject(value),
  ]);
  return [seal({ id: newId(), role: "user", content: toParts(list, "user", "input", reads) })];
}

/** A message's text parts, joined. Reasoning is not text. */
export function textOf(message: { readonly content: string | readonly Part[] } | undefined): string {
  const content = message?.content ?? "";
  return isString(content) ? content : content.map((part) => (part.type === "text" ? part.text : "")).join("");
}

export function callsOf(message: Message): ToolCallPart[] {
  return message.content.filter((part) => part.type === "tool-call");
}
