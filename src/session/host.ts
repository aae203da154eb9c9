import type { Budget } from "../core/types/agent.ts";
import type { BackgroundCall } from "../core/types/background.ts";
import type { Dynamic } from "../core/types/context.ts";
import type { Event, Failure, Limit, RunResult, Status } from "../core/types/events.ts";
import type { Json, Message, Pending } from "../core/types/messages.ts";
import { deferred, noop } from "../core/util/abort.ts";
import { newId } from "../core/util/id.ts";
import { summaryOf } from "./background/control.ts";
import type { SessionConfig } from "./config.ts";
import { type FollowOptions, follow, type SentEvent } from "./follow.ts";
import type { JournalOptions } from "./journal/session-journal.ts";
import { canCarryOn } from "./log/carry-on.ts";
import { waiting } from "./log/history.ts";
import type { Log } from "./log/log.ts";
import { runInSession } from "./run.ts";
import { cursorOf, type MessageWindow, type WindowOptions, windowOf } from "./window.ts";

export interface HostedOptions extends Omit<JournalOptions, "runId" | "onAccepted" | "onWorkDue"> {
  readonly signal?: AbortSignal;
  /** In place of the agent's. A function gets the run's context, once `app` has been built. */
  readonly budget?: Dynamic<Budget | undefined>;
}

/** A run that outlives those who watch it. */
export interface HostedRun {
  /** The id of the run to follow, once it is in the log; `undefined` if none began. Rejects if it is refused. */
  readonly accepted: Promise<string | undefined>;
  /** Never left unhandled. `undefined` if no run began. */
  readonly result: Promise<RunResult | undefined>;
}

export interface LastRun {
  readonly id: string;
  /** Absent until it ends. */
  readonly status?: Status | "failed";
  readonly limit?: Limit;
  readonly error?: Failure;
  readonly output?: Json;
  readonly canCarryOn: boolean;
}

export interface SessionSnapshot {
  /** Only what has settled: a call that is running has no result yet. */
  readonly messages: readonly Message[];
  readonly pending: readonly Pending[];
  /** The log has a run with no end and no stop. It may have been cut off, but not in this process. */
  readonly running: boolean;
  /** Steered input that has not joined a run yet. */
  readonly steers?: readonly Message[];
  /** The background calls whose outcome has not entered the conversation yet. */
  readonly background?: readonly BackgroundCall[];
}

/** Starts a run whose events are buffered for followers. `input` is a run's input, or `{ answers }`. */
export function hostRun(
  config: SessionConfig,
  input: unknown,
  { signal, budget, ...options }: HostedOptions = {},
): HostedRun {
  const runId = newId();
  const begun = deferred<string>();
  let publish: (event: Event) => void = noop;
  function onAccepted(id: string): void {
    if (id === runId) publish = config.coordinator.events.open(id);
    begun.resolve(id);
  }
  const observe = (event: Event): void => publish(event);
  const { result } = runInSession(
    config,
    input,
    { signal, budget: budget as Budget },
    { ...options, runId, onAccepted, observe },
  );
  const accepted = Promise.race([begun.promise, result.then(() => undefined)]);
  accepted.catch(noop);
  return { accepted, result };
}

/** A snapshot of part of the conversation, with what it takes to keep that part up to date. */
export interface WindowSnapshot extends SessionSnapshot, MessageWindow {
  /** The id of the log's first entry, or `null` if nothing is stored. */
  readonly log: string | null;
  readonly cursor: string;
  readonly lastRun: LastRun | undefined;
}

export function snapshotOf(config: SessionConfig, log: Log): SessionSnapshot {
  return { messages: windowOf(log).messages, ...statusOf(config, log) };
}

export function windowSnapshotOf(config: SessionConfig, log: Log, window?: WindowOptions): WindowSnapshot {
  const place = { log: log.id0 ?? null, cursor: cursorOf(log) };
  return { ...windowOf(log, window), ...statusOf(config, log), ...place, lastRun: lastRunOf(log) };
}

function statusOf({ coordinator }: SessionConfig, log: Log): Omit<SessionSnapshot, "messages"> {
  const { steers, unreported } = log.state;
  return {
    ...(unreported.size > 0 && { background: Array.from(unreported.values(), summaryOf) }),
    pending: waiting(log.state),
    running: coordinator.isRunning(log),
    ...(steers.length > 0 && { steers: steers.map(({ message }) => message) }),
  };
}

export function lastRunOf({ state }: Log): LastRun | undefined {
  if (!state.last) return undefined;
  const { status, limit, error, output } = state.last.end ?? {};
  return { id: state.last.id, status, limit, error, output, canCarryOn: canCarryOn(state) };
}

/** What a chat in the page needs of a session. It is handed over with the session, so the client imports none of this. */
export interface SessionHost {
  /** Only then can a recovery tell a dead run from one that is going on elsewhere. */
  readonly hasLock: boolean;
  snapshot(window?: WindowOptions): Promise<WindowSnapshot>;
  send(input: unknown, options?: HostedOptions): HostedRun;
  follow(options?: FollowOptions): AsyncGenerator<SentEvent[], void, undefined>;
}

export function hostOf(config: SessionConfig): SessionHost {
  return {
    hasLock: config.coordinator.store.lock !== undefined,
    snapshot: async (window) => windowSnapshotOf(config, await config.coordinator.readLog(config.id), window),
    send: (input, options) => hostRun(config, input, options),
    follow: (options = {}) => follow(config, options),
  };
}
