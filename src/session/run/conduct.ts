import { configError, toAgentError } from "../../core/error.ts";
import { readInput } from "../../core/messages/read.ts";
import { mergeOptions, runRules } from "../../core/run/options.ts";
import { follow, openRun, type Run } from "../../core/run/run.ts";
import type { RunOptions } from "../../core/types/agent.ts";
import type { Awaitable } from "../../core/types/context.ts";
import type { Event, RunResult } from "../../core/types/events.ts";
import type { Json } from "../../core/types/messages.ts";
import { after, noop, onAbort, unlessAborted } from "../../core/util/abort.ts";
import { isObject, toJson } from "../../core/util/json.ts";
import { openLog } from "../log/log.ts";
import { toStored } from "./answers.ts";
import { type Ask, claim, runWithKey } from "./claim.ts";
import { closeRun, drive } from "./drive.ts";
import { enlist, type Local } from "./local.ts";
import { locked, nudge, type Place } from "./place.ts";
import { type Ended, endOf, failedWith, untouched, withCallsClosed } from "./result.ts";
import { letStoppedEnd } from "./stop.ts";
import { openWriter, type Writer } from "./writer.ts";

export const RECOVER: unique symbol = Symbol("recover");

/** What a server adds to a run. */
export interface Hosting {
  readonly caller?: Json;
  readonly key?: string;
  /** Builds `app` for the caller who began the work, which only the log knows. */
  readonly app?: (caller: Json | undefined) => Awaitable<unknown>;
  readonly observe?: (event: Event) => void;
  /** The run is in the log, and no event has been sent yet. With `joined`, it is the earlier run with the same key. */
  readonly accepted?: (run: string, joined: boolean) => void;
}

export interface Conducted {
  readonly run: Run;
  /** `undefined` if there was nothing to do. */
  readonly result: Promise<RunResult | undefined>;
}

/**
 * A run on a session, from the queue to the stored end. It has a `Run` of its own around the loop's, so that `end`
 * comes after the last write, and a stop or a failure is treated alike whether or not the loop has begun.
 */
export function conduct(place: Place, input: unknown, given: RunOptions | undefined, hosting: Hosting = {}): Conducted {
  const outer = openRun(place.options, { app: given?.app, onEvent: given?.onEvent }, { observe: hosting.observe });
  const { signal, runId } = outer.ctx;
  const log = openLog(place.store, place.id);
  let writer: Writer | undefined;
  const join = (): Local => enlist(place, runId, () => writer?.ended() || outer.stop());
  // A recovery that finds nothing to do is no run to stop.
  let local = input === RECOVER ? undefined : join();
  let release = noop;
  const released = new Promise<void>((resolve) => {
    release = resolve;
  });
  let opened = false;
  let looping: Promise<Ended | undefined> | undefined;
  let finished = false;

  /** All that the caller passed is copied before the first wait. */
  async function begin(): Promise<void> {
    if (given?.history)
      throw configError('A session keeps its own history. Leave "history" out, or pass the messages as input.');
    if (given) outer.options = mergeOptions(place.options, given, runRules);
    const reads: Promise<unknown>[] = [];
    const ask = readAsk(input, hosting, reads);
    follow(outer, given?.signal);
    if (reads.length > 0) await Promise.all(reads);
    try {
      // A write that never settles must not keep the lock. If it lands late, it can only do so where it was meant to.
      const work = (): Promise<void> => Promise.race([hold(ask).finally(() => local?.leave()), released]);
      await locked(place, work, { signal, ifAvailable: input === RECOVER });
    } catch (error) {
      if (!signal.aborted) throw error;
      // Stopped in the queue, it still gives the conversation.
      if (!opened) await log.sync();
    }
  }

  async function hold(ask: Ask): Promise<void> {
    await unlessAborted(signal, log.sync);
    opened = true;
    await letStoppedEnd(place, log, signal);
    const claimed = await claim(log, runId, ask, outer.options, () => !finished);
    if (!claimed) {
      const earlier = runWithKey(log.state, ask.key);
      return earlier ? hosting.accepted?.(earlier, true) : undefined;
    }
    // The claim landed after the run had been given up. Nothing may start now, and it only needs its end.
    if (finished) return closeRun(openWriter(log, claimed.record, noop), outer, undefined);
    hosting.accepted?.(runId, false);
    local ??= join();
    local.live = true;
    if (local.stopped) outer.stop();
    nudge(place);
    writer = openWriter(log, claimed.record, outer.stop);
    const app = hosting.app ? await appFor(claimed.record.caller) : outer.ctx.app;
    looping = drive({ place, log, writer, outer, claimed, app });
    await closeRun(writer, outer, await looping);
    nudge(place);
  }

  function appFor(caller: Json | undefined): Promise<unknown> {
    return unlessAborted(signal, () => hosting.app?.(caller)).catch((error) => {
      if (!signal.aborted) outer.stop(toAgentError(error, "hook", "Building the run's app"));
    });
  }

  /** After a stop, a store that hangs is given up on, one grace after the loop has settled. */
  async function givenUp(): Promise<void> {
    await new Promise<void>((resolve) => outer.cleanups.push(onAbort(signal, resolve)));
    await looping;
    if (finished) return;
    await new Promise<void>((resolve) => outer.cleanups.push(after(outer.options.abortGraceMs, resolve)));
  }

  async function finish(): Promise<RunResult | undefined> {
    const work = begin();
    await Promise.race([work, givenUp().then(() => finished || writer?.handOver())]).catch((error) => {
      outer.failure ??= toAgentError(error, "config", "Reading the input");
    });
    work.catch(noop);
    finished = true;
    local?.leave();
    release();
    let result = withCallsClosed(await looping, log.state, outer.options);
    // The store was given up on, so it may never hold the pause or the answer that the loop came to.
    if (result && signal.aborted && !log.state.runs.get(runId)?.end) {
      result = { ...result, status: "aborted", output: undefined, limit: undefined };
    }
    if (signal.aborted || (outer.failure && opened)) result ??= untouched(log.state, outer.options);
    if (result || outer.failure) {
      await outer.delivered();
      outer.emit({ ...endOf(result, outer.failure), pending: result?.pending ?? [] });
    }
    await outer.close();
    if (outer.failure) throw failedWith(outer.failure, result);
    return result as RunResult | undefined;
  }

  return { run: outer, result: finish() };
}

function readAsk(input: unknown, { caller, key }: Hosting, reads: Promise<unknown>[]): Ask {
  if (input === RECOVER) return {};
  const sender = { caller: caller === undefined ? caller : toJson(caller), key };
  return isObject(input) && "answers" in input
    ? { ...sender, answers: toStored(input.answers, reads) }
    : { ...sender, input: readInput(input, reads) };
}
