import { configError } from "../core/error.ts";
import { readInput } from "../core/messages/read.ts";
import type { ContentInput, Json, Message } from "../core/types/messages.ts";
import { aBoolean, anything, aString, assertValid, checkOptions, type Rules } from "../core/util/check.ts";
import { newId } from "../core/util/id.ts";
import { toJson } from "../core/util/json.ts";
import { attend } from "./attend.ts";
import { noticeMessage } from "./background/notices.ts";
import type { SessionConfig } from "./config.ts";
import { saveMessage } from "./files/storage.ts";
import { withCheck } from "./scheduler/scheduler.ts";

/** Input that is to start a run later, and when. */
export interface ScheduledInput {
  readonly input: ContentInput;
  /** A date, or milliseconds since 1970. A time in the past means now. */
  readonly at: Date | number;
  /** Replaces the waiting input of this name, if there is one. Default: a new name. */
  readonly name?: string;
  /** It enters as a notice: a page does not show it as the user's words, and it denies no call that waits. */
  readonly notice?: boolean;
  /** Whose run it is, as if `authorize` had returned this. */
  readonly caller?: Json;
}

export const scheduleRules: Rules = {
  input: anything,
  at: [
    "a Date, or milliseconds since 1970",
    (value) => (value instanceof Date || typeof value === "number") && !Number.isNaN(new Date(value).getTime()),
  ],
  name: aString,
  notice: aBoolean,
  caller: anything,
};

/** Stores input that is to start a run later, once. Gives its name. */
export async function schedule(config: SessionConfig, options: ScheduledInput): Promise<string> {
  checkOptions("the options of schedule()", options, scheduleRules, ["at"]);
  if (!config.wake) throw configError('schedule() needs the option "scheduler", such as timerScheduler().');
  const { input, at, name = newId(), notice } = options;
  const caller = options.caller === undefined ? undefined : toJson(options.caller);
  const reads: Promise<unknown>[] = [];
  const [given, ...more] = readInput(input, reads);
  if (given?.role !== "user" || more.length > 0) throw configError('"input" in schedule() must be a string or parts.');
  await Promise.all(reads);
  const about = `the scheduled event ${JSON.stringify(name)} is due.`;
  const unsaved: Message = notice ? noticeMessage(given.id, { type: "scheduled", name }, about, given.content) : given;
  const message = await saveMessage(config, unsaved);
  const log = await config.coordinator.readLog(config.id);
  await withCheck(config.wake, () =>
    log.commit(() => [{ type: "schedule", name, runAt: Number(at), message, caller }]),
  );
  // It is stored, and the check that was asked for makes up for whatever fails from here on.
  await attend(config, log, { reschedule: true }).catch((error) => config.report?.(error));
  return name;
}

/** False if no input of that name is waiting for its time. */
export async function unschedule({ coordinator, id }: SessionConfig, name: string): Promise<boolean> {
  assertValid("The name given to unschedule()", name, aString);
  const log = await coordinator.readLog(id);
  let found = false;
  await log.commit(({ schedule: waiting }) => {
    found = waiting.has(name);
    return found ? [{ type: "unschedule", name }] : [];
  });
  return found;
}
