import { AgentError, failureOf } from "../../core/error.ts";
import { pendingOf } from "../../core/messages/results.ts";
import type { Options } from "../../core/run/options.ts";
import type { Progress, RunResult } from "../../core/types/events.ts";
import type { Message } from "../../core/types/messages.ts";
import type { EndEntry } from "../log/entries.ts";
import { closedHistory, waiting } from "../log/history.ts";
import type { State } from "../log/state.ts";

/** What a run came to. A run that failed has only its progress. */
export type Ended = RunResult | Progress;

export function endOf(result?: Partial<RunResult>, failure?: AgentError): EndEntry {
  const { status = "aborted", usage = { input: 0, output: 0 }, limit } = result ?? {};
  if (failure) return { type: "end", status: "failed", usage, error: failureOf(failure) };
  return { type: "end", status, usage, ...(limit && { limit }) };
}

/** The result of a run that never began. */
export function untouched(state: State, options: Options): RunResult {
  return {
    status: "aborted",
    text: "",
    messages: Object.freeze(closedHistory(state, options)),
    newMessages: Object.freeze([]),
    pending: waiting(state),
    usage: { input: 0, output: 0 },
    steps: 0,
  };
}

/** A run that ended before its pool began still shows as pending the calls that it took on. The log has closed them. */
export function withCallsClosed(result: Ended | undefined, state: State, options: Options): Ended | undefined {
  const isPending = (message: Message): boolean => message.role === "tool" && message.status === "pending";
  if (!result?.messages.some(isPending)) return result;
  const stored = closedHistory(state, options);
  const closed = new Map<string, Message>();
  for (const { id } of result.messages.filter(isPending)) {
    const message = stored.findLast((each) => each.id === id);
    // A pause that the store failed to take has no result in the log, and waits for no answer either.
    if (message && !isPending(message)) closed.set(id, message);
  }
  if (closed.size === 0) return result;
  const messages = Object.freeze(result.messages.map((message) => closed.get(message.id) ?? message));
  const fresh = new Set(result.newMessages.map(({ id }) => id));
  const newMessages = Object.freeze(messages.filter(({ id }) => fresh.has(id) || closed.has(id)));
  return { ...result, messages, newMessages, pending: pendingOf(messages) };
}

/** A copy, since the store's own error may reach other runs. */
export function failedWith(failure: AgentError, result: Ended | undefined): AgentError {
  const error = new AgentError(failure.code, failure.message, failure);
  error.stack = failure.stack;
  if (!result) return error;
  return Object.defineProperty(error, "result", { value: { ...result, status: "failed", output: undefined } });
}
