import { AgentError, configError, toAgentError } from "../../core/error.ts";
import { readInput } from "../../core/messages/read.ts";
import { mergeOptions, runRules } from "../../core/run/options.ts";
import { openRun, type Run } from "../../core/run/run.ts";
import type { RunOptions } from "../../core/types/agent.ts";
import type { Awaitable } from "../../core/types/context.ts";
import type { Event, Progress, RunResult } from "../../core/types/events.ts";
import type { Json } from "../../core/types/messages.ts";
import { after, noop, onAbort, unlessAborted } from "../../core/util/abort.ts";
import { isObject } from "../../core/util/json.ts";
import { closedHistory, waiting } from "../log/history.ts";
import { type Log, openLog } from "../log/log.ts";
import { toStored } from "./answers.ts";
import { type Ask, claim, runWithKey } from "./claim.ts";
import { type Driven, drive, endOf } from "./drive.ts";
import { locked, nudge, type Place } from "./place.ts";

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
  const outer = openRun(place.options, given ?? {}, { observe: hosting.observe });
  const { signal, runId, app } = outer.ctx;
  const log = openLog(place.store, place.id);
  let driven: Driven | undefined;

  async function hold(ask: Ask): Promise<RunResult | Progress | undefined> {
    await unlessAborted(signal, log.sync);
    // Middleware may refuse or redact the input, so then it is stored only once it has passed.
    const claimed = await claim(log, runId, ask, !outer.options.middleware.some(({ run }) => run));
    if (!claimed) {
      const earlier = runWithKey(log.state, ask.key);
      if (earlier) hosting.accepted?.(earlier, true);
      return undefined;
    }
    hosting.accepted?.(runId, false);
    nudge(place);
    let built = app;
    try {
      if (hosting.app) built = await unlessAborted(signal, () => hosting.app?.(log.state.last?.caller));
    } catch (error) {
      if (!signal.aborted) outer.stop(toAgentError(error, "hook", "Building the run's app"));
    }
    // Cut off before its input was stored, the run has left nothing to carry on.
    if (input === RECOVER && isEmpty(log)) return void (await log.commit(() => [endOf(undefined)]));
    driven = drive(place, log, outer, claimed, ask.input, built);
    return driven.stored.finally(() => nudge(place));
  }

  async function begin(): Promise<RunResult | Progress | undefined> {
    if (given?.history)
      throw configError('A session keeps its own history. Leave "history" out, or pass the messages as input.');
    if (given) outer.options = mergeOptions(place.options, given, runRules);
    const reads: Promise<unknown>[] = [];
    const { caller, key } = hosting;
    let ask: Ask = {};
    if (isObject(input) && "answers" in input) ask = { caller, key, answers: toStored(input.answers, reads) };
    else if (input !== RECOVER) ask = { caller, key, input: readInput(input, reads) };
    if (reads.length > 0) await Promise.all(reads);
    return locked(place, () => hold(ask), { signal, ifAvailable: input === RECOVER });
  }

  /** After a stop, a store that hangs is given up on: one grace after the loop has settled, or after the stop. */
  async function givenUp(): Promise<RunResult | Progress | undefined> {
    await new Promise<void>((resolve) => outer.cleanups.push(onAbort(signal, resolve)));
    const progress = await driven?.progress;
    await new Promise<void>((resolve) => {
      if (!finished) outer.cleanups.push(after(outer.options.abortGraceMs, resolve));
    });
    return progress;
  }

  let finished = false;
  async function finish(): Promise<RunResult | undefined> {
    let result: Partial<RunResult> | undefined;
    try {
      const work = begin();
      work.catch(noop);
      result = await Promise.race([work, givenUp()]);
    } catch (error) {
      if (!signal.aborted)
        outer.failure ??= toAgentError(error, "store", `Locking session ${JSON.stringify(place.id)}`);
    }
    finished = true;
    if (result || outer.failure || signal.aborted) {
      result ??= untouched(log);
      await outer.delivered();
      outer.emit({ ...endOf(result, outer.failure), pending: result.pending ?? [] });
    }
    await outer.close();
    if (!outer.failure) return result as RunResult | undefined;
    const { code, message } = outer.failure;
    const failed = { ...result, status: "failed", output: undefined };
    throw Object.defineProperty(new AgentError(code, message, outer.failure), "result", { value: failed });
  }

  return { run: outer, result: finish() };
}

function isEmpty({ state }: Log): boolean {
  return state.last?.from === state.messages.length && state.last.given.size === 0;
}

/** The result of a run that never began. */
function untouched({ state }: Log): RunResult {
  const usage = { input: 0, output: 0 };
  return {
    status: "aborted",
    text: "",
    messages: closedHistory(state),
    newMessages: [],
    pending: waiting(state),
    usage,
    steps: 0,
  };
}
