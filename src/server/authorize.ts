import type { Awaitable } from "../core/types/context.ts";
import type { Json } from "../core/types/messages.ts";
import { isObject, toJson } from "../core/util/json.ts";
import type { SessionAnswer } from "../session/session.ts";
import type { Command } from "./command.ts";
import { CustomRefusal, Refusal } from "./replies.ts";

/** What a request would do to a conversation, as `authorize` is told. */
export type Action = "read" | "send" | "answer" | "stop" | "steer" | "rewind" | "delete";

/**
 * Only `{ caller }` or `true` lets the request through. `caller` is JSON, and is stored with a run. A `Response` with a
 * status of 300 or above is sent as it is, and anything else is a 403.
 */
export type Authorize<Env = unknown, Caller = unknown> = (
  request: Request,
  context: { readonly id: string; readonly action: Action; readonly env: Env },
) => Awaitable<{ readonly caller?: Caller } | Response | boolean | null | undefined>;

/** Only `true` lets the answers through. A `Response` is sent as one from `authorize` is. */
export type AuthorizeAnswers<Env = unknown> = (
  request: Request,
  context: { readonly id: string; readonly answers: readonly SessionAnswer[]; readonly env: Env },
) => Awaitable<boolean | Response>;

const refusals: Readonly<Record<Action, string>> = {
  read: "You do not have access to this conversation.",
  send: "You may not send messages in this conversation.",
  answer: "You may not approve or answer requests in this conversation.",
  stop: "You may not stop the answer in this conversation.",
  steer: "You may not add to an answer while it is being written.",
  rewind: "You may not edit or take back messages in this conversation.",
  delete: "You may not delete this conversation.",
};

/** The actions that a command amounts to. Its caller is the one that `authorize` gives for the first. */
export function actionsOf(command: Command): readonly [Action, ...Action[]] {
  switch (command.type) {
    case "send":
      if (command.answers) return ["answer"];
      if (command.mayAnswer) return ["send", "answer"];
      return command.replaces === undefined ? ["send"] : ["send", "rewind"];
    case "cancel":
      return command.mayAnswer ? ["stop", "answer"] : ["stop"];
    case "messages":
    case "status":
    case "events":
    case "file":
      return ["read"];
    default:
      return [command.type];
  }
}

/** The caller in what `authorize` returned. Throws if that is a refusal. */
export function callerIn(returned: unknown, action: Action, refusal = refusals[action]): Json | undefined {
  if (returned === true) return undefined;
  if (returned instanceof Response && returned.status >= 300) throw new CustomRefusal(returned);
  // Whoever returns any other Response, or an Error, means to refuse too, though both are objects.
  if (!isObject(returned) || returned instanceof Response || returned instanceof Error) {
    throw new Refusal(403, "forbidden", refusal);
  }
  return returned.caller === undefined ? undefined : toJson(returned.caller as Json);
}
