import { AgentError } from "../core/error.ts";
import { copyAnswers } from "../core/tools/answers.ts";
import type { FilePart, TextPart } from "../core/types/messages.ts";
import { isString } from "../core/util/check.ts";
import { isList, isObject } from "../core/util/json.ts";
import type { SessionAnswer } from "../session/session.ts";
import type { Body } from "./body.ts";
import type { Ask, UserInput } from "./command.ts";
import { asRefusal, badRequest } from "./replies.ts";

const MAX_KEY_LENGTH = 256;

export function readAsk({ input, answers }: Body, editInputs: boolean): Ask {
  if ((input === undefined) === (answers === undefined)) throw badRequest('Send either "input" or "answers".');
  if (answers === undefined) return { input: readUserInput(input) };
  if (!isList(answers) || answers.length === 0) throw badRequest('"answers" must be an array of at least one answer.');
  return { answers: readAnswers(answers, editInputs) };
}

/** Rebuilt field by field, so that a page sets nothing but a user's words and files. */
export function readUserInput(input: unknown): UserInput {
  const given = isString(input) ? [input] : input;
  if (!isList(given)) throw badRequest('"input" must be a string, or an array of text and file parts.');
  const content = given.map(readPart).filter((part) => part.type === "file" || part.text.trim());
  if (content.length === 0) throw badRequest('"input" is empty.');
  return { role: "user", content };
}

function readPart(part: unknown): TextPart | FilePart {
  if (isString(part)) return { type: "text", text: part };
  const { type, text, url, mediaType: given, name } = isObject(part) ? part : ({} as Body);
  if (type === "text" && isString(text)) return { type, text };
  if (type !== "file") throw badRequest('A part must be { type: "text", text } or { type: "file", mediaType, url }.');
  if (!isString(url) || !/^(data:[^,]{0,256},|https:\/\/[^\s/])/.test(url)) {
    throw badRequest('The "url" of a file must be a data: or https: URL.');
  }
  const mediaType = given || /^data:([^;,]+)/.exec(url)?.[1];
  if (!isString(mediaType) || !/^[\w.+-]{1,127}\/[\w.+*-]{1,127}(;[ -~]{0,127})?$/.test(mediaType)) {
    throw badRequest('A file needs a "mediaType", such as image/png.');
  }
  return { type, mediaType, url, ...(isString(name) && { name }) };
}

/** Keeps the fields that a page may set. Their form is checked as that of any answer. */
function readAnswers(given: readonly unknown[], editInputs: boolean): SessionAnswer[] {
  const answers = given.map((answer) => {
    const { callId, approved, reason, always, input, result } = isObject(answer) ? answer : ({} as Body);
    if (input !== undefined && !editInputs)
      throw badRequest("This server does not let an answer change a call's input.");
    return { callId, approved, reason, always, input, ...(result !== undefined && { result }) };
  });
  try {
    return copyAnswers(answers, { allowAlways: true }) as SessionAnswer[];
  } catch (error) {
    throw error instanceof AgentError ? asRefusal(error) : badRequest("An answer is nested too deeply.");
  }
}

export function readKey(name: string, key: unknown): string {
  if (isString(key) && key && key.length <= MAX_KEY_LENGTH) return key;
  throw badRequest(`${name} must be a string of 1 to ${MAX_KEY_LENGTH} characters.`);
}
