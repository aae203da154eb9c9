import { announce, type Run } from "../run/run.ts";
import type { TurnOptions } from "../run/turn.ts";
import type { ToolMessage } from "../types/messages.ts";
import { after, noop, onAbort } from "../util/abort.ts";
import { runCall } from "./call.ts";
import { cutOffResult, type Job } from "./job.ts";

/**
 * Gives each job exactly one result, and never rejects. Jobs start in order, `concurrency` at a time. After an abort
 * none starts, and those that run have the grace to return before they are abandoned.
 */
export async function runPool(run: Run, options: TurnOptions, jobs: readonly Job[]): Promise<ToolMessage[]> {
  const { signal } = run;
  const inSlots = new Set<Job>();
  /** For each job that has paused, its result if the run is stopped before the turn is over. */
  const ifStopped = new Map<Job, ToolMessage>();
  let wake = noop;
  let cancelGrace = noop;

  function settle(job: Job, result: ToolMessage): void {
    if (job.state.name === "settled") return;
    if (result.status === "pending") ifStopped.set(job, cutOffResult(job, options));
    job.state = { name: "settled", result };
    job.cancelTimeout?.();
    // A child that the tool did not wait for must not go on behind a settled call.
    if (job.children.length > 0) job.controller?.abort();
    inSlots.delete(job);
    wake();
    if (result.status !== "pending") announce(run, result);
  }

  async function saveAndSettle(job: Job, result: ToolMessage): Promise<void> {
    // The tool is done, so a slow file store must not make it time out.
    job.cancelTimeout?.();
    settle(job, run.files?.save && job.state.name !== "settled" ? await run.files.save(run, result) : result);
  }

  async function untilAtMost(count: number): Promise<void> {
    while (inSlots.size > count) {
      await new Promise<void>((resolve) => {
        wake = resolve;
      });
    }
  }

  const unwatch = onAbort(signal, () => {
    for (const job of jobs) {
      // From here on the grace is the one limit. A timeout would settle the run while a sub-agent was winding down.
      job.cancelTimeout?.();
      if (job.state.name !== "settled") job.controller?.abort(signal.reason);
      if (job.state.name === "waiting") settle(job, cutOffResult(job, options));
    }
    // Begun after the children's shorter graces, so that it ends after them however long the loop above took.
    cancelGrace = after(run.options.abortGraceMs, () => {
      for (const job of inSlots) settle(job, cutOffResult(job, options));
    });
  });

  const slots = Math.max(1, Math.floor(options.concurrency));
  for (const job of jobs) {
    const exclusive = options.tools[job.call.name]?.exclusive;
    if (exclusive || inSlots.size >= slots) await untilAtMost(exclusive ? 0 : slots - 1);
    if (job.state.name === "settled") continue;
    inSlots.add(job);
    void runCall(run, options, job).then((result) => saveAndSettle(job, result));
    if (exclusive) await untilAtMost(0);
  }
  await untilAtMost(0);
  unwatch();
  cancelGrace();

  // Pauses are held back until here, because a run that is stopped leaves nothing waiting.
  const stopped = signal.aborted;
  return jobs.map((job) => {
    const { result } = job.state as { result: ToolMessage };
    if (result.status !== "pending") return result;
    return announce(run, stopped ? (ifStopped.get(job) as ToolMessage) : result);
  });
}
