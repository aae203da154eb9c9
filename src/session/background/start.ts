import { pauseOf } from "../../core/messages/results.ts";
import { answersTo } from "../../core/tools/answers.ts";
import { noop } from "../../core/util/abort.ts";
import { newId } from "../../core/util/id.ts";
import { MAX_RECOVERIES, type SessionConfig } from "../config.ts";
import { endEntry } from "../journal/results.ts";
import { type BackgroundRecord, phaseOf, resultOf } from "../log/background.ts";
import { inBackground, type LogEntry } from "../log/entries.ts";
import type { Log } from "../log/log.ts";
import { openRunOf, type State } from "../log/state.ts";
import { withCheck } from "../scheduler/scheduler.ts";
import { closingResult } from "./answers.ts";
import { runBackgroundCall } from "./worker.ts";

const CONCURRENCY = 4;

/** Which running calls a store with no lock takes for dead: those whose lease is over, or all of other processes. */
export type Recovering = "no" | "expired" | "all";

/** A call has a lock and a queue of its own. Its id is unique across conversations. */
export function lockNameOf({ id }: BackgroundRecord): string {
  return `background/${id}`;
}

export function isRunningHere({ coordinator }: SessionConfig, record: BackgroundRecord): boolean {
  return coordinator.queue.tasks(lockNameOf(record)).length > 0;
}

function freeSlots({ background }: SessionConfig, state: State): number {
  const running = [...state.unreported.values()].filter((record) => phaseOf(record) === "running");
  return (background?.concurrency ?? CONCURRENCY) - running.length;
}

function mayBeDead({ coordinator }: SessionConfig, { state }: BackgroundRecord, recovering: Recovering): boolean {
  if (recovering === "no") return false;
  return Boolean(coordinator.store.lock) || recovering === "all" || coordinator.hasLeaseExpired(state);
}

/** The calls that this process should try to start or carry on, the oldest first. */
export function callsToStart(config: SessionConfig, state: State, recovering: Recovering): BackgroundRecord[] {
  let slots = freeSlots(config, state);
  return [...state.unreported.values()].filter((record) => {
    const phase = phaseOf(record);
    const isDue =
      phase === "queued"
        ? record.cancelled || slots-- > 0
        : phase === "running" && mayBeDead(config, record, recovering);
    return isDue && !isRunningHere(config, record);
  });
}

/**
 * Claims the call and runs it, unless its lock is taken. `onClaimed` is called once that is decided. Resolves to whether
 * the log has changed since it was looked at, so that there may be more to do.
 */
export async function startCall(
  config: SessionConfig,
  known: BackgroundRecord,
  recovering: Recovering,
  onClaimed: () => void,
): Promise<boolean> {
  const { coordinator, id } = config;
  const runId = newId();
  let stop = noop;
  let log: Log | undefined;
  let decidedAt = 0;

  async function work(): Promise<void> {
    const own = await coordinator.readLog(id);
    log = own;
    const decide = (state: State): LogEntry[] => {
      decidedAt = own.length;
      return claimEntries(config, state, known.id, runId, recovering);
    };
    if (decide(own.state).length > 0) await withCheck(config.wake, () => own.commit(decide));
    onClaimed();
    coordinator.notifyWatchers(id);
    const record = own.state.background.get(known.id);
    if (!record || openRunOf(record.state)?.id !== runId) return;
    await runBackgroundCall(config, own, record, (stopRun) => {
      stop = stopRun;
    });
  }

  const task = {
    type: "background",
    runId,
    ifAvailable: true,
    heartbeat: config.hosted,
    onStop: () => stop(),
  } as const;
  await coordinator.runTask(lockNameOf(known), task, work);
  coordinator.notifyWatchers(id);
  await log?.sync();
  return log !== undefined && log.length > decidedAt;
}

function claimEntries(
  config: SessionConfig,
  state: State,
  id: string,
  run: string,
  recovering: Recovering,
): LogEntry[] {
  const record = state.background.get(id);
  if (!record) return [];
  const phase = phaseOf(record);
  const open = openRunOf(record.state);
  if (phase === "running" ? !mayBeDead(config, record, recovering) : phase !== "queued") return [];
  if (record.cancelled || (open && open.recoveries >= (config.maxRecoveries ?? MAX_RECOVERIES))) {
    const usage = record.state.spent.get("")?.usage;
    const closed = inBackground(id, { type: "message", message: closingResult(record, config.options) });
    return open ? [closed, inBackground(id, endEntry({ usage }))] : [closed];
  }
  if (!open && freeSlots(config, state) <= 0) return [];
  const answers = answersTo(pauseOf(resultOf(record), record.call), record.newAnswers);
  return [inBackground(id, { type: "run", run, recovers: open && true, answers })];
}
