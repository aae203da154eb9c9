import type { Awaitable } from "../core/types/context.ts";
import type { Event, RunResult } from "../core/types/events.ts";
import type { Json, Message, Pending } from "../core/types/messages.ts";
import { noop } from "../core/util/abort.ts";
import { settledHistory, waiting } from "./log/history.ts";
import type { Log } from "./log/log.ts";
import { openRunOf } from "./log/state.ts";
import { read, rewind, steer } from "./operations.ts";
import { runWithKey } from "./run/claim.ts";
import { conduct, RECOVER } from "./run/conduct.ts";
import { dropFeeds, openFeed } from "./run/feed.ts";
import { type FollowOptions, follow, type Sent } from "./run/follow.ts";
import { locked, nudge, type Place } from "./run/place.ts";
import { letStoppedEnd, stop } from "./run/stop.ts";
import { isStranded, strandedIn } from "./run/stranded.ts";

/** The key of a session's `Host`. */
export const host: unique symbol = Symbol.for("isolane.host");

export interface HostedOptions {
  /** Stored with the run. */
  readonly caller?: Json;
  /** A second send with the same key starts nothing, and is accepted as the first one's run. */
  readonly key?: string;
  /** Gets the caller who began the work, also when another answers or recovers it. */
  readonly app?: (caller: Json | undefined) => Awaitable<unknown>;
  readonly signal?: AbortSignal;
}

export interface Hosted {
  /** The id of the run to follow, once it is in the log; `undefined` if none began. Rejects if it is refused. */
  readonly accepted: Promise<string | undefined>;
  /** Never left unhandled. `undefined` if no run began. */
  readonly result: Promise<RunResult | undefined>;
}

export interface Standing {
  /** Only what has settled: a call that is running has no result yet. */
  readonly messages: readonly Message[];
  readonly pending: readonly Pending[];
  /** The log has a run with no end and no stop. It may have been cut off, but not in this process. */
  readonly running: boolean;
  /** Set while the log has a run with no end: how many times it has been recovered. */
  readonly recoveries: number | undefined;
}

/** A seam: what a server or an in-page chat needs of a session, where runs outlive those who watch them. */
export interface Host {
  standing(): Promise<Standing>;
  runWithKey(key: string): Promise<string | undefined>;
  /** `input` is a run's input, or `{ answers }`. */
  send(input: unknown, options?: HostedOptions): Hosted;
  recover(options?: HostedOptions): Hosted;
  follow(options?: FollowOptions): AsyncGenerator<Sent[], void, undefined>;
  /** These two are a session's, and go on from `log` if the caller has read it already. */
  steer(input: unknown, log?: Log): Promise<boolean>;
  rewind(messageId: string, log?: Log): Promise<Message>;
  /** Stops the run, waits for it, and deletes the log. */
  delete(): Promise<void>;
}

export function hostOf(place: Place): Host {
  function send(input: unknown, { signal, ...options }: HostedOptions = {}): Hosted {
    let publish: (event: Event) => void = noop;
    let accept: (run: string | undefined) => void = noop;
    const begun = new Promise<string | undefined>((resolve) => {
      accept = resolve;
    });
    const { result } = conduct(
      place,
      input,
      { signal },
      {
        ...options,
        observe: (event) => publish(event),
        accepted(run, joined) {
          if (!joined) publish = openFeed(run);
          accept(run);
        },
      },
    );
    const accepted = Promise.race([begun, result.then(() => undefined)]);
    accepted.catch(noop);
    return { accepted, result };
  }

  return {
    send,
    recover: (options) => send(RECOVER, options),
    follow: (options = {}) => follow(place, options),
    steer: (input, log) => steer(place, input, log),
    rewind: (messageId, log) => rewind(place, messageId, log),
    runWithKey: async (key) => runWithKey((await read(place)).state, key),
    async standing() {
      const log = await read(place);
      const { state } = log;
      const open = openRunOf(state);
      return {
        messages: settledHistory(state),
        pending: waiting(state),
        running: open?.stopped === false && !isStranded(log),
        recoveries: open?.recoveries,
      };
    },
    async delete() {
      // A damaged log cannot be stopped, and must still be deletable.
      await stop(place).catch(noop);
      await locked(place, async () => {
        const log = await read(place).catch(noop);
        if (log) {
          await letStoppedEnd(place, log);
          dropFeeds(log.state.runs.keys());
        }
        await place.store.delete(place.id);
        strandedIn(place.store).delete(place.id);
      });
      nudge(place);
    },
  };
}
