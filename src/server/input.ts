import { AgentError } from "../core/error.ts";
import { copyAnswers } from "../core/tools/answers.ts";
import type { FilePart, TextPart } from "../core/types/messages.ts";
import { isString } from "../core/util/check.ts";
import { isList, isObject } from "../core/util/json.ts";
import { isReference } from "../session/files/references.ts";
import type { SessionAnswer } from "../session/session.ts";
import type { WindowOptions } from "../session/window.ts";
import type { Body } from "./body.ts";
import type { RunBody, UserInput } from "./command.ts";
import { asRefusal, badRequest, tooLarge } from "./replies.ts";

const MAX_KEY_LENGTH = 256;
/** For the parts of one message, and for the answers of one request. */
const MAX_ITEMS = 1000;
const MAX_LIMIT = 10_000;
const MAX_ID_LENGTH = 1024;

export function readRunBody({ input, answers, carryOn, replaces }: Body, editInputs: boolean): RunBody {
  if ([input, answers, carryOn].filter((field) => field !== undefined).length !== 1) {
    throw badRequest('Send either "input", "answers" or "carryOn".');
  }
  if (input !== undefined) return { input: readUserInput(input), replaces: readId('"replaces"', replaces) };
  if (replaces !== undefined) throw badRequest('"replaces" goes only with "input".');
  if (answers !== undefined) return { answers: readAnswers(answers, editInputs) };
  if (carryOn !== true) throw badRequest('"carryOn" must be true.');
  return { carryOn };
}

export async function fingerprintOf({ input, replaces, answers, carryOn }: RunBody): Promise<string> {
  const bytes = new TextEncoder().encode(JSON.stringify([input, replaces, answers, carryOn]));
  return btoa(String.fromCharCode(...new Uint8Array(await crypto.subtle.digest("SHA-256", bytes), 0, 15)));
}

/** Rebuilt field by field, so that a page sets nothing but a user's words and files. */
export function readUserInput(input: unknown): UserInput {
  const given = isString(input) ? [input] : input;
  if (!isList(given)) throw badRequest('"input" must be a string, or an array of text and file parts.');
  if (given.length > MAX_ITEMS) throw tooLarge(`A message may have at most ${MAX_ITEMS} parts.`);
  const content = given.map(readPart).filter((part) => part.type === "file" || part.text.trim());
  if (content.length === 0) throw badRequest("The message is empty.");
  return { role: "user", content };
}

function readPart(part: unknown): TextPart | FilePart {
  if (isString(part)) return { type: "text", text: part };
  const { type, text, url, mediaType: given, name } = isObject(part) ? part : ({} as Body);
  if (type === "text" && isString(text)) return { type, text };
  if (type !== "file") throw badRequest('A part must be { type: "text", text } or { type: "file", mediaType, url }.');
  if (!isString(url) || !(/^(data:[^,]{0,256},|https:\/\/[^\s/])/.test(url) || isReference(url))) {
    throw badRequest('The "url" of a file must be a data: or https: URL.');
  }
  const mediaType = given || /^data:([^;,]+)/.exec(url)?.[1];
  if (!isString(mediaType) || !/^[\w.+-]{1,127}\/[\w.+*-]{1,127}(;[ -~]{0,127})?$/.test(mediaType)) {
    throw badRequest('A file needs a "mediaType", such as image/png.');
  }
  return { type, mediaType, url, ...(isString(name) && { name }) };
}

/** Keeps the fields that a page may set. Their form is checked as that of any answer. */
export function readAnswers(given: unknown, editInputs: boolean): SessionAnswer[] {
  if (!isList(given) || given.length === 0) throw badRequest('"answers" must be an array of at least one answer.');
  if (given.length > MAX_ITEMS) throw tooLarge(`A request may have at most ${MAX_ITEMS} answers.`);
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

/** An optional id of a message or a log, or a cursor. */
export function readId(name: string, id: unknown): string | undefined {
  if (id === undefined || (isString(id) && id && id.length <= MAX_ID_LENGTH)) return id;
  throw badRequest(`${name} must be a string of 1 to ${MAX_ID_LENGTH} characters.`);
}

/** The query of `/messages`, or `undefined` if it has none of ours. */
export function readWindow(query: URLSearchParams): WindowOptions | undefined {
  const [after, before, limit] = ["after", "before", "limit"].map((name) => {
    if (query.getAll(name).length > 1) throw badRequest(`Give "${name}" only once.`);
    return query.get(name) ?? undefined;
  });
  if ((after ?? before ?? limit) === undefined) return query.has("features") ? {} : undefined;
  if (after !== undefined && before !== undefined) throw badRequest('Give either "after" or "before".');
  if (limit !== undefined && !(/^[1-9]\d*$/.test(limit) && Number(limit) <= MAX_LIMIT)) {
    throw badRequest(`"limit" must be a whole number from 1 to ${MAX_LIMIT}.`);
  }
  return {
    after: readId('"after"', after),
    before: readId('"before"', before),
    limit: limit ? Number(limit) : undefined,
  };
}
