import type { AgentError } from "../../core/error.ts";
import { pendingOf } from "../../core/messages/results.ts";
import { endEventOf } from "../../core/run/end.ts";
import type { Ended } from "../../core/run/journal.ts";
import type { Options } from "../../core/run/options.ts";
import type { RunResult } from "../../core/types/events.ts";
import { frozenJson } from "../../core/util/json.ts";
import type { EndEntry } from "../log/entries.ts";
import { closedHistory, waiting, waitingInBackground } from "../log/history.ts";
import type { State } from "../log/state.ts";
import { isPending } from "../log/thread.ts";

export function endEntry(result?: Partial<RunResult>, failure?: AgentError): EndEntry {
  const { pending: _, ...entry } = endEventOf(result, failure);
  return failure || result?.output === undefined ? entry : { ...entry, ...storedOutput(result.output) };
}

/** A schema may turn the answer into something too deep for JSON, which is no reason to lose the end. */
function storedOutput(output: unknown): Pick<EndEntry, "output"> {
  try {
    return frozenJson({ output });
  } catch {
    return {};
  }
}

/** The result of a run that was stopped before it began. */
export function resultOfNoRun(state: State, options: Options): RunResult {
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
export function withOwedResults(result: Ended, state: State, options: Options): Ended {
  const open = new Set(result.messages.filter(isPending).map(({ id }) => id));
  if (open.size === 0) return result;
  // A pause that the store failed to take has no result in the log, and waits for no answer either.
  const results = closedHistory(state, options, { keepExpired: true }).filter(
    (message) => open.has(message.id) && !isPending(message),
  );
  if (results.length === 0) return result;
  const closed = new Map(results.map((message) => [message.id, message]));
  const messages = Object.freeze(result.messages.map((message) => closed.get(message.id) ?? message));
  const added = new Set(result.newMessages.map(({ id }) => id));
  const newMessages = Object.freeze(messages.filter(({ id }) => added.has(id) || closed.has(id)));
  return { ...result, messages, newMessages, pending: pendingOf(messages) };
}

/** A background call's approval is among what a run leaves pending, though it pauses no run. */
export function withBackgroundPending(result: Ended, state: State): Ended {
  const inBackground = waitingInBackground(state);
  return inBackground.length > 0 ? { ...result, pending: [...result.pending, ...inBackground] } : result;
}
