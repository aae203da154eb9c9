import type { AgentError } from "../../core/error.ts";
import type { Ended } from "../../core/run/journal.ts";
import { emit, type Run } from "../../core/run/run.ts";
import type { Message } from "../../core/types/messages.ts";
import { after, noop, onAbort } from "../../core/util/abort.ts";
import type { Coordinator } from "../coordinator/coordinator.ts";
import type { Task } from "../coordinator/queue.ts";
import { messageEntries } from "../log/entries.ts";
import { owedResults } from "../log/history.ts";
import { openRunOf } from "../log/state.ts";
import { endEntry, resultOfNoRun, withBackgroundPending, withOwedResults } from "./results.ts";
import type { Writer } from "./writer.ts";

/** A run that is in the log, and is about to end. */
export interface EndingRun {
  readonly coordinator: Coordinator;
  readonly task: Task;
  readonly run: Run;
  readonly writer: Writer;
}

/** Stores the end, unless `givenUp` comes first, and gives the result as the log has it. */
export async function endInLog(ending: EndingRun, result: Ended | undefined, givenUp: Promise<void>): Promise<Ended> {
  const { coordinator, run, writer } = ending;
  const { id, state } = writer.log;
  if (!writer.record.end) {
    const stored = await Promise.race([storeEnd(ending, result).then(() => true), givenUp]);
    if (!stored) keepUnsaved(ending);
  }
  coordinator.notifyWatchers(id);
  // A stored pause owes nothing. If the log has closed its calls meanwhile, that was a later run's doing.
  const closed =
    result && writer.record.end?.status !== "paused" ? withOwedResults(result, state, run.options) : result;
  const ended = closed ? withBackgroundPending(closed, state) : resultOfNoRun(state, run.options);
  // The store was given up on, so it may never hold the pause or the answer that the loop came to.
  if (run.signal.aborted && !writer.record.end)
    return { ...ended, status: "aborted", output: undefined, limit: undefined };
  return ended;
}

/** Stores the end, after a result for each call that is still owed one. If the store fails, the run stays open. */
export async function storeEnd(ending: EndingRun, result: Ended | undefined): Promise<void> {
  const { run, writer } = ending;
  let owed: Message[] = [];
  try {
    await writer.commit((state) => {
      // A deadline that passed during the run is left to a run of its own, which tells the model.
      owed = owedResults(state, run.options, { keepExpired: true });
      return [...messageEntries(owed), endEntry(result, run.failure)];
    });
  } catch (error) {
    if ((error as AgentError).code === "conflict") return;
    keepUnsaved(ending);
    await writer.log.commit((state) => (openRunOf(state) === writer.record ? writer.unsavedEntries() : [])).catch(noop);
    return;
  }
  for (const message of owed) emit(run, { type: "message", message });
}

/** Leaves the results that are not stored to the next run in this process, unless that one has begun already. */
function keepUnsaved({ coordinator, task, writer }: EndingRun): void {
  const { id } = writer.log;
  if (!coordinator.queue.tasks(id).includes(task)) return;
  coordinator.unsaved.set(id, { run: writer.record.id, entries: writer.unsavedEntries() });
  // It no longer counts as running, though no entry says so.
  coordinator.appended(writer.log);
}

/** A run that failed in a clean-up must not stay in the log as a success. */
export async function correctEnd({ failure }: Run, { log, record }: Writer): Promise<void> {
  if (failure?.code !== "hook" || !record.end || record.end.status === "failed") return;
  const entry = { ...endEntry({ usage: record.end.usage }, failure), corrects: record.id };
  await log.commit(({ last }) => (last === record ? [entry] : []));
}

/** Resolves one grace after the run is stopped, counted from now at the earliest. */
export function graceAfterStop(run: Run): Promise<void> {
  return new Promise((resolve) => {
    run.cancels.push(onAbort(run.signal, () => run.cancels.push(after(run.options.abortGraceMs, resolve))));
  });
}
