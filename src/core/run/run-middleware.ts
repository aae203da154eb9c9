import { configError, toAgentError } from "../error.ts";
import { toMessages } from "../messages/read.ts";
import { repair } from "../messages/repair.ts";
import type { RunResult } from "../types/events.ts";
import type { Message, MessageInput } from "../types/messages.ts";
import { unlessAborted } from "../util/abort.ts";
import { assertValid, type Rule } from "../util/check.ts";
import { isList } from "../util/json.ts";
import { errorWithProgress, isNew, resultOf } from "./end.ts";
import type { RunStart } from "./journal.ts";
import { loop } from "./loop.ts";
import { chain } from "./middleware.ts";
import { announce, type Run } from "./run.ts";
import { limitReached } from "./usage.ts";

/** One trip through the `run` hooks, which may call `next` any number of times. */
interface Pass {
  readonly start: RunStart;
  enteredLoop: boolean;
  /** What `next` was given when it last failed. */
  failedOn?: readonly MessageInput[];
}

const aResult: Rule = ["the result of next()", (value) => isList((value as RunResult)?.messages)];

/** Runs the loop inside the `run` hooks, and again for input that reaches the journal just as the run finishes. */
export async function runThroughMiddleware(run: Run, start: RunStart): Promise<RunResult> {
  const { journal } = run.setup;
  const saveNew = run.files?.saveNew;
  run.phase = { name: "middleware" };
  for (let messages: readonly Message[] = Object.freeze(run.messages); ; ) {
    const pass: Pass = { start, enteredLoop: false };
    const next = (given: readonly MessageInput[]): Promise<RunResult> =>
      saveNew ? saveNew(run, given).then((saved) => enterLoop(run, pass, saved)) : enterLoop(run, pass, given);
    const result = await chain<readonly Message[], RunResult>(run.options.middleware, "run", run.ctx, next)(messages);
    assertValid("A run middleware's result", result, aResult);
    const added = saveNew ? await saveNew(run, result.newMessages ?? []) : (result.newMessages ?? []);
    if (run.phase.name !== "middleware") return result;
    // A middleware may have answered by itself, or added to the result.
    announceNew(run, toMessages(added, "newMessages"));
    if (!journal || result.status !== "completed" || !pass.enteredLoop || limitReached(run)) return result;
    const completed = await unlessAborted(run.signal, () => journal.tryComplete(result)).catch(() => true);
    if (completed) return result;
    messages = result.messages;
  }
}

/** The innermost `next`. */
async function enterLoop(run: Run, pass: Pass, messages: readonly MessageInput[]): Promise<RunResult> {
  if (run.phase.name !== "middleware") {
    throw configError("A run middleware must await next() before it calls it again or returns.");
  }
  // A second try after a failure goes on from where the first got to, since its tools have run.
  const unchanged = messages === run.messages || messages === pass.failedOn;
  run.messages = unchanged ? [...run.messages] : readChangedMessages(run, messages);
  run.callIds = new Set(pass.start.usedCallIds);
  // In a repaired history, each call has a result.
  for (const message of run.messages) if (message.role === "tool") run.callIds.add(message.callId);
  announceNew(run, run.messages);
  pass.enteredLoop = true;

  const phase = { name: "looping", loop: loop(run, pass.start.finishLastTurn ?? false) } as const;
  run.phase = phase;
  try {
    const outcome = await phase.loop;
    if (!run.signal.aborted) return resultOf(run, outcome);
  } catch (error) {
    pass.failedOn = messages;
    const failure = toAgentError(error, "hook", "A middleware or an option's function");
    if (!run.signal.aborted) throw errorWithProgress(failure, resultOf(run));
  } finally {
    if (run.phase === phase) run.phase = { name: "middleware" };
  }
  if (run.failure) throw errorWithProgress(run.failure, resultOf(run));
  return resultOf(run);
}

function announceNew(run: Run, messages: readonly Message[]): void {
  for (const message of messages) if (!run.announced.has(message) && isNew(run, message)) announce(run, message);
}

/** The conversation that a run middleware passed to `next`, with no answer lost and no answered call open again. */
function readChangedMessages(run: Run, given: readonly MessageInput[]): Message[] {
  const current = new Map(run.answers.length === 0 ? run.messages.map((message) => [message.id, message]) : []);
  const messages = toMessages(given, "The argument of a run middleware's next()").map((message) => {
    const waits = message.role === "tool" && message.status === "pending";
    return (waits && current.get(message.id)) || message;
  });
  if (run.answers.length > 0) {
    const afterResults = messages.findLastIndex(({ role }) => role === "tool") + 1;
    run.heldBack.push(...messages.splice(afterResults));
  }
  return repair(messages);
}
