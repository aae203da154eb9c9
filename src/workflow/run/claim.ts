import { AgentError } from "../../core/error.ts";
import type { Usage } from "../../core/types/messages.ts";
import { deferred, noop, onAbort } from "../../core/util/abort.ts";
import { newId } from "../../core/util/id.ts";
import { MAX_RECOVERIES } from "../../session/config.ts";
import { saveUnsaved } from "../../session/coordinator/unsaved.ts";
import type { LogEntry } from "../../session/log/entries.ts";
import { deletedError, type Log } from "../../session/log/log.ts";
import { openRunOf, type RunRecord, type State } from "../../session/log/state.ts";
import { withCheck } from "../../session/scheduler/scheduler.ts";
import { type JobConfig, readJobLog } from "../config.ts";
import { jobFailure } from "../errors.ts";
import { nextRunTime } from "../log/due.ts";
import { inJob } from "../log/entries.ts";
import { jobOf } from "../log/state.ts";
import { usageOf } from "../log/view.ts";
import { assertSameWorkflow } from "../operations.ts";
import type { JobRunOptions } from "../types.ts";
import { copyOf } from "../values.ts";
import { JobRun } from "./job-run.ts";

export interface Claim {
  /** On a store with no lock: the open run that the caller takes for dead. Any other has until its lease is over. */
  readonly deadRun?: string;
  /** Nobody has asked for it. It runs only if something is due, waits for no live run, and gives up on a crash loop. */
  readonly woken?: boolean;
  /** Called once it is decided whether there is a run. */
  readonly onDecided?: () => void;
}

export interface Ran {
  readonly state: State;
  /** What the workflow's function threw, if it did so in this run. */
  readonly thrown?: unknown;
}

/** Waits for the job's turn, and runs it as far as it goes. `undefined` if it never had its turn. */
export async function claimAndRun(config: JobConfig, options: JobRunOptions, claim: Claim): Promise<Ran | undefined> {
  const { coordinator, id, hosted } = config;
  const runId = newId();
  let run: JobRun | undefined;

  async function work(): Promise<Ran> {
    const log = await readJobLog(config);
    await saveUnsaved(coordinator, log);
    const record = await claimRun(config, log, runId, claim, options.signal);
    claim.onDecided?.();
    if (!record) return { state: log.state };
    coordinator.notifyWatchers(id);
    run = new JobRun(config, log, record, { ...options, app: options.app ?? (await appFor(config, log, runId)) });
    await run.run();
    return { state: log.state, thrown: run.thrown };
  }

  // A wake-up leaves a live run alone, which sees all that was stored before its end. One that has ended may still hold the lock.
  const ifAvailable = claim.woken && openRunOf((await readJobLog(config)).state) !== undefined;
  const task = { type: "job", runId, signal: options.signal, ifAvailable, heartbeat: hosted } as const;
  return coordinator.runTask(id, { ...task, onStop: () => run?.stop() }, work);
}

/** If it throws, the run is left open as after a crash, and so is tried again a few times. */
async function appFor({ app, coordinator, id }: JobConfig, log: Log, run: string): Promise<unknown> {
  try {
    return await app?.(copyOf(jobOf(log.state).begin?.caller));
  } catch (cause) {
    coordinator.unsaved.set(id, { run, entries: [] });
    throw new AgentError("hook", `The "app" function of job ${JSON.stringify(id)} threw: ${cause}`, { cause });
  }
}

async function claimRun(
  config: JobConfig,
  log: Log,
  runId: string,
  claim: Claim,
  signal: AbortSignal | undefined,
): Promise<RunRecord | undefined> {
  const { coordinator, id } = config;
  const decide = (): LogEntry[] => claimEntries(config, log, runId, claim);
  while (!signal?.aborted) {
    if (decide().length > 0) await withCheck(config.wake, () => log.commit(decide));
    const record = log.state.runs.get(runId);
    if (record) coordinator.unsaved.delete(id);
    if (record || claim.woken || jobOf(log.state).ending) return record?.end ? undefined : record;
    await nextLook(config, log, signal);
  }
  return undefined;
}

async function nextLook({ coordinator, id, pollMs }: JobConfig, log: Log, signal?: AbortSignal): Promise<void> {
  const { promise, resolve } = deferred();
  const cancels = [coordinator.watch(id, pollMs, resolve), onAbort(signal, resolve)];
  await promise;
  for (const cancel of cancels) cancel();
  await log.sync().catch(noop);
  if (log.deleted) throw deletedError(id);
}

function claimEntries(config: JobConfig, log: Log, run: string, { deadRun, woken }: Claim): LogEntry[] {
  const { state } = log;
  const job = jobOf(state);
  if (!job.begin) throw deletedError(config.id);
  assertSameWorkflow(config, job);
  if (job.ending || (woken && nextRunTime(state) > Date.now())) return [];
  const open = openRunOf(state);
  if (!open) return [{ type: "run", run, ...spentSoFar(state) }];
  const isDead = config.coordinator.mayRecover(log) || config.coordinator.statusOf(log) === "dead";
  if (!isDead && open.id !== deadRun) return [];
  const recovery: LogEntry[] = [{ type: "run", run, recovers: true }, inJob({ type: "recover" })];
  if (!woken || job.recoveries < (config.maxRecoveries ?? MAX_RECOVERIES)) return recovery;
  const error = new AgentError("recovery", `Job ${JSON.stringify(config.id)} was cut off too often, and was given up.`);
  const failed = inJob({ type: "fail", error: jobFailure(error, undefined), causes: [] });
  return [...recovery, failed, { type: "end", status: "failed", usage: usageOf(state) }];
}

/** A new run counts from nothing, so its entry carries the totals of the job and of its unfinished agents over. */
function spentSoFar(state: State): { spent?: Record<string, Usage> } {
  if (state.spent.size === 0) return {};
  const unfinished = [...jobOf(state).steps.values()].filter(({ outcome }) => !outcome || outcome.error);
  const totals = ["", ...unfinished.map(({ key }) => key)].flatMap((key) => {
    const usage = state.spent.get(key)?.usage;
    return usage ? [[key, usage] as const] : [];
  });
  return { spent: Object.fromEntries(totals) };
}
