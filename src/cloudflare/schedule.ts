import { configError, messageOf } from "../core/error.ts";
import type { FilePart, Json, TextPart } from "../core/types/messages.ts";
import { aString, assertValid, checkOptions } from "../core/util/check.ts";
import { newId } from "../core/util/id.ts";
import type { UserInput } from "../server/command.ts";
import { readUserInput } from "../server/input.ts";
import { scheduleRules } from "../session/schedule.ts";
import { checkId } from "../session/stores/arguments.ts";
import { callObject, checkNamespace, type Namespace, type ServerCommand } from "./link.ts";

/** What `scheduleRun` is to send, and when. */
export interface ScheduleOptions {
  /** It enters the conversation as a user's message. */
  readonly input: string | readonly (TextPart | FilePart)[];
  /** A date, or milliseconds since 1970. A time in the past means now. */
  readonly at: Date | number;
  /** Given to `app`, as if `authorize` had returned it. */
  readonly caller?: Json;
  /** Replaces the waiting run of this name, if there is one. Default: a new name. */
  readonly name?: string;
  /** It enters as a notice: a page does not show it as the user's words, and it denies no call that waits. */
  readonly notice?: boolean;
}

async function ask(subject: string, namespace: Namespace, id: string, command: ServerCommand): Promise<unknown> {
  checkNamespace(namespace, `The first argument of ${subject}`);
  checkId(id);
  return callObject(namespace, id, command);
}

/**
 * Has a conversation's object start a run later, once. Resolves to its name when it is stored.
 *
 * @example
 * await scheduleRun(env.CONVERSATION, id, { input: "Has the parcel arrived?", at: Date.now() + 3_600_000 });
 */
export async function scheduleRun(namespace: Namespace, id: string, options: ScheduleOptions): Promise<string> {
  checkOptions("the options of scheduleRun()", options, scheduleRules, ["at"]);
  const { at, caller, notice, name = newId() } = options;
  let input: UserInput;
  try {
    input = readUserInput(options.input);
  } catch (error) {
    throw configError(messageOf(error));
  }
  const send = { type: "send", input, caller, key: newId() } as const;
  const asNotice = {
    method: "schedule",
    options: { input: input.content, at: Number(at), caller, name, notice },
  } as const;
  // A user's input waits outside the log, which so stays in the format that the first release reads.
  const command: ServerCommand = notice
    ? { type: "direct", call: asNotice }
    : { type: "schedule", name, at: Number(at), send };
  await ask("scheduleRun()", namespace, id, command);
  return name;
}

/** Cancels a run that `scheduleRun` stored. False if no run of that name is waiting for its time. */
export async function unscheduleRun(namespace: Namespace, id: string, name: string): Promise<boolean> {
  assertValid("The name given to unscheduleRun()", name, aString);
  return (
    (await ask("unscheduleRun()", namespace, id, { type: "direct", call: { method: "unschedule", name } })) === true
  );
}
