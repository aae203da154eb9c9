import { repair } from "../../core/messages/repair.ts";
import { lastTurn, type Pause, pauseOf, pendingOf, savedFields, toolMessage } from "../../core/messages/results.ts";
import type { Options } from "../../core/run/options.ts";
import { answersTo, expiredAnswers, hasExpired } from "../../core/tools/answers.ts";
import { createJob, cutOffResult } from "../../core/tools/job.ts";
import type { Json, Message, Pending, ToolCall, ToolMessage } from "../../core/types/messages.ts";
import type { BackgroundRecord } from "./background.ts";
import type { State } from "./state.ts";
import { childKey, isPending, messageWithId, type Thread } from "./thread.ts";

/** A call of a thread's last reply that has no final result. */
interface OpenCall {
  readonly id: string;
  readonly call: ToolCall;
  /** Where it has got to, with its children's messages. */
  readonly pause: Pause;
  /** Its pending result, if it has one. */
  readonly stored: ToolMessage | undefined;
}

/** The thread as a valid history, in which `resultFor` gives the result of each call that has no final one. */
function historyOf(state: State, thread: Thread, resultFor: (open: OpenCall) => ToolMessage): Message[] {
  const messages = repair(thread.messages);
  const turn = lastTurn(messages);
  turn?.results.forEach((result, index) => {
    const { id } = result;
    const stored = thread.positions.has(id) ? result : undefined;
    if (stored && stored.status !== "pending") return;
    const call = turn.calls[index] as ToolCall;
    const started = thread.calls.get(id)?.started;
    const children = childThreads(state, id).map((child) => Object.freeze(resumableHistory(state, child)));
    const pause = {
      ...(stored ? pauseOf(stored, call) : { pending: [] }),
      ...(started && { started }),
      ...(children.length > 0 && savedFields(children)),
    };
    messages[turn.at + 1 + index] = resultFor({ id, call, pause, stored });
  });
  return messages;
}

/** The threads of a call's children, in the order in which they began. */
export function childThreads({ children }: State, resultId: string): Thread[] {
  const threads: Thread[] = [];
  for (let index = 0; children.has(childKey(resultId, index)); index++) {
    threads.push(children.get(childKey(resultId, index)) as Thread);
  }
  return threads;
}

function pendingResult({ id, call, pause, stored }: OpenCall): ToolMessage {
  if (stored && !pause.started && !pause.saved) return stored;
  return toolMessage(id, call, "pending", stored?.content, { ...stored, state: Object.freeze(pause) as Json });
}

/** The conversation for a run that takes over: each call that is owed a result is ready for the pool. */
export function resumableHistory(state: State, thread: Thread = state): Message[] {
  return historyOf(state, thread, pendingResult);
}

interface Closing {
  /** A call whose deadline has passed stays pending. */
  readonly keepExpired?: boolean;
}

/**
 * The conversation if the open run goes no further: a valid history, in which no answered call waits again. Each call
 * gets what the pool gives it on a stop, so the model is told the same whether its run was stopped or died.
 */
export function closedHistory(state: State, options: Options, { keepExpired }: Closing = {}): Message[] {
  return historyOf(state, state, (open) => {
    const { id, call, pause, stored } = open;
    const stated = answersTo(pause, state.answers);
    // A deadline holds whenever the log is read. Inside a sub-agent it takes a run to say what follows from it.
    const answers = stated.length > 0 || pause.saved || keepExpired ? stated : expiredAnswers(pause.pending);
    if (pause.pending.length > 0 && answers.length === 0 && !pause.started) return pendingResult(open);
    return cutOffResult(createJob(id, call, [], { pause, answers, input: stored?.input }), options);
  });
}

/** Those of `messages` that the log lacks, or holds only as pending. */
export function unstored(state: State, messages: readonly Message[]): Message[] {
  return messages.filter((message) => {
    const stored = messageWithId(state, message.id);
    return !stored || (isPending(stored) && !isPending(message));
  });
}

/** The results that the open run owes, as they are if it goes no further. */
export function owedResults(state: State, options: Options, closing?: Closing): Message[] {
  const lastTurnOnly = { ...state, messages: lastTurnOf(state) };
  return unstored(state, closedHistory(lastTurnOnly, options, closing));
}

/** The last message that is no result, and the results after it. */
export function lastTurnOf({ messages }: Thread): Message[] {
  return messages.slice(
    Math.max(
      messages.findLastIndex(({ role }) => role !== "tool"),
      0,
    ),
  );
}

/** What the conversation's own last turn has asked and has no stored answer to, past its deadline or not. */
export function unanswered(state: State): Pending[] {
  const lastTurnOnly = lastTurnOf(state);
  if (!lastTurnOnly.some(isPending)) return [];
  return pendingOf(repair(lastTurnOnly)).filter(({ call }) => !state.answers.has(call.id));
}

export function unansweredInBackground({ state, newAnswers }: BackgroundRecord): Pending[] {
  return unanswered(state).filter(({ call }) => !newAnswers.has(call.id));
}

/** What background calls wait for. */
export function waitingInBackground({ unreported }: State): Pending[] {
  return [...unreported.values()]
    .flatMap((record) => (record.cancelled ? [] : unansweredInBackground(record)))
    .flatMap((each) => (hasExpired(each) ? [] : { ...each, background: true }));
}

/** All that can be answered now. */
export function waiting(state: State): Pending[] {
  return [...unanswered(state).filter((each) => !hasExpired(each)), ...waitingInBackground(state)];
}

/** Only what is stored, in the model's order: a call that is running has no result yet. */
export function settledHistory({ messages, positions }: Thread): Message[] {
  return repair(messages).filter(({ id }) => positions.has(id));
}
