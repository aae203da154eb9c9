import { repair } from "../../core/messages/repair.ts";
import { answersTo, lastTurn, type Pause, pauseOf, pendingOf, toolMessage } from "../../core/messages/results.ts";
import type { Options } from "../../core/run/options.ts";
import { cutOff } from "../../core/tools/call.ts";
import type { Message, Pending, ToolCall, ToolMessage } from "../../core/types/messages.ts";
import { deepFreeze } from "../../core/util/json.ts";
import { fromStored, type StoredAnswer } from "./entries.ts";
import { openRunOf, type State } from "./state.ts";

/** A call of the last turn that the last run owes a result. */
interface Owed {
  readonly call: ToolCall;
  readonly id: string;
  readonly pause: Pause;
  /** Those that are stored for it, or for a call inside it. */
  readonly answers: readonly StoredAnswer[];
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
    if (stored && result.status !== "pending") return;
    const pause: Pause = stored ? pauseOf(result, call) : { pending: [] };
    const own = answersTo(pause, answers);
    const began = started?.has(result.id) ?? false;
    if (stored && own.length === 0 && !began) return;
    messages[turn.at + 1 + index] = fill({
      call,
      id: result.id,
      pause: { ...pause, started: began },
      answers: own,
      paused: stored ? result : undefined,
    });
  });
  return messages;
}

/**
 * The conversation if the open run goes no further: a valid history, in which no answered call waits again. Each call
 * gets what the pool gives it on a stop, so the model is told the same whether its run was stopped or died.
 */
export function closedHistory(state: State, options: Options): Message[] {
  return withOwed(state, ({ call, id, pause, answers, paused }) =>
    cutOff({ id, call, messages: [], pause, answers: answers.map(fromStored), edited: paused?.input }, options),
  );
}

/** The conversation for a run that takes over: each call that is owed a result is ready for the pool. */
export function resumableHistory(state: State): Message[] {
  return withOwed(state, ({ call, id, pause, paused }) => {
    if (paused && !pause.started) return paused;
    return toolMessage(id, call, "pending", undefined, { ...paused, state: deepFreeze(pause) });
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
