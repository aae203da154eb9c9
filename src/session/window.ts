import { configError } from "../core/error.ts";
import { repair } from "../core/messages/repair.ts";
import type { Message } from "../core/types/messages.ts";
import type { Log } from "./log/log.ts";
import type { State } from "./log/state.ts";

export interface WindowOptions {
  /** A cursor, for what is new or changed since; or a message's id, for those behind it. */
  readonly after?: string;
  /** A message's id. */
  readonly before?: string;
  /** The latest this many. A window is a little larger where that keeps a reply with its results. */
  readonly limit?: number;
}

export interface MessageWindow {
  /** Only what is stored, in the model's order: a call that is running has no result yet. */
  readonly messages: readonly Message[];
  readonly hasOlder: boolean;
  /** `after` no longer fits, or more than `limit` is new, so these are the latest messages and replace all others. */
  readonly reset?: true;
}

/** Stands for the log as it is now. */
export function cursorOf(log: Log): string {
  return `@${log.length}:${log.id0 ?? ""}`;
}

const CURSOR = /^@(\d+):(.*)$/s;

/** Whether `after` is a cursor or a message's id, which a rewind or a deletion may since have removed. */
export function isValidAfter({ state, folded, length }: Log, after: string): boolean {
  return CURSOR.test(after) || state.positions.has(after) || folded.rewoundAt > 0 || length === 0;
}

/** Part of a conversation, at a cost that grows with the part and not with the log. */
export function windowOf(log: Log, { after, before, limit = Infinity }: WindowOptions = {}): MessageWindow {
  const { state } = log;
  const end = before === undefined ? state.messages.length : state.positions.get(before);
  if (end === undefined) throw configError(`"before" names no message of this conversation.`);
  if (after === undefined) return latest(state, end, limit);
  const changed = changedSince(log, after);
  if (!changed || changed.length > limit) return { ...latest(state, end, limit), reset: true };
  const ids = new Set(changed.map((at) => state.messages[at]?.id));
  const first = changed.reduce((least, at) => Math.min(least, at), end);
  const messages = ids.size > 0 ? between(state, turnStart(state, first), end).filter(({ id }) => ids.has(id)) : [];
  return { messages, hasOlder: first > 0 };
}

function latest(state: State, end: number, limit: number): MessageWindow {
  const start = turnStart(state, Math.max(end - limit, 0));
  return { messages: between(state, start, end), hasOlder: start > 0 };
}

/** The positions of the messages that are new or changed, or `undefined` if there is no telling. */
function changedSince(log: Log, after: string): number[] | undefined {
  const { state, folded } = log;
  const position = state.positions.get(after);
  if (position !== undefined) {
    // Results are stored as they finish and shown in the model's order, so it is the latter that says what is behind.
    const shown = between(state, turnStart(state, position), state.messages.length);
    return shown
      .slice(shown.findIndex(({ id }) => id === after) + 1)
      .map(({ id }) => state.positions.get(id) as number);
  }
  const [, digits, id0] = CURSOR.exec(after) ?? [];
  const length = Number(digits);
  const fits = length === 0 || (id0 === log.id0 && length <= log.length && length >= folded.rewoundAt);
  if (!fits) return undefined;
  if (length === 0) return state.messages.map((_, at) => at);
  return [...new Set(folded.changedPositions.slice(length))].filter((at) => at >= 0);
}

/** The position of the reply that the result at `at` belongs to, or else `at` itself. */
function turnStart({ messages }: State, at: number): number {
  let start = at;
  while (start > 0 && messages[start]?.role === "tool") start--;
  return start;
}

function between(state: State, start: number, end: number): Message[] {
  return repair(state.messages.slice(start, end)).filter(({ id }) => state.positions.has(id));
}
