import { AgentError } from "../core/error.ts";
import { after, noop } from "../core/util/abort.ts";
import { newId } from "../core/util/id.ts";
import { waiting } from "../session/log/history.ts";
import { openLog } from "../session/log/log.ts";
import { openRunOf, type State } from "../session/log/state.ts";
import { allowedBy, toStored } from "../session/run/answers.ts";
import { runWithKey } from "../session/run/claim.ts";
import type { Send } from "./command.ts";
import { type Conversation, detach } from "./conversation.ts";
import { asRefusal, badRequest, Refusal } from "./replies.ts";

export const MAX_QUEUED = 8;
const FIRST_LOOK_MS = 25;
const LAST_LOOK_MS = 400;

/** The session checks the same, but only once the send has its turn, which may be a whole run later. */
function checkAnswers(state: State, { answers }: Send): void {
  if (!answers) return;
  const pending = waiting(state);
  for (const { callId } of answers) {
    if (pending.some(({ call }) => call.id === callId)) continue;
    if (state.asked.has(callId)) throw new Refusal(409, "conflict", "This call has been answered or closed already.");
    throw badRequest("No call with this id is waiting for an answer.");
  }
  try {
    allowedBy(toStored(answers, []), pending);
  } catch (error) {
    throw error instanceof AgentError ? asRefusal(error) : badRequest("An answer is nested too deeply.");
  }
}

function settlesWithin(ms: number, promise?: Promise<unknown>): Promise<boolean> {
  return new Promise((resolve) => {
    const cancel = after(ms, () => resolve(false));
    void promise?.catch(noop).then(() => {
      cancel();
      resolve(true);
    });
  });
}

/**
 * Starts a send's run, or finds the one with its key, and gives its id. `onQueued` is called if the send is sound and
 * must wait behind another run.
 */
export async function admit(conversation: Conversation, send: Send, onQueued: () => void): Promise<string> {
  const { id, store, lanes, host, options } = conversation;
  // Every send has a key, by which it can tell its own run from a rival's in the log.
  const key = send.key ?? newId();
  const log = openLog(store, id);
  let pause = FIRST_LOOK_MS / 2;
  const longer = (): number => {
    pause = Math.min(pause * 2, LAST_LOOK_MS);
    return pause;
  };

  async function findRun(): Promise<string | undefined> {
    await log.sync();
    const run = runWithKey(log.state, key);
    if (!run) checkAnswers(log.state, send);
    return run;
  }

  if (send.answers || lanes.tickets(id).length > 0) {
    while (true) {
      const run = await findRun();
      if (run) return run;
      if (!lanes.tickets(id).some((ticket) => ticket.key === key)) break;
      if (openRunOf(log.state)) onQueued();
      await settlesWithin(longer());
    }
  }

  const withdraw = new AbortController();
  const hosted = lanes.enter(id, key, options.maxQueued ?? MAX_QUEUED, (ticket) =>
    host.send(send.answers ? { answers: send.answers } : send.input, {
      key,
      caller: send.caller,
      signal: withdraw.signal,
      app: (caller) => (ticket.revoked ? withdraw.abort() : conversation.app(caller)),
    }),
  );
  detach(conversation, hosted);

  while (!(await settlesWithin(longer(), hosted.accepted))) {
    const run = await findRun().catch((error) => {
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
