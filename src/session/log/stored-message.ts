import { seal, textPart, toMessage } from "../../core/messages/read.ts";
import type { Message, TextPart } from "../../core/types/messages.ts";
import { isString } from "../../core/util/check.ts";
import { frozenJson, isList, isObject } from "../../core/util/json.ts";

type Fields = Readonly<Record<string, unknown>>;

const plainKeys = ["id", "role", "model", "finish", "usage", "callId", "name", "status", "durationMs"];

/**
 * What `toMessage` gives. That takes input of any form, and its interim copies are a third of the garbage of opening a
 * long log. So messages of plain text are copied here in one pass, and all that is in any doubt is left to it.
 */
export function storedMessage(given: Fields): Message {
  return plainCopy(given) ?? toMessage(given, "message");
}

function plainCopy(given: Fields): Message | undefined {
  const { id, role, content } = given;
  const sound =
    role === "tool" ? given.status === "ok" && isString(given.callId) : role === "user" || role === "assistant";
  if (!sound || !id || !isString(id) || !isList(content) || !content.every(isPlainText)) return undefined;
  const copy: Record<string, unknown> = {};
  for (const key in given) {
    if (key === "content") continue;
    if (!plainKeys.includes(key)) return undefined;
    const value = given[key];
    if (isString(value)) copy[key] = value.toWellFormed();
    else if (isObject(value)) copy[key] = frozenJson(value);
    else if (Number.isFinite(value)) copy[key] = value;
    else return undefined;
  }
  copy.content = content.map(({ text }) => textPart(text));
  return seal(copy as unknown as Message);
}

function isPlainText(part: unknown): part is TextPart {
  if (!isObject(part) || part.type !== "text" || !isString(part.text)) return false;
  for (const key in part) if (key !== "type" && key !== "text") return false;
  return true;
}
