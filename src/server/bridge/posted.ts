import type { Message, Pending } from "../../core/types/messages.ts";
import { isList, isObject } from "../../core/util/json.ts";
import type { Body } from "../body.ts";
import type { ReadMessages, ReadStatus, Send, UserInput } from "../command.ts";
import { readKey, readRunBody, readUserInput } from "../input.ts";
import type { Exchange } from "../protocol.ts";
import { badRequest, Refusal } from "../replies.ts";
import { referenceIn } from "./file-links.ts";

export interface PageSnapshot {
  readonly messages: readonly Message[];
  readonly pending: readonly Pending[];
  readonly running: boolean;
}

/** The ids that a page gives its own messages are kept apart from all that the server makes. */
export const PAGE_ID = "page:";

export function objectsIn(list: unknown): Body[] {
  return isList(list) ? (list.filter(isObject) as Body[]) : [];
}

export function readPosted(body: Body): { readonly messages: Body[]; readonly last: Body } {
  const messages = objectsIn(body.messages);
  const last = messages.at(-1);
  if (!last) throw badRequest('"messages" must be an array of at least one message.');
  return { messages, last };
}

export function postedInput(id: unknown, parts: unknown): UserInput & { readonly id: string } {
  const given = isList(parts) ? objectsIn(parts).map((part) => ({ ...part, url: referenceIn(part.url) })) : parts;
  return { ...readUserInput(given), id: PAGE_ID + readKey("A message's id", id) };
}

export async function readSnapshot({ perform }: Exchange, command: ReadMessages | ReadStatus): Promise<PageSnapshot> {
  const response = await perform(command);
  if (response.ok) return (await response.json()) as PageSnapshot;
  throw new Refusal(500, "internal", "Something went wrong on the server.");
}

/** These clients post every result that they have ever seen. Only one that the server waits for is an answer. */
export function awaitedAnswers(pending: readonly Pending[], answerTo: (waiting: Pending) => object | undefined): Send {
  const answers = pending.flatMap((waiting) => {
    const answer = answerTo(waiting);
    return answer ? [{ ...answer, callId: waiting.call.id }] : [];
  });
  if (answers.length > 0) return { type: "send", ...readRunBody({ answers }, false) };
  throw new Refusal(409, "conflict", "The request has no new message of a user, and answers no call that is waiting.");
}
