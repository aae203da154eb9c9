import { type AgentError, configError } from "../../core/error.ts";
import { repair } from "../../core/messages/repair.ts";
import { lastTurn } from "../../core/messages/results.ts";
import type { RunRequest, RunStart } from "../../core/run/journal.ts";
import type { Options } from "../../core/run/options.ts";
import { assertInTime, byCallId, type CheckedAnswer, expiredAnswers, matchAnswers } from "../../core/tools/answers.ts";
import type { Json, Message } from "../../core/types/messages.ts";
import { allowedBy, areForBackground, backgroundAnswerEntries, expiryEntries } from "../background/answers.ts";
import { isNotice } from "../background/notices.ts";
import type { SessionConfig } from "../config.ts";
import { saveUnsaved } from "../coordinator/unsaved.ts";
import { dueRun, noticesFor } from "../due.ts";
import { answersFor, canCarryOn, reopeningEntries } from "../log/carry-on.ts";
import { type LogEntry, messageEntries, type RunEntry } from "../log/entries.ts";
import {
  closedHistory,
  owedResults,
  resumableHistory,
  unanswered,
  unansweredInBackground,
  unstored,
  waiting,
} from "../log/history.ts";
import { conflict, type Decide, deletedError, type Log } from "../log/log.ts";
import { copiedNoticesAfter, rewindEntries } from "../log/rewind.ts";
import { openRunOf, type RunRecord, runWithKey, type State } from "../log/state.ts";
import { withCheck } from "../scheduler/scheduler.ts";
import { isSameCaller } from "./steering.ts";

/** What a caller asks of a session. */
export type SessionRequest = RunRequest | { readonly type: "recover" | "carry-on" | "due" };

/** What a server adds to a request. */
export interface Sender {
  /** Stored with the run. */
  readonly caller?: Json;
  /** A second run with the same key starts nothing, and is accepted as the first one. */
  readonly key?: string;
  readonly fingerprint?: string;
  /** The id of a user's message, which the input replaces with all that follows it. */
  readonly replaces?: string;
  /** The `id0` of the log that the sender means. */
  readonly expectLog?: string;
  /** On a store with no lock, a recovery spares a run whose lease has not run out. */
  readonly onlyIfDead?: boolean;
  /** Sees the log that the run is about to begin on, and may refuse it by throwing. */
  readonly precondition?: (log: Log) => void;
}

export interface Acquiring {
  readonly config: SessionConfig;
  readonly log: Log;
  readonly options: Options;
  readonly request: SessionRequest;
  readonly run: string;
  readonly sender: Sender;
  /** Once this is false, an append that was overtaken is not tried again. */
  readonly isWanted: () => boolean;
}

/** A run that is now the one that may write to its log. */
export interface AcquiredRun {
  readonly record: RunRecord;
  readonly start: RunStart;
  /** The ids of messages that went into the log with its first entry. */
  readonly storedEarly: readonly string[];
  /** The message that its input replaces, if that has to wait until the input has passed the run hooks. */
  readonly rewindTo?: string;
}

/** The entries that begin a run, if it is to begin. A run with no `history` reads that once they are stored. */
interface Plan {
  readonly entries: readonly LogEntry[];
  readonly input?: readonly Message[];
  readonly history?: readonly Message[];
  readonly storedEarly?: readonly string[];
  readonly finishLastTurn?: boolean;
  readonly rewindTo?: string;
}

const NOTHING_TO_SEND = "There is nothing to send. Give an input.";

/**
 * Makes the run the one that may write, in a single append with its answers or its input. Gives `undefined` if there
 * is nothing to do: no run to go on from, or one with this key has begun already.
 */
export async function acquireRun(acquiring: Acquiring): Promise<AcquiredRun | undefined> {
  const { config, log, run, sender, isWanted } = acquiring;
  const { coordinator } = config;
  if (sender.expectLog !== undefined && sender.expectLog !== log.id0) throw deletedError(log.id);
  const { unsaved } = coordinator;
  await saveUnsaved(coordinator, log);
  let plan: Plan = { entries: [] };
  try {
    const decide: Decide = (state) => {
      plan = !isWanted() || runWithKey(state, sender.key) ? { entries: [] } : planRun(acquiring);
      return plan.entries;
    };
    // A request that is refused, or has nothing to do, costs the scheduler nothing.
    if (!config.wake || decide(log.state).length > 0) await withCheck(config.wake, () => log.commit(decide));
  } catch (error) {
    // The append may have landed unseen, and a repeat of its answers must then be let through.
    if ((error as AgentError).code === "store" && !unsaved.has(log.id) && !answersBackgroundOnly(acquiring))
      unsaved.set(log.id, { run, entries: [] });
    throw error;
  }
  if (plan.entries.some(({ type }) => type !== "background") && isWanted()) unsaved.delete(log.id);
  const record = log.state.runs.get(run);
  return (
    record && {
      record,
      start: startOf(acquiring, record, plan),
      storedEarly: plan.storedEarly ?? [],
      rewindTo: plan.rewindTo,
    }
  );
}

/** Such answers begin no run, and so need not wait for one. */
export function answersBackgroundOnly({ log, request }: Pick<Acquiring, "log" | "request">): boolean {
  return request.type === "answers" && areForBackground(log.state, request.answers);
}

function startOf({ log: { state } }: Acquiring, record: RunRecord, plan: Plan): RunStart {
  const recovering = record.recoveries > 0;
  return {
    history: plan.history ?? resumableHistory(state),
    request: plan.input
      ? { type: "input", messages: plan.input }
      : { type: "answers", answers: [...state.answers.values()] },
    newFrom: recovering ? record.from : undefined,
    finishLastTurn: plan.finishLastTurn,
    spent: recovering ? state.spent.get("") : undefined,
    // A rewind frees a call's id, and a late answer to that call must not find a new one. A nested id begins with it.
    usedCallIds: [...state.everWaited].flatMap((id) => [id, id.replace(/\/.*/s, "")]),
  };
}

function planRun(acquiring: Acquiring): Plan {
  const { config, log, request, run, sender } = acquiring;
  const { coordinator } = config;
  const { state } = log;
  const { caller, key, fingerprint } = sender;
  const entry: RunEntry = { type: "run", run, caller, key, fingerprint };
  sender.precondition?.(log);
  if (request.type === "input") return planInput(acquiring, entry, request.messages);
  if (request.type === "answers") return planResume(acquiring, entry, request.answers);
  if (request.type === "due") return planDue(acquiring, { ...entry, woken: true });
  if (openRunOf(state)) {
    const isSpared = sender.onlyIfDead && !coordinator.store.lock && coordinator.isRunning(log);
    return isSpared ? { entries: [] } : planRecovery(state, entry);
  }
  return request.type === "carry-on" && canCarryOn(state) ? planCarryOn(state, entry) : { entries: [] };
}

function planDue(acquiring: Acquiring, entry: RunEntry): Plan {
  const { config, log, sender } = acquiring;
  const due = dueRun(config, log.state);
  // The sender has the `app` for one caller, and another's work may have fallen due first meanwhile.
  if (!due || !isSameCaller(config, due.caller, sender.caller)) return { entries: [] };
  if (due.type === "expiry") return planResume(acquiring, { ...entry, caller: undefined }, []);
  const begun = { ...entry, caller: due.caller };
  if (due.type === "notices") return planInput(acquiring, begun, noticesFor(config, log.state, due.caller));
  return planInput(acquiring, { ...begun, scheduled: due.scheduled.name }, [due.scheduled.message]);
}

function planInput(
  { log, options, sender: { replaces } }: Acquiring,
  entry: RunEntry,
  input: readonly Message[],
): Plan {
  const { state } = log;
  const whole = closedHistory(state, options);
  const history = replaces === undefined ? whole : historyBefore(log, whole, replaces);
  assertNewIds(state, input);
  if (history.length + input.length === 0) throw configError(NOTHING_TO_SEND);
  const owed = new Set(owedResults(state, options).map(({ id }) => id));
  // Approvals that have expired are denied first, so that the model hears of it in this run.
  const closing = [
    ...expiryEntries(state, options),
    ...messageEntries(owed.size > 0 ? whole.filter(({ id }) => owed.has(id)) : []),
  ];
  // A run hook may refuse or redact the input, so then it is stored only once it has passed.
  // A notice has to enter exactly once, whatever the hook then makes of the run.
  const mustEnter = entry.woken && entry.scheduled === undefined;
  if (!mustEnter && options.middleware.some(({ run, keepsInput }) => run && !keepsInput)) {
    return { entries: [...closing, entry], input, history, rewindTo: replaces };
  }
  const joined = repair([...history, ...input]);
  const added = unstored(state, joined).filter(({ id }) => !owed.has(id));
  const rewind = replaces === undefined ? [] : rewindEntries(state, replaces);
  const entries = [...closing, ...rewind, entry, ...messageEntries(added)];
  return { entries, input, history, storedEarly: added.map(({ id }) => id) };
}

function historyBefore(log: Log, history: readonly Message[], messageId: string): Message[] {
  const at = history.findLastIndex(({ id }) => id === messageId);
  if (history[at]?.role !== "user" || isNotice(history[at])) {
    throw conflict(log.id, "has no user's message with the id that was to be replaced. Nothing was changed.");
  }
  return [...history.slice(0, at), ...copiedNoticesAfter(log.state, messageId).map(({ message }) => message)];
}

function assertNewIds(state: State, input: readonly Message[]): void {
  const ids = new Set<string>();
  for (const { id } of input) {
    if (ids.has(id) || state.positions.has(id)) {
      throw configError(
        `The session already has a message with the id "${id}". Send only what is new, or leave ids out.`,
      );
    }
    ids.add(id);
  }
}

/** If a run is open, this one takes its work over too. */
function planResume(acquiring: Acquiring, entry: RunEntry, given: readonly CheckedAnswer[]): Plan {
  const { config, log, options } = acquiring;
  const { coordinator } = config;
  const { state } = log;
  const open = openRunOf(state);
  // Only a run that is known to be dead may be taken over by a repeat of its own answers.
  const dead = open && (coordinator.store.lock || ["dead", "expired"].includes(coordinator.statusOf(log)));
  const repeats = new Set(dead ? open.given.map((answer) => JSON.stringify(answer)) : []);
  const fresh = given.filter((answer) => !repeats.has(JSON.stringify(answer)));
  const own = unanswered(state);
  assertInTime(fresh, [...own, ...[...state.unreported.values()].flatMap(unansweredInBackground)]);
  matchAnswers(fresh, waiting(state), state.everWaited);
  if (state.messages.length === 0) throw configError(NOTHING_TO_SEND);

  const { caller, key, fingerprint } = entry;
  const inBackground = backgroundAnswerEntries(state, fresh, options, { caller, key, fingerprint });
  if (inBackground.length > 0 && answersBackgroundOnly(acquiring)) return { entries: inBackground };
  const byId = byCallId(fresh);
  const answers = [...own.flatMap(({ call }) => byId.get(call.id) ?? []), ...expiredAnswers(own)];
  return {
    entries: [...inBackground, { ...entry, recovers: open && true, answers, allow: allowedBy(fresh, own) }],
    finishLastTurn: open && hasReplyToFinish(state, open),
  };
}

function planRecovery(state: State, entry: RunEntry): Plan {
  const open = openRunOf(state) as RunRecord;
  // Cut off before its input was stored, a run has left nothing to go on from.
  if (open.hasInput && open.from === state.messages.length) {
    return {
      entries: [{ type: "end", status: "aborted", usage: { input: 0, output: 0 }, unstarted: open.scheduled && true }],
    };
  }
  return { entries: [{ ...entry, recovers: true }], finishLastTurn: hasReplyToFinish(state, open) };
}

/** A reply from before the run began has been acted on, though its calls may be open. */
function hasReplyToFinish({ messages }: State, open: RunRecord): boolean {
  const turn = lastTurn(messages);
  if (!turn) return false;
  return turn.at >= open.from || open.finishesTurn || (isWhole(turn.reply.finish) && turn.calls.length > 0);
}

function isWhole(finish = "stop"): boolean {
  return finish === "stop" || finish === "tool-calls";
}

function planCarryOn(state: State, entry: RunEntry): Plan {
  // The reply that a limit ended on has been acted on, and its calls were left out on purpose.
  const atLimit = state.last?.end?.status === "limit" && state.last.end.limit !== "time";
  const reopened = atLimit ? [] : reopeningEntries(state);
  const finishesTurn = !atLimit && isWhole(lastTurn(state.messages)?.reply.finish);
  return {
    // The calls are pending again before the run that answers them begins.
    entries: [...reopened, { ...entry, carriesOn: true, finishesTurn, answers: answersFor(state, reopened) }],
    finishLastTurn: finishesTurn,
  };
}
