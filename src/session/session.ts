import { resolvedOptionsOf } from "../core/run/options.ts";
import { streamOf } from "../core/run/stream.ts";
import type { Agent, OptionsArgument, RunOptions } from "../core/types/agent.ts";
import type { BackgroundCall } from "../core/types/background.ts";
import type { Awaitable } from "../core/types/context.ts";
import type { RunResult, RunStream } from "../core/types/events.ts";
import type { FileStore } from "../core/types/files.ts";
import type { Answer, FilePart, Input, Json, Message, Pending, UserMessage } from "../core/types/messages.ts";
import type { Store } from "../core/types/store.ts";
import { noop } from "../core/util/abort.ts";
import {
  aFunction,
  anAmount,
  anything,
  aPositive,
  aString,
  checkOptions,
  isFunction,
  type Rules,
} from "../core/util/check.ts";
import { handleWakeUp, waitUntilIdle } from "./attend.ts";
import { cancelCall, summaryOf } from "./background/control.ts";
import { compact } from "./compact.ts";
import { checkCompaction } from "./compaction/middleware.ts";
import type { CompactionOptions } from "./compaction/summary.ts";
import { type BackgroundOptions, checkBackground, type SessionConfig } from "./config.ts";
import { coordinatorOf } from "./coordinator/coordinator.ts";
import { aFileStore, readPart } from "./files/storage.ts";
import { hostOf } from "./host.ts";
import { closedHistory, waiting } from "./log/history.ts";
import { deleteSession, fork, rewind, steer } from "./operations.ts";
import { runInSession } from "./run.ts";
import { type RunSummary, runsOf } from "./runs.ts";
import { type ScheduledInput, schedule, unschedule } from "./schedule.ts";
import { aScheduler, type Scheduler, wakeThrough } from "./scheduler/scheduler.ts";
import { stop } from "./stop.ts";
import { checkId } from "./stores/arguments.ts";

/** The options of `session`: which conversation it is, and where and how it is kept. */
export interface SessionOptions<App = unknown> {
  readonly store: Store;
  /** Keeps the bytes of files out of the log. Messages then hold short references. */
  readonly files?: FileStore;
  /** Any string of 1 to 512 characters. */
  readonly id: string;
  /** How often a run looks for a stop from another process, on a store with no `watch`. Default 250. */
  readonly pollMs?: number;
  /** False turns automatic compaction off. */
  readonly compaction?: CompactionOptions<App> | false;
  /** How much memory the logs that were read from this store object may take. Default 24,000,000; 0 keeps none. */
  readonly cacheBytes?: number;
  readonly background?: BackgroundOptions;
  /** Wakes the session for deadlines and scheduled input, and to carry on work that has died. */
  readonly scheduler?: Scheduler;
  /** Sessions with the same agent and store may share a name, and so the scheduler's one listener. Default: the id. */
  readonly name?: string;
  /** Builds `app` for work that no call of this process began, such as a run that the scheduler starts. */
  readonly app?: (context: { readonly id: string; readonly caller: Json | undefined }) => Awaitable<App>;
  /** Gets the errors of work that no caller is waiting for. */
  readonly onError?: (error: unknown) => void;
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

/** What `session()` gives: a `Session`, with the methods that one of your own making need not have. */
export interface StoredSession<App = unknown, Output = unknown> extends Session<App, Output> {
  /**
   * Goes on from a run that failed, was stopped or met a limit, with no new input. Finished results stay, and calls
   * that never started run now. `undefined` if there is no such run.
   */
  readonly carryOn: <O = Output>(...rest: Rest<App, O>) => Promise<RunResult<O> | undefined>;
  /** Every run that the log has, the oldest first, those that a rewind has hidden included. */
  readonly runs: () => Promise<readonly RunSummary<Output>[]>;
  /** The conversation's background calls, the oldest first. */
  readonly background: () => Promise<readonly BackgroundCall[]>;
  /** Ends a background call. False if it has ended already, or there is none with this id. */
  readonly cancel: (callId: string) => Promise<boolean>;
  /** Resolves once nothing is left that can go on without an answer or a clock. */
  readonly idle: () => Promise<void>;
  /** Stores input that starts a run later, once. It needs a `scheduler`, and gives the input's name. */
  readonly schedule: (options: ScheduledInput) => Promise<string>;
  /** False if no input of that name is waiting for its time. */
  readonly unschedule: (name: string) => Promise<boolean>;
  /** Stops the run, and removes the conversation's files and its log. It can be repeated. */
  readonly delete: () => Promise<void>;
  /** The bytes of a file part of this conversation. `undefined` for a remote URL, and for a file that is missing. */
  readonly readFile: (part: FilePart) => Promise<Uint8Array | undefined>;
  readonly fork: (id: string) => Promise<StoredSession<App, Output>>;
}

const sessionRules: Rules = {
  store: [
    "a store, such as memoryStore()",
    (value) => isFunction((value as Store)?.read) && isFunction((value as Store).append),
  ],
  files: aFileStore,
  id: anything,
  pollMs: aPositive,
  cacheBytes: anAmount,
  background: anything,
  scheduler: aScheduler,
  name: aString,
  app: aFunction,
  onError: aFunction,
  compaction: anything,
};

/**
 * Keeps an agent's conversation in a store, so that it outlives a crash.
 *
 * @example
 * const conversation = session(assistant, { store: memoryStore(), id: "ada" });
 * await conversation.run("My name is Ada.");
 * const { text } = await conversation.run("What is my name?");
 */
export function session<App, Output>(
  agent: Agent<App, Output>,
  given: SessionOptions<NoInfer<App>>,
): StoredSession<App, Output> {
  checkOptions("the options of session()", given, sessionRules, ["store"]);
  if (given.compaction !== undefined && given.compaction !== false) checkCompaction(given.compaction);
  if (given.background !== undefined) checkBackground(given.background);
  const options = { ...given } as SessionOptions;
  return sessionFor((id) => plainConfig(agent, options, id), options.id) as StoredSession<App, Output>;
}

function plainConfig(agent: unknown, options: SessionOptions, id: string): SessionConfig {
  const { scheduler, name = id, app, onError } = options;
  const config = sessionConfig(agent, { ...options, id });
  const host = `session:${name}`;
  const report = onError && ((error: unknown) => void Promise.resolve(error).then(onError).catch(noop));
  scheduler?.listen(host, async (woken) => {
    try {
      await handleWakeUp(plainConfig(agent, options, woken));
    } catch (error) {
      report?.(error);
      throw error;
    }
  });
  return {
    ...config,
    wake: scheduler && wakeThrough(scheduler, host, id),
    app: app && ((caller) => app({ id, caller })),
    runsAnyCaller: app !== undefined,
    report,
  };
}

export function sessionConfig(
  agent: unknown,
  {
    store,
    files,
    id,
    pollMs = 250,
    compaction = {},
    cacheBytes,
    background,
    callerKey,
  }: SessionOptions & Pick<SessionConfig, "callerKey">,
): SessionConfig {
  const options = resolvedOptionsOf(agent, "The first argument of session()");
  checkId(id);
  if (cacheBytes !== undefined) coordinatorOf(store).cache.maxBytes = cacheBytes;
  return {
    options,
    coordinator: coordinatorOf(store),
    files,
    id,
    pollMs,
    compaction: compaction && { ...compaction },
    callerKey,
    background: background && { ...background },
  };
}

function sessionFor(configOf: (id: string) => SessionConfig, ownId: string): object {
  const config = configOf(ownId);
  const readState = async () => (await config.coordinator.readLog(config.id)).state;
  return Object.freeze({
    id: config.id,
    "~host": hostOf(config),
    run: (input: unknown, given?: RunOptions) => runInSession(config, input, given).result,
    resume: (answers: unknown, given?: RunOptions) => runInSession(config, { answers }, given).result,
    recover: (given?: RunOptions) => runInSession(config, undefined, given, { goOn: "recover" }).result,
    carryOn: (given?: RunOptions) => runInSession(config, undefined, given, { goOn: "carry-on" }).result,
    stream: (input: unknown, given?: RunOptions) =>
      streamOf((observe) => runInSession(config, input, given, { observe })),
    messages: async () => Object.freeze(closedHistory(await readState(), config.options)),
    pending: async () => waiting(await readState()),
    runs: async () => runsOf(await readState()),
    delete: () => deleteSession(config),
    steer: (input: unknown) => steer(config, input),
    stop: () => stop(config),
    background: async () => Array.from((await readState()).background.values(), summaryOf),
    cancel: (callId: string) => cancelCall(config, callId),
    idle: () => waitUntilIdle(config),
    schedule: (options: ScheduledInput) => schedule(config, options),
    unschedule: (name: string) => unschedule(config, name),
    readFile: (part: FilePart) => readPart(config, part),
    rewind: (messageId: string) => rewind(config, messageId),
    compact: (given?: RunOptions) => compact(config, given),
    async fork(id: string) {
      checkId(id);
      await fork(config, id);
      return sessionFor(configOf, id);
    },
  });
}
