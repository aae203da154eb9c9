import type { Event, RunResult } from "../core/types/events.ts";
import type { Message, Pending } from "../core/types/messages.ts";
import { deferred, noop } from "../core/util/abort.ts";
import { newId } from "../core/util/id.ts";
import type { SessionConfig } from "./config.ts";
import { type FollowOptions, follow, type SentEvent } from "./follow.ts";
import type { JournalOptions } from "./journal/session-journal.ts";
import { settledHistory, waiting } from "./log/history.ts";
import type { Log } from "./log/log.ts";
import { runInSession } from "./run.ts";

export interface HostedOptions extends Pick<JournalOptions, "goOn" | "caller" | "key" | "app" | "heartbeat"> {
  readonly signal?: AbortSignal;
}

/** A run that outlives those who watch it. */
export interface HostedRun {
  /** The id of the run to follow, once it is in the log; `undefined` if none began. Rejects if it is refused. */
  readonly accepted: Promise<string | undefined>;
  /** Never left unhandled. `undefined` if no run began. */
  readonly result: Promise<RunResult | undefined>;
}

export interface SessionSnapshot {
  /** Only what has settled: a call that is running has no result yet. */
  readonly messages: readonly Message[];
  readonly pending: readonly Pending[];
  /** The log has a run with no end and no stop. It may have been cut off, but not in this process. */
  readonly running: boolean;
  /** Steered input that has not joined a run yet. */
  readonly steers?: readonly Message[];
}

/** Starts a run whose events are buffered for followers. `input` is a run's input, or `{ answers }`. */
export function hostRun(config: SessionConfig, input: unknown, { signal, ...options }: HostedOptions = {}): HostedRun {
  const runId = newId();
  const begun = deferred<string>();
  let publish: (event: Event) => void = noop;
  function onAccepted(id: string): void {
    if (id === runId) publish = config.coordinator.events.open(id);
    begun.resolve(id);
  }
  const observe = (event: Event): void => publish(event);
  const { result } = runInSession(config, input, { signal }, { ...options, runId, onAccepted, observe });
  const accepted = Promise.race([begun.promise, result.then(() => undefined)]);
  accepted.catch(noop);
  return { accepted, result };
}

export function snapshotOf({ coordinator }: SessionConfig, log: Log): SessionSnapshot {
  const { state } = log;
  return {
    messages: settledHistory(state),
    pending: waiting(state),
    running: coordinator.isRunning(log),
    ...(state.steers.length > 0 && { steers: state.steers.map(({ message }) => message) }),
  };
}

/** What a chat in the page needs of a session. It is handed over with the session, so the client imports none of this. */
export interface SessionHost {
  snapshot(): Promise<SessionSnapshot>;
  send(input: unknown, options?: HostedOptions): HostedRun;
  follow(options?: FollowOptions): AsyncGenerator<SentEvent[], void, undefined>;
}

export function hostOf(config: SessionConfig): SessionHost {
  return {
    snapshot: async () => snapshotOf(config, await config.coordinator.readLog(config.id)),
    send: (input, options) => hostRun(config, input, options),
    follow: (options = {}) => follow(config, options),
  };
}
