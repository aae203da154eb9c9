import { after, noop, onAbort } from "../../core/util/abort.ts";
import { type Log, openLog } from "../log/log.ts";
import { openRunOf, type RunRecord } from "../log/state.ts";
import { closingEntries } from "./claim.ts";
import { localsOf } from "./local.ts";
import { locked, nudge, type Place, watch } from "./place.ts";
import { endOf } from "./result.ts";
import { isStranded, landStranded } from "./stranded.ts";

/** A run that looks less often than this for its stop is not waited for. */
const LONGEST_POLL_MS = 1000;

/** What runs in this process is halted before the first wait, so that a slow or failing store cannot keep it going. */
export async function stop(place: Place): Promise<boolean> {
  const locals = localsOf(place);
  const compaction = locals.find(({ run }) => run === undefined);
  const runs = locals.filter(({ run }) => run !== undefined);
  const current = runs.findLast(({ live }) => live) ?? runs[0];
  const halted = current?.stopped ? undefined : current;
  compaction?.stop();
  halted?.stop();

  const log = openLog(place.store, place.id);
  await log.sync();
  const ahead = openRunOf(log.state);
  // It only waits behind another process's run, which is the one to stop.
  if (halted && !halted.live && place.store.lock && ahead && ahead.id !== halted.run) halted.stopped = false;
  const haltedEnd = (): string | undefined => log.state.runs.get(halted?.run ?? "")?.end?.status;

  /** The run that was halted may have made way for the next by now, and this stop is not for that one. */
  function target(): RunRecord | undefined {
    const open = openRunOf(log.state);
    if (!open || open.id === current?.run) return open;
    const ours = open.recoveries === 0 && localsOf(place).some(({ run }) => run === open.id);
    return ours || haltedEnd() === "aborted" ? undefined : open;
  }

  await landStranded(log);
  await log.commit(() => {
    const open = target();
    return open && !open.stopped ? [{ type: "stop", run: open.id }] : [];
  });
  if (!target()) return compaction !== undefined || (halted !== undefined && (haltedEnd() ?? "aborted") === "aborted");
  nudge(place);
  // If the lock is free, the run is dead and will never read its stop.
  const close = (): Promise<void> =>
    log.commit((state) => (openRunOf(state)?.stopped ? [...closingEntries(state, place.options), endOf()] : []));
  if (place.store.lock) await locked(place, close, { ifAvailable: true });
  return true;
}

/** With no lock to wait for, gives a run that was stopped elsewhere the time to see that and write its last words. */
export async function letStoppedEnd(place: Place, log: Log, signal?: AbortSignal): Promise<void> {
  const ending = (): boolean => openRunOf(log.state)?.stopped === true && !isStranded(log);
  if (place.store.lock || !ending()) return;
  const cleanups: (() => void)[] = [];
  await new Promise<void>((resolve) => {
    const look = (): unknown => log.sync().then(() => ending() || resolve(), noop);
    const patience = 2 * Math.min(place.pollMs, LONGEST_POLL_MS) + place.options.abortGraceMs;
    cleanups.push(watch(place, look), after(patience, resolve), onAbort(signal, resolve));
  });
  for (const cleanup of cleanups) cleanup();
  signal?.throwIfAborted();
}
