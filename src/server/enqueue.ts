import { AgentError } from "../core/error.ts";
import { type CheckedAnswer, matchAnswers } from "../core/tools/answers.ts";
import { after, noop } from "../core/util/abort.ts";
import { newId } from "../core/util/id.ts";
import { type HostedRun, hostRun } from "../session/host.ts";
import { isSameCaller } from "../session/journal/steering.ts";
import { canCarryOn } from "../session/log/carry-on.ts";
import { waiting } from "../session/log/history.ts";
import type { Log } from "../session/log/log.ts";
import { openRunOf, runWithKey, type State } from "../session/log/state.ts";
import { messageWithId } from "../session/log/thread.ts";
import type { Send } from "./command.ts";
import { type Conversation, detach, isBusy } from "./conversation.ts";
import { assertOwnFiles, assertRoomForFiles, referencesIn } from "./files.ts";
import { asRefusal, badRequest, deletedRefusal, isPublic, Refusal } from "./replies.ts";

const MAX_QUEUED = 8;
const FIRST_POLL_MS = 25;
/** A repeat of a send learns only by polling that the first has begun. */
const LONGEST_REPEAT_POLL_MS = 400;
/** A send in the queue is woken when its turn comes, and polls only for a reason to give up its place. */
const LONGEST_QUEUE_POLL_MS = 4000;

/** A send whose run is in the log. */
export interface Accepted {
  readonly run: string;
  readonly log: string | undefined;
}

/** A send on its way into the log. */
interface Sending {
  readonly conversation: Conversation;
  readonly send: Send;
  /** Every send has one, by which it can tell its own run from a rival's in the log. */
  readonly key: string;
  log: Log;
  /** The id of the log that it means. */
  expectLog: string | undefined;
  /** The run that a carry-on was allowed for. */
  carriesOn?: string;
}

/** Throws a 429 if too many wait behind the conversation's run, which is never fewer than `atLeast`. */
export function assertRoomInQueue({ coordinator, id, server }: Conversation, atLeast = 0): void {
  const counted = coordinator.queue.tasks(id).filter(({ type }) => type === "run" || type === "rewind");
  if (counted.length <= Math.max(server.maxQueued ?? MAX_QUEUED, atLeast)) return;
  throw new Refusal(429, "busy", "Too many messages are waiting in this conversation. Try again in a moment.", {
    "retry-after": "1",
  });
}

/** Starts a send's run, or finds the one with its key. `onQueued` is called if the send is sound and must wait. */
export async function enqueueRun(conversation: Conversation, send: Send, onQueued = noop): Promise<Accepted> {
  const { id, coordinator } = conversation;
  const key = send.key ?? newId();
  const sending: Sending = { conversation, send, key, log: coordinator.openLog(id), expectLog: send.log };
  const references = referencesIn(send.input);
  if (references.size > 0) {
    await findRun(sending);
    await assertOwnFiles(conversation, references);
  }

  const { maxPollMs = 0 } = coordinator.store;
  // A repeat of a send that still waits here takes no second place in the queue.
  for (
    const pause = backoff(Math.max(LONGEST_REPEAT_POLL_MS, maxPollMs));
    !send.input || isBusy(conversation);
    await pause()
  ) {
    const found = await findRun(sending);
    if (found) return found;
    if (!coordinator.queue.tasks(id).some((task) => task.key === key)) break;
    if (openRunOf(sending.log.state)) onQueued();
  }

  assertRoomInQueue(conversation);
  const withdraw = new AbortController();
  const hosted = startRun(sending, withdraw.signal);
  for (
    const settlesSoon = backoff(Math.max(LONGEST_QUEUE_POLL_MS, maxPollMs));
    !(await settlesSoon(hosted.accepted));
  ) {
    const found = await findRun(sending).catch((error) => {
      // A read that fails decides nothing. A send that is refused must not take effect when its turn comes.
      if (!isPublic(error)) return undefined;
      withdraw.abort();
      throw error;
    });
    if (found) return found;
    if (openRunOf(sending.log.state)) onQueued();
  }
  return outcomeOf(sending, hosted);
}

function startRun(sending: Sending, signal: AbortSignal): HostedRun {
  const { conversation, send, key, expectLog } = sending;
  const { input, answers, carryOn, caller, fingerprint, replaces } = send;
  const hosted = hostRun(conversation, answers ? { answers } : input, {
    key,
    caller,
    fingerprint,
    replaces,
    expectLog,
    signal,
    goOn: carryOn && "carry-on",
    app: conversation.app,
    budget: conversation.budget,
    heartbeat: true,
    precondition: (log) => assertCanBegin(sending, log),
  });
  detach(conversation, hosted);
  return hosted;
}

async function outcomeOf(sending: Sending, hosted: HostedRun): Promise<Accepted> {
  const { conversation, expectLog } = sending;
  const run = await hosted.accepted.catch(async (error) => {
    throw await refusalFor(conversation, error, expectLog);
  });
  if (!run) throw new Refusal(409, "conflict", "The run was stopped before it began.");
  // The run is stored, so a read that fails now must not make the page think that it is not.
  const log = await conversation.coordinator.readLog(conversation.id).catch(noop);
  return (log && runWithSameKey(sending, log)) ?? { run, log: undefined };
}

/** Says so if the cause of a conflict is that the log which the page meant has been deleted. */
export async function refusalFor(conversation: Conversation, error: unknown, expectLog?: string): Promise<unknown> {
  if (expectLog !== undefined && error instanceof AgentError && error.code === "conflict") {
    const log = await conversation.coordinator.readLog(conversation.id).catch(noop);
    if (log && log.id0 !== expectLog) return deletedRefusal();
  }
  return asRefusal(error);
}

/** The send's run, if it has begun. A send that can no longer begin is refused now, not a whole run later. */
async function findRun(sending: Sending): Promise<Accepted | undefined> {
  const { conversation, send } = sending;
  const { coordinator, id } = conversation;
  await sending.log.sync();
  if (sending.log.deleted) sending.log = await coordinator.readLog(id);
  const { log } = sending;
  // A send that waits must not bring back a conversation that is deleted meanwhile. One behind a deletion begins anew.
  if (!coordinator.queue.tasks(id).some(({ type, cancelled }) => type === "delete" || cancelled)) {
    sending.expectLog ??= log.id0;
  }
  if (sending.expectLog !== undefined && sending.expectLog !== log.id0) throw deletedRefusal();
  const found = runWithSameKey(sending, log);
  if (found) return found;
  if (send.answers) assertAnswersFit(send.answers as readonly CheckedAnswer[], log.state);
  if (send.carryOn) sending.carriesOn ??= runToCarryOn(sending, log.state);
  return undefined;
}

function runWithSameKey({ key, send }: Sending, log: Log): Accepted | undefined {
  const { state } = log;
  const run = runWithKey(state, key);
  const fingerprint = state.keys.get(key)?.fingerprint ?? state.answerKeys.get(key);
  if (fingerprint && send.fingerprint && fingerprint !== send.fingerprint) {
    throw new Refusal(409, "key-reused", "This was not sent: something else has been sent under the same key.");
  }
  return run === undefined ? undefined : { run, log: log.id0 };
}

function assertAnswersFit(answers: readonly CheckedAnswer[], state: State): void {
  try {
    matchAnswers(answers, waiting(state), state.everWaited);
  } catch (error) {
    // The words of that error list the calls that wait, which one who may only answer has no right to read.
    if (answers.every(({ callId }) => state.everWaited.has(callId))) throw asRefusal(error);
    throw badRequest("No call with this id is waiting for an answer.");
  }
}

function nothingToCarryOn(): Refusal {
  return new Refusal(409, "conflict", "There is no unfinished answer to carry on.");
}

function runToCarryOn({ conversation, send }: Sending, state: State): string {
  if (!state.last || !canCarryOn(state)) throw nothingToCarryOn();
  if (send.mayAnswer || isSameCaller(conversation, send.caller, state.last.caller)) return state.last.id;
  throw new Refusal(403, "forbidden", "You may not carry on what someone else began.");
}

/** Called with the very state that the run would begin on. */
function assertCanBegin({ conversation, send, expectLog, carriesOn }: Sending, { state, id0 }: Log): void {
  if (expectLog !== undefined && expectLog !== id0) throw deletedRefusal();
  if (send.carryOn && state.last?.id !== carriesOn) throw nothingToCarryOn();
  if (send.replaces !== undefined && messageWithId(state, send.replaces)?.role !== "user") {
    throw new Refusal(409, "conflict", "The message that you edited is no longer in this conversation.");
  }
  assertRoomForFiles(conversation, state, send.input);
}

/** Gives a function that waits, longer each time, and says whether `promise` settled meanwhile. */
function backoff(longestMs: number): (promise?: Promise<unknown>) => Promise<boolean> {
  let ms = FIRST_POLL_MS;
  return (promise) =>
    new Promise((resolve) => {
      const cancel = after(ms, () => resolve(false));
      ms = Math.min(ms * 2, longestMs);
      void promise?.catch(noop).then(() => {
        cancel();
        resolve(true);
      });
    });
}
