import { optionsOf } from "../core/agent.ts";
import { streamOf } from "../core/run/stream.ts";
import type { Agent, OptionsArgument, RunOptions } from "../core/types/agent.ts";
import type { RunResult, RunStream } from "../core/types/events.ts";
import type { Answer, Input, Message, Pending, UserMessage } from "../core/types/messages.ts";
import type { Store } from "../core/types/store.ts";
import { anything, aPositive, checkOptions, isFunction, type Rules } from "../core/util/check.ts";
import { checkCompaction } from "./compaction/middleware.ts";
import type { CompactionOptions } from "./compaction/summary.ts";
import { host, hostOf } from "./host.ts";
import { closedHistory, waiting } from "./log/history.ts";
import { compact, fork, read, rewind, steer } from "./operations.ts";
import { conduct, RECOVER } from "./run/conduct.ts";
import type { Place } from "./run/place.ts";
import { stop } from "./run/stop.ts";
import { checkId } from "./stores/arguments.ts";

export interface SessionOptions<App = unknown> {
  readonly store: Store;
  /** Any string of 1 to 512 characters. */
  readonly id: string;
  /** How often a run looks for a stop from another process, on a store with no `watch`. Default 250. */
  readonly pollMs?: number;
  /** False turns automatic compaction off. */
  readonly compaction?: CompactionOptions<App> | false;
}

/** With `always`, an approval stands for every later call of that tool in this session. */
export type SessionAnswer = Answer & { readonly always?: boolean };

type Rest<App, Output> = OptionsArgument<App, RunOptions<App, Output> & { readonly history?: undefined }>;

/** A conversation in a store. It holds no state itself: any number of these, in any process, may stand for one id. */
export interface Session<App = unknown, Output = unknown> {
  readonly id: string;
  readonly run: <O = Output>(input: Input, ...rest: Rest<App, O>) => Promise<RunResult<O>>;
  readonly stream: <O = Output>(
    input: Input | { readonly answers: readonly SessionAnswer[] },
    ...rest: Rest<App, O>
  ) => RunStream<O>;
  readonly resume: <O = Output>(answers: readonly SessionAnswer[], ...rest: Rest<App, O>) => Promise<RunResult<O>>;
  /** Carries on a run that was cut off. `undefined` if there is none. */
  readonly recover: <O = Output>(...rest: Rest<App, O>) => Promise<RunResult<O> | undefined>;
  /** Always a valid history: a call with no result yet has the one that it would be left with if its run died now. */
  readonly messages: () => Promise<readonly Message[]>;
  readonly pending: () => Promise<readonly Pending[]>;
  /** Adds input at the next turn's boundary. False if no run is going on, and so it waits for the next one. */
  readonly steer: (input: Input) => Promise<boolean>;
  /** Stops the current run, in whichever process. False if there is none. */
  readonly stop: () => Promise<boolean>;
  /** Takes back a user's message and all after it, and gives that message, to be edited or sent again. */
  readonly rewind: (messageId: string) => Promise<UserMessage>;
  /** Copies the conversation to an unused id. */
  readonly fork: (id: string) => Promise<Session<App, Output>>;
  /** Summarises all but the latest exchange. False if there is nothing older. */
  readonly compact: (...rest: Rest<App, unknown>) => Promise<boolean>;
}

const sessionRules: Rules = {
  store: [
    "a store, such as memoryStore()",
    (value) => isFunction((value as Store)?.read) && isFunction((value as Store).append),
  ],
  id: anything,
  pollMs: aPositive,
  compaction: anything,
};

export function session<App, Output>(
  agent: Agent<App, Output>,
  given: SessionOptions<NoInfer<App>>,
): Session<App, Output> {
  const options = optionsOf(agent, "The first argument of session()");
  checkOptions("the options of session()", given, sessionRules, ["store"]);
  const { store, id, pollMs = 250, compaction = {} } = given;
  if (compaction !== false) checkCompaction(compaction);
  return build({ options, store, id, pollMs, compaction: compaction && { ...compaction } }) as Session<App, Output>;
}

function build(place: Place): object {
  checkId(place.id);
  return Object.freeze({
    id: place.id,
    [host]: hostOf(place),
    run: (input: unknown, given?: RunOptions) => conduct(place, input, given).result,
    resume: (answers: unknown, given?: RunOptions) => conduct(place, { answers }, given).result,
    recover: (given?: RunOptions) => conduct(place, RECOVER, given).result,
    stream: (input: unknown, given?: RunOptions) =>
      streamOf((observe) => {
        const { run, result } = conduct(place, input, given, { observe });
        return { result: result as Promise<RunResult>, abort: (reason) => run.stop(undefined, reason) };
      }),
    messages: async () => Object.freeze(closedHistory((await read(place)).state, place.options)),
    pending: async () => waiting((await read(place)).state),
    steer: (input: unknown) => steer(place, input),
    stop: () => stop(place),
    rewind: (messageId: string) => rewind(place, messageId),
    compact: (given?: RunOptions) => compact(place, given),
    async fork(id: string) {
      const copy = build({ ...place, id });
      await fork(place, id);
      return copy;
    },
  });
}
