import { type CheckedAnswer, matchAnswers } from "../core/tools/answers.ts";
import { after, noop } from "../core/util/abort.ts";
import { newId } from "../core/util/id.ts";
import { hostRun } from "../session/host.ts";
import { waiting } from "../session/log/history.ts";
import type { Log } from "../session/log/log.ts";
import { openRunOf, runWithKey } from "../session/log/state.ts";
import type { Send } from "./command.ts";
import { type Conversation, detach, isBusy } from "./conversation.ts";
import { asRefusal, Refusal } from "./replies.ts";

const MAX_QUEUED = 8;
const FIRST_POLL_MS = 25;
const LONGEST_POLL_MS = 400;

/** Throws a 429 if too many wait behind the conversation's run, which is never fewer than `atLeast`. */
export function assertRoomInQueue({ coordinator, id, server }: Conversation, atLeast = 0): void {
  const counted = coordinator.queue.tasks(id).filter(({ type }) => type === "run" || type === "rewind");
  if (counted.length <= Math.max(server.maxQueued ?? MAX_QUEUED, atLeast)) return;
  throw new Refusal(429, "busy", "Too many runs are waiting in this conversation. Try again later.", {
    "retry-after": "1",
  });
}

/**
 * Starts a send's run, or finds the one with its key, and gives its id. `onQueued` is called if the send is sound and
 * must wait behind another run.
 */
export async function enqueueRun(conversation: Conversation, send: Send, onQueued: () => void): Promise<string> {
  const { id, coordinator, app } = conversation;
  // Every send has a key, by which it can tell its own run from a rival's in the log.
  const key = send.key ?? newId();
  const log = coordinator.openLog(id);
  const settlesSoon = backoff();

  // A repeat of a send that still waits here takes no second place in the queue.
  while (send.answers || isBusy(conversation)) {
    const run = await findRun(log, key, send);
    if (run) return run;
    if (!coordinator.queue.tasks(id).some((task) => task.key === key)) break;
    if (openRunOf(log.state)) onQueued();
    await settlesSoon();
  }

  assertRoomInQueue(conversation);
  const withdraw = new AbortController();
  const options = { key, caller: send.caller, app, signal: withdraw.signal, heartbeat: true };
  const hosted = hostRun(conversation, send.answers ? { answers: send.answers } : send.input, options);
  detach(conversation, hosted);

  while (!(await settlesSoon(hosted.accepted))) {
    const run = await findRun(log, key, send).catch((error) => {
      // A read that fails decides nothing. A refused answer must not take effect when its turn comes.
      if (!(error instanceof Refusal)) return undefined;
      withdraw.abort();
      throw error;
    });
    if (run) return run;
    if (openRunOf(log.state)) onQueued();
  }
  const run = await hosted.accepted.catch((error) => Promise.reject(asRefusal(error)));
  if (!run) throw new Refusal(409, "conflict", "The run was stopped before it began.");
  return run;
}

/** The run with this key, if it has begun. Answers that can no longer be used are refused now, not a whole run later. */
async function findRun(log: Log, key: string, { answers }: Send): Promise<string | undefined> {
  await log.sync();
  const run = runWithKey(log.state, key);
  try {
    if (!run && answers) matchAnswers(answers as readonly CheckedAnswer[], waiting(log.state), log.state.everWaited);
  } catch (error) {
    // The words of that error list the calls that wait, which one who may only answer has no right to read.
    if (answers?.every(({ callId }) => log.state.everWaited.has(callId))) throw asRefusal(error);
    throw new Refusal(400, "bad-request", "No call with this id is waiting for an answer.");
  }
  return run;
}

/** Gives a function that waits, longer each time, and says whether `promise` settled meanwhile. */
function backoff(): (promise?: Promise<unknown>) => Promise<boolean> {
  let ms = FIRST_POLL_MS;
  return (promise) =>
    new Promise((resolve) => {
      const cancel = after(ms, () => resolve(false));
      ms = Math.min(ms * 2, LONGEST_POLL_MS);
      void promise?.catch(noop).then(() => {
        cancel();
        resolve(true);
      });
    });
}
