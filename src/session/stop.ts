import { after, type Cancel, noop, onAbort } from "../core/util/abort.ts";
import type { SessionConfig } from "./config.ts";
import { requestStop, type Task } from "./coordinator/queue.ts";
import { saveUnsaved } from "./coordinator/unsaved.ts";
import { endEntry } from "./journal/results.ts";
import { messageEntries } from "./log/entries.ts";
import { owedResults } from "./log/history.ts";
import type { Log } from "./log/log.ts";
import { openRunOf, type RunRecord } from "./log/state.ts";

/** A run that looks less often than this for its stop is not waited for. */
const LONGEST_POLL_MS = 1000;

/** The runs of this process, in the order of asking. A recovery that may find nothing to do is not one yet. */
export function localRuns({ coordinator, id }: SessionConfig): Task[] {
  return coordinator.queue
    .tasks(id)
    .filter(({ type, phase }) => type === "run" || (type === "recovery" && phase === "active"));
}

/** What runs in this process is halted before the first wait, so that a slow or failing store cannot keep it going. */
export async function stop(config: SessionConfig): Promise<boolean> {
  const { coordinator, id } = config;
  const compaction = coordinator.queue.tasks(id).find(({ type, phase }) => type === "compact" && phase === "active");
  const runs = localRuns(config);
  const current = runs.findLast(({ phase }) => phase === "active") ?? runs[0];
  const halted = current?.stopRequested ? undefined : current;
  for (const task of [compaction, halted]) if (task) requestStop(task);

  const log = await coordinator.readLog(id);
  const ahead = openRunOf(log.state);
  // The local run only waits behind another process's, which is the one to stop.
  if (halted?.phase === "waiting" && coordinator.store.lock && ahead && ahead.id !== halted.runId)
    halted.stopRequested = false;
  const haltedStatus = (): string | undefined => log.state.runs.get(halted?.runId ?? "")?.end?.status;

  /** The run that was halted may have made way for the next by now, and this stop is not for that one. */
  function target(): RunRecord | undefined {
    const open = openRunOf(log.state);
    if (!open || open.id === current?.runId) return open;
    const isLaterLocalRun = open.recoveries === 0 && localRuns(config).some(({ runId }) => runId === open.id);
    return isLaterLocalRun || haltedStatus() === "aborted" ? undefined : open;
  }

  await saveUnsaved(coordinator, log);
  const expired = coordinator.statusOf(log) === "expired";
  await log.commit(() => {
    const open = target();
    return open && !open.stopped ? [{ type: "stop", run: open.id }] : [];
  });
  if (!target())
    return compaction !== undefined || (halted !== undefined && (haltedStatus() ?? "aborted") === "aborted");
  coordinator.notifyWatchers(id);
  if (coordinator.store.lock || expired) await endIfDead(config, log);
  return true;
}

/** If the lock is free or the lease has run out, the stopped run is dead, and will never store its own end. */
async function endIfDead({ coordinator, id, options }: SessionConfig, log: Log): Promise<void> {
  await coordinator.runTask(id, { type: "close", ifAvailable: true }, () =>
    log.commit((state) =>
      openRunOf(state)?.stopped ? [...messageEntries(owedResults(state, options)), endEntry()] : [],
    ),
  );
}

/** With no lock to wait for, gives a run that was stopped elsewhere the time to see that and store its end. */
export async function waitForStoppedRun(config: SessionConfig, log: Log, signal?: AbortSignal): Promise<void> {
  const { coordinator, id, pollMs, options } = config;
  const isStopping = (): boolean => coordinator.statusOf(log) === "stopping";
  if (coordinator.store.lock || !isStopping()) return;
  const cancels: Cancel[] = [];
  await new Promise<void>((resolve) => {
    const check = (): unknown => log.sync().then(() => isStopping() || resolve(), noop);
    const longestMs = 2 * Math.min(pollMs, LONGEST_POLL_MS) + (coordinator.store.maxPollMs ?? 0) + options.abortGraceMs;
    cancels.push(coordinator.watch(id, pollMs, check), after(longestMs, resolve), onAbort(signal, resolve));
  });
  for (const cancel of cancels) cancel();
  signal?.throwIfAborted();
}
