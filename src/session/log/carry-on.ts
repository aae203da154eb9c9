import { repair } from "../../core/messages/repair.ts";
import { lastTurn, type Pause, pauseOf, toolMessage } from "../../core/messages/results.ts";
import { type CheckedAnswer, expiredAnswers, hasExpired } from "../../core/tools/answers.ts";
import type { Json, ToolCall, ToolMessage } from "../../core/types/messages.ts";
import { deepFreeze } from "../../core/util/json.ts";
import { inThread, type LogEntry } from "./entries.ts";
import { childThreads, lastTurnOf } from "./history.ts";
import type { State } from "./state.ts";
import { type CallRecord, childKey, type Thread } from "./thread.ts";

/** Whether the last run failed, was stopped or met a limit, and had got as far as storing something to go on from. */
export function canCarryOn({ last }: State): boolean {
  const status = last?.end?.status;
  if (!last || (status !== "failed" && status !== "aborted" && status !== "limit")) return false;
  return !last.hasInput || last.settled.length > 0 || last.recoveries > 0;
}

/** Entries that make the last turn's unfinished calls pending again, at every depth. */
export function reopeningEntries(state: State, thread: Thread = state, child?: string): LogEntry[] {
  const turn = lastTurn(repair(lastTurnOf(thread)));
  // The calls of a reply that was cut short never run.
  if (!turn || (turn.reply.finish ?? "tool-calls") !== "tool-calls") return [];
  return turn.results.flatMap((result, index): LogEntry[] => {
    const stored = thread.positions.has(result.id);
    const record = thread.calls.get(result.id) ?? {};
    const inChildren = (): LogEntry[] =>
      childThreads(state, result.id).flatMap((each, n) => reopeningEntries(state, each, childKey(result.id, n)));
    // Only a child can have calls that are still open, and it finds those by itself.
    if (!stored || result.status === "pending") return record.started === "resumable" ? inChildren() : [];
    if (!isUnfinished(result, record)) return [];
    const message = reopened(result, turn.calls[index] as ToolCall, record);
    const withoutChildren = state.children.has(childKey(result.id, 0)) || undefined;
    return [...inChildren(), inThread(child, { type: "message", message, withoutChildren })];
  });
}

/** Either its tool has not started since it last paused, or that tool can go on from where it was cut off. */
function isUnfinished({ status }: ToolMessage, { started, paused }: CallRecord): boolean {
  if (status === "interrupted") return true;
  return status === "abandoned" && (started === "resumable" || (!started && paused !== undefined));
}

function reopened(result: ToolMessage, call: ToolCall, { started, paused }: CallRecord): ToolMessage {
  const { saved, savedOthers: _, ...pause }: Pause = paused ? pauseOf(paused, call) : { pending: [] };
  // An interrupted call may have had its start stored, but is known not to have begun.
  const began = result.status === "abandoned" && started;
  const state = deepFreeze({ ...pause, ...(saved && { saved: [] }), ...(began && { started }) }) as Json;
  return toolMessage(result.id, call, "pending", undefined, { ...paused, state });
}

/** The answers that the reopened calls had been given. An approval that was not used by its deadline has lapsed. */
export function answersFor({ turnAnswers }: State, entries: readonly LogEntry[]): CheckedAnswer[] {
  return entries
    .flatMap((entry) =>
      entry.type === "message" ? ((entry.message as ToolMessage).state as unknown as Pause).pending : [],
    )
    .flatMap((pending) => {
      const answer = turnAnswers.get(pending.call.id);
      return answer?.approved && hasExpired(pending) ? expiredAnswers([pending]) : (answer ?? []);
    });
}
