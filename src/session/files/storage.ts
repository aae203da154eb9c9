import { AgentError, messageOf } from "../../core/error.ts";
import { seal } from "../../core/messages/read.ts";
import { childrenOf, type Pause, savedFields } from "../../core/messages/results.ts";
import type { RunRequest } from "../../core/run/journal.ts";
import type { CheckedAnswer } from "../../core/tools/answers.ts";
import type { FileStore, StoredFile } from "../../core/types/files.ts";
import type { FilePart, Json, Message, Part } from "../../core/types/messages.ts";
import { assertValid, isFunction, isString, type Rule } from "../../core/util/check.ts";
import { frozenJson, isList } from "../../core/util/json.ts";
import { decodeInline, isInlinePart, isReferencePart, parseReference, referenceTo } from "./references.ts";

/** A session's id, and where its files are kept. Without `files`, bytes stay in the messages. */
export interface FileScope {
  readonly id: string;
  readonly files?: FileStore | undefined;
}

export const aFileStore: Rule = [
  "a file store, such as memoryFiles(), whose maxRequestBytes, if it has one, is a number, 0 or more",
  (value) => {
    const { put, get, delete: remove, maxRequestBytes = 0 } = Object(value) as FileStore;
    return [put, get, remove].every(isFunction) && typeof maxRequestBytes === "number" && maxRequestBytes >= 0;
  },
];

export const aFilePart: Rule = ["a file part of a message", (value) => isString((value as FilePart)?.url)];

/** Turns a file store's failure into a `store` error that says what was being done. */
async function attempt<T>(doing: string, id: string, work: () => Promise<T>): Promise<T> {
  try {
    return await work();
  } catch (cause) {
    const message = `The file store failed while ${doing} session ${JSON.stringify(id)}: ${messageOf(cause)}`;
    throw new AgentError("store", message, { cause, retryable: true });
  }
}

/** `undefined` if the reference is forged, belongs to another session, or its file is gone. */
export async function readStored({ id, files }: FileScope, url: string): Promise<StoredFile | undefined> {
  const reference = parseReference(url);
  if (!files || !reference) return undefined;
  const file = await attempt("reading a file of", id, () => files.get(id, reference.key));
  return file?.bytes.length === reference.size ? file : undefined;
}

/** The bytes of a part that holds them or refers to them. */
export async function readPart(scope: FileScope, part: FilePart): Promise<Uint8Array | undefined> {
  assertValid("The argument of readFile()", part, aFilePart);
  return (isInlinePart(part) ? decodeInline(part) : await readStored(scope, part.url))?.bytes;
}

export async function deleteFiles({ id, files }: FileScope): Promise<void> {
  if (files) await attempt("deleting the files of", id, () => files.delete(id));
}

/** Copies the files that these messages refer to, one at a time. A missing file is missing from the copy too. */
export async function copyFiles(scope: FileScope, copyId: string, messages: readonly Message[]): Promise<void> {
  const { files } = scope;
  if (!files) return;
  const references = messages.flatMap(partsOf).filter(isReferencePart);
  for (const url of new Set(references.map((part) => part.url))) {
    const key = parseReference(url)?.key;
    const file = await readStored(scope, url);
    if (key && file) await attempt("storing a file of", copyId, () => files.put(copyId, key, file));
  }
}

/** The conversations of the child runs that a paused call holds. */
function childrenIn(message: Message): (readonly Message[])[] {
  const waits = message.role === "tool" && message.status === "pending";
  return waits ? childrenOf(Object(message.state) as Pause) : [];
}

/** A message's parts, with those of the child runs that it holds. */
export function partsOf(message: Message): readonly Part[] {
  const children = childrenIn(message);
  return children.length === 0 ? message.content : [...message.content, ...children.flat().flatMap(partsOf)];
}

/** The parts of an answer that gives a `toolResult`. */
export function partsOfAnswer({ rich, result }: CheckedAnswer): readonly Part[] {
  const content: unknown = rich && Object(result).content;
  return isList(content) ? (content as Part[]) : [];
}

export function hasInlineFile(message: Message): boolean {
  return partsOf(message).some(isInlinePart);
}

/** One at a time, so that only one file's bytes are decoded at once. */
async function mapInTurn<T, U>(items: readonly T[], change: (item: T) => Promise<U>): Promise<U[]> {
  const changed: U[] = [];
  for (const item of items) changed.push(await change(item));
  return changed;
}

async function savePart({ id, files }: FileScope, part: Part): Promise<Part> {
  if (!files || !isInlinePart(part)) return part;
  const file = decodeInline(part);
  if (!file) return part;
  const { key, url } = await referenceTo(file);
  // A media type that was cut from a data: URL keeps that whole URL in memory, and a clone of it does not.
  const mediaType = structuredClone(file.mediaType);
  await attempt("storing a file of", id, () => files.put(id, key, { ...file, mediaType }));
  return Object.freeze({ ...part, mediaType: structuredClone(part.mediaType), url });
}

/** Stores a message's files, and gives it with references in their place. */
export async function saveMessage<M extends Message>(scope: FileScope, message: M): Promise<M> {
  if (!scope.files || !hasInlineFile(message)) return message;
  const content = await mapInTurn(message.content, (part) => savePart(scope, part));
  const children = await mapInTurn(childrenIn(message), (messages) => saveMessages(scope, messages));
  if (children.length === 0) return seal({ ...message, content });
  const state = frozenJson({ ...(message as { state?: object }).state, ...savedFields(children) });
  return seal({ ...message, content, state });
}

export function saveMessages(scope: FileScope, messages: readonly Message[]): Promise<Message[]> {
  return mapInTurn(messages, (message) => saveMessage(scope, message));
}

async function saveAnswer(scope: FileScope, answer: CheckedAnswer): Promise<CheckedAnswer> {
  const parts = partsOfAnswer(answer);
  if (!parts.some(isInlinePart)) return answer;
  const content = await mapInTurn(parts, (part) => savePart(scope, part));
  return { ...answer, result: { ...Object(answer.result), content } as Json };
}

/** Stores the files of a run's input or answers. */
export async function saveRequest(scope: FileScope, request: RunRequest): Promise<RunRequest> {
  if (request.type === "input") return { ...request, messages: await saveMessages(scope, request.messages) };
  return { ...request, answers: await mapInTurn(request.answers, (answer) => saveAnswer(scope, answer)) };
}
