import { AgentError } from "../core/error.ts";
import type { Json } from "../core/types/messages.ts";
import { deferred, noop } from "../core/util/abort.ts";
import { expiryEntries } from "./background/answers.ts";
import { callsToStart, type Recovering, startCall } from "./background/start.ts";
import { MAX_RECOVERIES, type SessionConfig } from "./config.ts";
import { dueRun, hasWork, nextDueTime } from "./due.ts";
import { type HostedRun, hostRun } from "./host.ts";
import { type BackgroundRecord, phaseOf } from "./log/background.ts";
import type { Log } from "./log/log.ts";
import { openRunOf, type State } from "./log/state.ts";
import { nextCheck, withCheck } from "./scheduler/scheduler.ts";

export interface AttendOptions {
  /** Whether to carry on work that is dead. Default "no". */
  readonly recovering?: Recovering;
  /** Leaves the conversation's own run alone, even if it is dead. */
  readonly onlyCalls?: boolean;
  /** Asks the scheduler for the next deadline. A mere read need not, since whoever stored the deadline has. */
  readonly reschedule?: boolean;
}

/**
 * Sets going all that the log says is due: expiries, background calls, a dead run, and runs for outcomes and scheduled
 * input. It resolves once that work is stored as begun, and is harmless to repeat, from any process.
 */
export async function attend(config: SessionConfig, log: Log, options: AttendOptions = {}): Promise<void> {
  const { recovering = "no", onlyCalls, reschedule } = options;
  const { state } = log;
  const next = reschedule && config.wake && nextDueTime(state);
  if (next) await config.wake?.(next);
  forgetStarters(config, state);
  if (state.unreported.size > 0) {
    const expire = (): Promise<void> => log.commit((current) => expiryEntries(current, config.options));
    if (expiryEntries(state, config.options).length > 0) await withCheck(config.wake, expire);
    await Promise.all(callsToStart(config, state, recovering).map((record) => launchCall(config, record, recovering)));
  }
  const isBusy = config.coordinator.queue.tasks(config.id).some(({ type }) => type === "run" || type === "recovery");
  if (isBusy) return;
  if (!openRunOf(state)) await startDueRun(config, state);
  else if (recovering !== "no" && !onlyCalls && config.coordinator.mayRecover(log)) await recoverRun(config, state);
}

/** What a scheduler's wake-up does. While anything is under way, it first asks for the next one. */
export async function handleWakeUp(config: SessionConfig): Promise<Log> {
  const log = await config.coordinator.readLog(config.id);
  // The next time is asked for first: one that falls due meanwhile then shows as work.
  const next = nextDueTime(log.state);
  if (next !== undefined) await config.wake?.(next);
  if (hasWork(config, log.state)) await config.wake?.(nextCheck());
  await attend(config, log, { recovering: "expired" });
  return log;
}

/** Resolves once nothing is left that can go on without an answer or a clock. */
export async function waitUntilIdle(config: SessionConfig): Promise<void> {
  const { coordinator, id, pollMs } = config;
  let changed = deferred();
  const unwatch = coordinator.watch(id, pollMs, () => changed.resolve());
  try {
    while (true) {
      const log = await coordinator.readLog(id);
      const isQueued = coordinator.queue.tasks(id).some(({ type }) => type === "run" || type === "recovery");
      if (!isQueued && !hasWork(config, log.state) && !coordinator.hasCallsHere(log.state)) return;
      await attend(config, log, { recovering: "expired" });
      await changed.promise;
      changed = deferred();
    }
  } finally {
    unwatch();
  }
}

/**
 * Whose agent and `app` do a piece of work. A server builds `app` from the stored caller. A plain session has only the
 * `app` of the call that began the work, so it leaves a server's work alone unless it was told to recover.
 */
function configFor(config: SessionConfig, caller: Json | undefined, resultId?: string): SessionConfig | undefined {
  if (config.hosted) return config;
  const starter = resultId && config.coordinator.starters.get(config.id)?.get(resultId);
  return starter || (caller === undefined || config.runsAnyCaller ? config : undefined);
}

/** A call that waits for an answer holds no memory: whoever answers brings an `app`. */
function forgetStarters({ coordinator: { starters }, id }: SessionConfig, state: State): void {
  const known = starters.get(id);
  for (const resultId of known?.keys() ?? []) {
    const record = state.unreported.get(`${resultId}.notice`);
    if (!record || phaseOf(record) === "waiting") known?.delete(resultId);
  }
  if (known?.size === 0) starters.delete(id);
}

async function launchCall(attending: SessionConfig, record: BackgroundRecord, recovering: Recovering): Promise<void> {
  const config = configFor(attending, record.caller, record.id);
  if (!config) return;
  const claimed = deferred();
  const done = startCall(config, record, recovering, claimed.resolve).then(async (changed) => {
    if (changed) await attend(config, await config.coordinator.readLog(config.id), { reschedule: true });
  });
  keepAlive(config, done);
  await Promise.race([claimed.promise, done]);
}

async function startDueRun(attending: SessionConfig, state: State): Promise<void> {
  const due = dueRun(attending, state);
  const config = due && configFor(attending, due.caller, due.resultId);
  if (!config) return;
  const { app, budget, hosted: heartbeat } = config;
  await detach(config, hostRun(config, undefined, { goOn: "due", caller: due.caller, app, budget, heartbeat }));
}

async function recoverRun(attending: SessionConfig, state: State): Promise<void> {
  const open = openRunOf(state);
  const config = open && configFor(attending, open.caller);
  if (!config) return;
  // Ending it through a recovery, and not a stop, is what spares a run that is alive after all.
  const giveUp = (): never => {
    throw new AgentError(
      "recovery",
      `A run of session ${JSON.stringify(config.id)} was cut off too often, and was given up.`,
    );
  };
  const app = open.recoveries < (config.maxRecoveries ?? MAX_RECOVERIES) ? config.app : giveUp;
  const { budget, hosted: heartbeat } = config;
  await detach(config, hostRun(config, undefined, { goOn: "recover", onlyIfDead: true, app, budget, heartbeat }));
}

/** Resolves once the run is in the log. A run that could not begin rejects here, and one that fails is reported. */
function detach(config: SessionConfig, { accepted, result }: HostedRun): Promise<unknown> {
  keepAlive(
    config,
    accepted.then(() => result, noop),
  );
  return accepted;
}

export function keepAlive(config: SessionConfig, work: Promise<unknown>): void {
  const reported = work.catch(config.report ?? noop);
  config.keepAlive?.(reported);
}
