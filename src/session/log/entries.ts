import { toMessage } from "../../core/messages/read.ts";
import type { Pause } from "../../core/messages/results.ts";
import type { CheckedAnswer } from "../../core/tools/answers.ts";
import type { Failure, Limit, Status } from "../../core/types/events.ts";
import type { Json, JsonObject, Message, Usage } from "../../core/types/messages.ts";
import {
  aCount,
  aList,
  aNumber,
  anObject,
  aString,
  assertValid,
  oneOf,
  type Rule,
  type Rules,
} from "../../core/util/check.ts";
import { newId } from "../../core/util/id.ts";
import { isNotice } from "../background/notices.ts";
import type { Compacted } from "../compaction/view.ts";
import { holdsReference } from "../files/entries.ts";
import { isPending } from "./thread.ts";

/** The highest format version that this release reads. */
export const FORMAT_VERSION = 2;

export interface RunEntry {
  readonly type: "run";
  readonly run: string;
  /** It carries on the run before it, which was cut off. */
  readonly recovers?: boolean;
  /** It goes on from a run that failed, was stopped or met a limit. */
  readonly carriesOn?: boolean;
  /** Nobody asked for it: an outcome, a deadline or scheduled input was due. */
  readonly woken?: boolean;
  /** It begins nothing. It names the open run again after a `byRun` rewind, which the first release takes for its end. */
  readonly repeated?: boolean;
  /** The name of the scheduled input that it is for. */
  readonly scheduled?: string;
  /** The last reply before it has not been acted on, and may be its answer. */
  readonly finishesTurn?: boolean;
  readonly answers?: readonly CheckedAnswer[];
  /** The paths of tools that are approved from here on. */
  readonly allow?: readonly string[];
  /** Who sent the input or the answers. */
  readonly caller?: Json;
  /** The request's idempotency key. */
  readonly key?: string;
  /** Stands for the request that came with that key, so that another request with the same key can be refused. */
  readonly fingerprint?: string;
}

export interface EndEntry {
  readonly type: "end";
  readonly status: Status | "failed";
  readonly usage: Usage;
  readonly limit?: Limit;
  readonly error?: Failure;
  readonly output?: Json;
  readonly at?: number;
  /** It replaces the end before it: that run went on to fail in a clean-up. */
  readonly corrects?: string;
  /** The run was cut off before its input was stored. */
  readonly unstarted?: boolean;
}

export interface MessageEntry {
  readonly type: "message";
  readonly message: Message;
  /** A pending result is stored without its children's messages, which have entries of their own. */
  readonly withoutChildren?: boolean;
  /** The call goes on in the background, once it has what this waits for. */
  readonly background?: Pause;
  /** Whose work it is, in a fork, where no run says so. */
  readonly caller?: Json;
}

export interface SteerEntry {
  readonly type: "steer";
  readonly message: Message;
  /** Who sent it; `null` for a caller with no name. Without it, the host's own code did, and it joins any run. */
  readonly caller?: Json;
  /** The run that was going on. */
  readonly run?: string;
}

/** An entry of a workflow's job. Only `isolane/workflow` looks inside. */
export interface JobEntry {
  readonly type: "job";
  readonly entry: JsonObject;
}

/** What a conversation and a child run inside it both write. */
export type ThreadEntry =
  | MessageEntry
  | { readonly type: "start"; readonly result: string; readonly resumable?: boolean }
  /** With `byRun`, the open run is replacing that message with its own input, and goes on. */
  | { readonly type: "rewind"; readonly to: string; readonly byRun?: boolean };

export interface ChildEntry {
  readonly type: "child";
  /** The id of the result of the call that runs the child, a slash, and the child's number in that call. */
  readonly child: string;
  readonly entry: ThreadEntry;
}

export interface AnswerEntry extends Pick<RunEntry, "allow" | "caller" | "key" | "fingerprint"> {
  readonly type: "answer";
  readonly answers: readonly CheckedAnswer[];
  /** They are denials for a deadline, and no person's. */
  readonly expired?: boolean;
}

/** An entry of a background call, which has runs, children and a result like a small conversation. */
export interface BackgroundEntry {
  readonly type: "background";
  /** The id of the result that the call got at once. */
  readonly call: string;
  readonly entry:
    | LogEntry
    | AnswerEntry
    | { readonly type: "cancel" }
    | { readonly type: "progress"; readonly data: Json };
}

export interface ScheduleEntry {
  readonly type: "schedule";
  readonly name: string;
  readonly runAt: number;
  readonly message: Message;
  readonly caller?: Json;
}

/** The stored format, which docs/sessions-format.md describes. Every later release must read what this one writes. */
export type LogEntry = (
  | RunEntry
  | EndEntry
  | ThreadEntry
  | ChildEntry
  | SteerEntry
  | JobEntry
  | BackgroundEntry
  | ScheduleEntry
  | { readonly type: "unschedule"; readonly name: string }
  | { readonly type: "stop"; readonly run: string }
  /** `usage` is that of a summary which was made outside any run, and so is in no run's total. */
  | { readonly type: "compact"; readonly compacted: Compacted; readonly usage?: Usage }
) & {
  /** The totals that have changed since the run's last entry: its own under "", and each child's under its `child`. */
  readonly spent?: Readonly<Record<string, Usage>>;
};

export type StoredEntry = LogEntry & {
  readonly v: number;
  readonly id: string;
  /** When it was made, in milliseconds since 1970. Entries of the first release have none. */
  readonly at?: number;
  /** On the first entry of an append: the id of the entry before it, for the store to check. */
  readonly after?: string;
};

/** An entry that changes nothing: it stops a run that does not exist. Every release reads it. */
export const NO_OP: LogEntry = { type: "stop", run: "none" };

const FORMAT_1_TYPES = ["run", "end", "message", "start", "steer", "stop", "rewind", "compact"];

/** The lowest version that can express it, so that a log with nothing new in it opens on an older release too. */
function versionOf(entry: LogEntry): number {
  if (holdsReference(entry)) return 2;
  if (entry.type !== "message") return FORMAT_1_TYPES.includes(entry.type) ? 1 : 2;
  const { message } = entry;
  const hasDeadline = isPending(message) && (message.state as Pause)?.pending?.some(({ expiresAt }) => expiresAt);
  return entry.withoutChildren || entry.background || hasDeadline || isNotice(message) ? 2 : 1;
}

/** Gives an entry its version, its id and its time, unless it has them. */
export function stamp(entry: LogEntry): StoredEntry {
  return { v: versionOf(entry), id: newId(), at: Date.now(), ...entry };
}

export function messageEntries(messages: readonly Message[]): MessageEntry[] {
  return messages.map((message) => ({ type: "message", message }));
}

/** The entry as that of the child run with this key, or else of the conversation itself. */
export function inThread(child: string | undefined, entry: ThreadEntry): LogEntry {
  return child === undefined ? entry : { type: "child", child, entry };
}

export function inBackground(call: string, entry: BackgroundEntry["entry"]): LogEntry {
  return { type: "background", call, entry };
}

/** The message that an entry adds to the conversation or to a child run, if it does. */
export function messageIn(entry: LogEntry): Message | undefined {
  if (entry.type === "child") return messageIn(entry.entry);
  return entry.type === "message" ? entry.message : undefined;
}

const requiredFields: Record<LogEntry["type"], Rules> = {
  run: { run: aString },
  end: { status: oneOf("completed", "paused", "aborted", "limit", "refused", "failed"), usage: anObject },
  message: { message: anObject },
  start: { result: aString },
  steer: { message: anObject },
  stop: { run: aString },
  rewind: { to: aString },
  compact: { compacted: anObject },
  background: { call: aString, entry: anObject },
  schedule: { name: aString, runAt: aNumber, message: anObject },
  unschedule: { name: aString },
  job: { entry: anObject },
  child: { child: aString, entry: anObject },
};

const aVersion: Rule = ["a format version", /* @__PURE__ */ aCount(1)[1]];
const aType = /* @__PURE__ */ oneOf(.../* @__PURE__ */ Object.keys(requiredFields));

const aBackgroundType = /* @__PURE__ */ oneOf(
  "run",
  "end",
  "message",
  "start",
  "child",
  "steer",
  "stop",
  "answer",
  "cancel",
  "progress",
);
const aThreadType = /* @__PURE__ */ oneOf("message", "start", "rewind");

/** Format 1 is closed, so a type that it lacks is damage. A later format may have gained one since this release. */
export function isFromLaterRelease(given: unknown): boolean {
  const { v, type } = Object(given) as StoredEntry;
  return v > FORMAT_VERSION || (v > 1 && !Object.hasOwn(requiredFields, type));
}

/** A workspace of the toolkit may share a store with sessions. Its entries have their version in `workspace`. */
export function isFromWorkspace(given: unknown): boolean {
  const { v, workspace } = Object(given);
  return v === undefined && typeof workspace === "number";
}

/** The entry with its message frozen. It throws if the entry is damaged. */
export function readEntry(given: unknown): StoredEntry {
  const entry = given as StoredEntry;
  assertValid("it", entry, anObject);
  assertValid('"v"', entry.v, aVersion);
  assertValid('"id"', entry.id, aString);
  assertValid('"type"', entry.type, aType);
  return readFields(entry);
}

function readFields<E extends LogEntry>(entry: E): E {
  const rules = requiredFields[entry.type];
  for (const key in rules) {
    const rule = rules[key] as Rule;
    const [, fits] = rule;
    // Tested first, so that a sound entry does not pay for the words of an error.
    if (!fits(entry[key as "type"])) assertValid(`"${key}"`, entry[key as "type"], rule);
  }
  if (entry.type === "child") {
    assertValid('"entry.type"', entry.entry.type, aThreadType);
    return { ...entry, entry: readFields(entry.entry) };
  }
  if (entry.type === "background") return { ...entry, entry: readBackgroundFields(entry.entry) };
  if (entry.type === "run") checkAnswers(entry);
  if (entry.type === "compact") {
    const { at, summary = "", from = "", shortened = "" } = entry.compacted;
    for (const field of [at, summary, from, shortened]) assertValid('each field of "compacted"', field, aString);
  }
  if (entry.type !== "message" && entry.type !== "steer" && entry.type !== "schedule") return entry;
  assertValid('"message.id"', entry.message.id, aString);
  return { ...entry, message: toMessage(entry.message) };
}

function readBackgroundFields(entry: BackgroundEntry["entry"]): BackgroundEntry["entry"] {
  assertValid('"entry.type"', entry.type, aBackgroundType);
  if (entry.type === "answer") checkAnswers(entry);
  return entry.type === "answer" || entry.type === "cancel" || entry.type === "progress" ? entry : readFields(entry);
}

function checkAnswers({ allow, answers }: RunEntry | AnswerEntry): void {
  assertValid('"allow"', allow ?? [], aList);
  assertValid('"answers"', answers ?? [], aList);
  for (const answer of answers ?? []) assertValid("an answer's callId", answer?.callId, aString);
}
