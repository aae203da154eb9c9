import type { Options } from "../run/options.ts";
import { announce, type Run } from "../run/run.ts";
import type { ToolMessage } from "../types/messages.ts";
import { after, noop, onAbort } from "../util/abort.ts";
import { cutOff, type Job, runCall } from "./call.ts";

/**
 * Gives each job exactly one result, and never rejects. Jobs start in order, `concurrency` at a time. After an abort
 * none starts, and those that run have the grace to return before they are abandoned.
 */
export async function runPool(run: Run, options: Options, jobs: readonly Job[]): Promise<ToolMessage[]> {
  const { signal } = run.ctx;
  const running = new Set<Job>();
  let wake = noop;
  let cancelGrace = noop;

  function settle(job: Job, result: ToolMessage): void {
    if (job.result) return;
    job.result = result;
    job.cancelTimeout?.();
    running.delete(job);
    wake();
    if (result.status !== "pending") announce(run, result);
  }

  async function untilAtMost(count: number): Promise<void> {
    while (running.size > count) {
      await new Promise<void>((resolve) => {
        wake = resolve;
      });
    }
  }

  const unwatch = onAbort(signal, () => {
    cancelGrace = after(run.options.abortGraceMs, () => {
      for (const job of running) settle(job, cutOff(job, options));
    });
    for (const job of jobs) {
      // From here on the grace is the one limit. A timeout would settle the run while a sub-agent was winding down.
      job.cancelTimeout?.();
      if (!job.result) job.controller?.abort(signal.reason);
      if (job.startedAt === undefined) settle(job, cutOff(job, options));
    }
  });

  const slots = Math.max(1, Math.floor(options.concurrency));
  for (const job of jobs) {
    const exclusive = options.tools[job.call.name]?.exclusive;
    if (exclusive || running.size >= slots) await untilAtMost(exclusive ? 0 : slots - 1);
    if (job.result) continue;
    running.add(job);
    void runCall(run, options, job).then((result) => settle(job, result));
    if (exclusive) await untilAtMost(0);
  }
  await untilAtMost(0);
  unwatch();
  cancelGrace();

  // Pauses are held back until here, because a run that is stopped leaves nothing waiting.
  const stopped = signal.aborted;
  return jobs.map((job) => {
    const result = job.result as ToolMessage;
    return result.status === "pending" ? announce(run, stopped ? cutOff(job, options) : result) : result;
  });
}
