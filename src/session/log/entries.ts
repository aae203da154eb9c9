import { messageOf } from "../../core/error.ts";
import { type ToolResult, toolResult } from "../../core/tools/tool.ts";
import type { Failure, Limit, Status } from "../../core/types/events.ts";
import type { Answer, Json, Message, Usage } from "../../core/types/messages.ts";
import { aList, anObject, aString, assertValid, oneOf, type Rule, type Rules } from "../../core/util/check.ts";
import type { Compacted } from "../compaction/view.ts";
import { storedMessage } from "./stored-message.ts";

/** Written on every entry, so that a log which a later release has added to is recognised wherever that begins. */
export const FORMAT_VERSION = 1;

/** An answer as JSON. With `rich`, `result` holds the `content` and `data` of a `toolResult`. */
export type StoredAnswer = Answer & { readonly always?: boolean; readonly rich?: boolean };

export function fromStored({ always: _, rich, ...answer }: StoredAnswer): Answer {
  return rich && "result" in answer ? { ...answer, result: toolResult(answer.result as ToolResult) } : answer;
}

export interface RunEntry {
  readonly type: "run";
  readonly run: string;
  /** It carries on the run before it, which was cut off. */
  readonly recovers?: boolean;
  readonly answers?: readonly StoredAnswer[];
  /** Tools that are approved from here on. */
  readonly allow?: readonly string[];
  /** Who sent the input or the answers. */
  readonly caller?: Json;
  /** The request's idempotency key. */
  readonly key?: string;
}

export interface EndEntry {
  readonly type: "end";
  readonly status: Status | "failed";
  readonly usage: Usage;
  readonly limit?: Limit;
  readonly error?: Failure;
}

/** The stored format, which docs/sessions-format.md describes. Every later release must read what this one writes. */
export type LogEntry =
  | RunEntry
  | EndEntry
  | { readonly type: "message"; readonly message: Message }
  | { readonly type: "start"; readonly result: string }
  | { readonly type: "steer"; readonly message: Message }
  | { readonly type: "stop"; readonly run: string }
  | { readonly type: "rewind"; readonly to: string }
  | { readonly type: "compact"; readonly compacted: Compacted };

export type Stamped = LogEntry & { readonly v: number; readonly id: string };

const required: Record<LogEntry["type"], Rules> = {
  run: { run: aString },
  end: { status: oneOf("completed", "paused", "aborted", "limit", "refused", "failed"), usage: anObject },
  message: { message: anObject },
  start: { result: aString },
  steer: { message: anObject },
  stop: { run: aString },
  rewind: { to: aString },
  compact: { compacted: anObject },
};

const aVersion: Rule = ["a format version", (value) => value === FORMAT_VERSION];
const aType = /* @__PURE__ */ oneOf(.../* @__PURE__ */ Object.keys(required));

/** The entry with its message frozen, or else the reason why it cannot be read. */
export function readEntry(given: unknown): Stamped | string {
  const entry = given as Stamped;
  if (entry?.v > FORMAT_VERSION) {
    return `was written in format version ${entry.v}, and this release reads up to ${FORMAT_VERSION}. Upgrade isolane.`;
  }
  try {
    assertValid("it", entry, anObject);
    assertValid('"v"', entry.v, aVersion);
    assertValid('"id"', entry.id, aString);
    assertValid('"type"', entry.type, aType);
    const rules = required[entry.type];
    for (const key of Object.keys(rules)) {
      const rule = rules[key] as Rule;
      const [, fits] = rule;
      // Tested first, so that a sound entry does not pay for the words of an error.
      if (!fits(entry[key as "id"])) assertValid(`"${key}"`, entry[key as "id"], rule);
    }
    if (entry.type === "run") {
      assertValid('"allow"', entry.allow ?? [], aList);
      assertValid('"answers"', entry.answers ?? [], aList);
      for (const answer of entry.answers ?? []) assertValid("an answer's callId", answer?.callId, aString);
    }
    if (entry.type === "compact") {
      const { at, summary = "", from = "", shortened = "" } = entry.compacted;
      for (const field of [at, summary, from, shortened]) assertValid('each field of "compacted"', field, aString);
    }
    if (!("message" in entry)) return entry;
    assertValid('"message.id"', entry.message.id, aString);
    return { ...entry, message: storedMessage(entry.message) };
  } catch (error) {
    return `is damaged: ${messageOf(error)}`;
  }
}
