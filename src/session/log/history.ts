import { repair } from "../../core/messages/repair.ts";
import { lastTurn, pauseOf, pendingOf, toolMessage } from "../../core/messages/results.ts";
import type { Message, Pending, ToolCall, ToolMessage } from "../../core/types/messages.ts";
import { deepFreeze } from "../../core/util/json.ts";
import { openRunOf, type State } from "./state.ts";

/** A call of the last turn that the last run owes a result. */
interface Owed {
  readonly call: ToolCall;
  readonly id: string;
  readonly started: boolean;
  /** Its pending message, if it had paused and has been answered. */
  readonly paused?: ToolMessage;
}

function withOwed(state: State, fill: (owed: Owed) => ToolMessage): Message[] {
  const messages = repair(state.messages);
  const turn = lastTurn(messages);
  const { started, answers = [] } = openRunOf(state) ?? {};
  turn?.results.forEach((result, index) => {
    const call = turn.calls[index] as ToolCall;
    const stored = state.positions.has(result.id);
    const answered =
      result.status === "pending" &&
      pauseOf(result, call).pending.some((waiting) => answers.some(({ callId }) => callId === waiting.call.id));
    const began = started?.has(result.id) ?? false;
    if (stored && !answered && !began) return;
    messages[turn.at + 1 + index] = fill({ call, id: result.id, started: began, paused: stored ? result : undefined });
  });
  return messages;
}

/** The conversation if the open run goes no further: a valid history, in which no answered call waits again. */
export function closedHistory(state: State): Message[] {
  return withOwed(state, ({ call, id, started, paused }) => {
    if (started || (paused && pauseOf(paused, call).saved !== undefined)) return toolMessage(id, call, "abandoned");
    const answer = state.last?.answers.find(({ callId }) => callId === call.id);
    if (!answer || !("result" in answer))
      return toolMessage(id, call, answer?.approved === false ? "denied" : "interrupted");
    const { result, rich } = answer as { result: Pick<ToolMessage, "content" | "data">; rich?: boolean };
    if (rich) return toolMessage(id, call, "ok", deepFreeze(result.content), deepFreeze(result));
    return toolMessage(id, call, "ok", typeof result === "string" ? result : JSON.stringify(result));
  });
}

/** The conversation for a run that takes over: each call that is owed a result is ready for the pool. */
export function resumableHistory(state: State): Message[] {
  return withOwed(state, ({ call, id, started, paused }) => {
    const pause = paused ? pauseOf(paused, call) : { pending: [] };
    if (paused && !started) return paused;
    return toolMessage(id, call, "pending", undefined, { ...paused, state: deepFreeze({ ...pause, started }) });
  });
}

/** Only what is stored, in the model's order: a call that is running has no result yet. */
export function settledHistory(state: State): Message[] {
  return repair(state.messages).filter(({ id }) => state.positions.has(id));
}

/** Those of `messages` that the log lacks, or holds only as pending. */
export function unstored(state: State, messages: readonly Message[]): Message[] {
  return messages.filter((message) => {
    const stored = state.messages[state.positions.get(message.id) ?? -1];
    return (
      !stored ||
      (stored.role === "tool" && stored.status === "pending" && (message as ToolMessage).status !== "pending")
    );
  });
}

/** What waits for an answer, and has none stored. */
export function waiting(state: State): Pending[] {
  const answers = openRunOf(state)?.answers ?? [];
  return pendingOf(repair(state.messages)).filter(({ call }) => !answers.some(({ callId }) => callId === call.id));
}
