import { AgentError, failureOf, toAgentError } from "../error.ts";
import { textOf } from "../messages/read.ts";
import { pendingOf } from "../messages/results.ts";
import type { EndEvent, Outcome, Progress, RunResult } from "../types/events.ts";
import type { Message } from "../types/messages.ts";
import { noop } from "../util/abort.ts";
import type { Ended } from "./journal.ts";
import { emit, type Run, stopRun, withinGrace } from "./run.ts";
import { awaitUsageHooks } from "./usage.ts";

/** Whether the run added this message, or replaced a pending one with it. */
export function isNew({ oldMessages }: Run, message: Message): boolean {
  const earlier = oldMessages?.get(message.id);
  return !earlier || (earlier.role === "tool" && earlier.status === "pending" && earlier !== message);
}

export function resultOf(run: Run, outcome: Outcome = run.outcome ?? { status: "aborted" }): RunResult {
  const newMessages = run.messages.filter((message) => isNew(run, message));
  return {
    ...outcome,
    text: textOf(newMessages.findLast(({ role }) => role === "assistant")),
    messages: Object.freeze([...run.messages]),
    newMessages: Object.freeze(newMessages),
    pending: pendingOf(run.messages),
    usage: run.usage ?? { input: 0, output: 0 },
    steps: run.steps,
  };
}

/** A copy each time: one error object thrown in two runs must not carry one's messages to the other. */
export function errorWithProgress(error: AgentError, progress: Progress | undefined): AgentError {
  const copy = new AgentError(error.code, error.message, error);
  copy.stack = error.stack;
  if (!progress) return copy;
  const { text, messages, newMessages, pending, usage, steps } = progress;
  const value = { status: "failed", text, messages, newMessages, pending, usage, steps };
  return Object.defineProperty(copy, "result", { value });
}

export function endEventOf(result: Partial<RunResult> | undefined, failure?: AgentError): EndEvent {
  const { status = "aborted", usage = { input: 0, output: 0 }, pending = [], limit } = result ?? {};
  if (failure) return { type: "end", usage, pending, status: "failed", error: failureOf(failure) };
  return { type: "end", usage, pending, status, ...(limit && { limit }) };
}

/** The one place where a run ends. It gives the result, or `undefined` if there was nothing to do, or throws. */
export async function endRun(run: Run, given: RunResult | undefined): Promise<RunResult | undefined> {
  const { phase } = run;
  const { journal } = run.setup;
  run.phase = { name: "ending" };
  // A middleware may have returned without waiting for the loop, which must not go on behind a settled run.
  if (phase.name === "looping") {
    stopRun(run);
    await phase.loop.catch(noop);
  }
  if (run.usageHooks.length > 0) await withinGrace(run, awaitUsageHooks(run));

  let result: Ended | undefined = (run.failure ? undefined : given) ?? (run.oldMessages && resultOf(run));
  if (journal) result = await journal.end(run, result);
  const { usage } = run;
  const cleaning = cleanUp(run, result);
  if (cleaning) await cleaning;
  abortModelCalls(run);
  if (run.usageHooks.length > 0) await withinGrace(run, awaitUsageHooks(run));
  if (result && run.usage && run.usage !== usage) result = { ...result, usage: run.usage };
  if (journal) await journal.close(run);

  const backlog = run.listener?.drained();
  if (backlog) await withinGrace(run, backlog);
  if (result || run.failure) emit(run, endEventOf(result, run.failure));
  await closeRun(run);
  if (run.failure) throw errorWithProgress(run.failure, result);
  return result as RunResult | undefined;
}

/** Ends a run that has no loop and no `end` event, such as that of `runTools`. It throws the run's failure. */
export async function endBareRun(run: Run): Promise<void> {
  run.phase = { name: "ending" };
  await withinGrace(run, awaitUsageHooks(run));
  await cleanUp(run, { status: run.signal.aborted ? "aborted" : "completed", usage: run.usage });
  await closeRun(run);
  if (run.failure) throw run.failure;
}

/** Starts every clean-up, the latest first, so that one which hangs holds up no other. */
function cleanUp(run: Run, result: Partial<RunResult> | undefined): Promise<unknown> | undefined {
  const { cleanups } = run;
  const end = endEventOf(result, run.failure);
  run.cleanups = end;
  if (!Array.isArray(cleanups) || cleanups.length === 0) return undefined;
  const started = cleanups.reverse().map(async (cleanup) => {
    try {
      await cleanup(end);
    } catch (error) {
      run.failure ??= toAgentError(error, "hook", "A clean-up");
    }
  });
  return withinGrace(run, Promise.all(started));
}

/** A request that neither a hook nor a clean-up waited for must not outlive the run. What it has used is counted. */
function abortModelCalls({ modelCalls }: Run): void {
  for (const controller of modelCalls) controller.abort();
}

async function closeRun(run: Run): Promise<void> {
  const backlog = run.listener?.drained();
  if (backlog) await withinGrace(run, backlog);
  abortModelCalls(run);
  run.phase = { name: "closed" };
  run.listener?.close();
  for (const cancel of run.cancels) cancel();
}
