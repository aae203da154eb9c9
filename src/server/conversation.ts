import { agentRules, mergeOptions, resolvedOptionsOf } from "../core/run/options.ts";
import type { Agent, Budget } from "../core/types/agent.ts";
import type { Awaitable, Dynamic } from "../core/types/context.ts";
import type { FileStore } from "../core/types/files.ts";
import type { Json } from "../core/types/messages.ts";
import type { Store } from "../core/types/store.ts";
import { noop } from "../core/util/abort.ts";
import {
  aCount,
  aFunction,
  anAmount,
  anObject,
  anything,
  aPositive,
  assertValid,
  orFunction,
  type Rule,
  type Rules,
} from "../core/util/check.ts";
import { attend } from "../session/attend.ts";
import { checkCompaction } from "../session/compaction/middleware.ts";
import { type BackgroundOptions, checkBackground, type SessionConfig } from "../session/config.ts";
import { aFileStore } from "../session/files/storage.ts";
import type { HostedRun } from "../session/host.ts";
import type { Log } from "../session/log/log.ts";
import { openRunOf } from "../session/log/state.ts";
import type { Wake } from "../session/scheduler/scheduler.ts";
import { type SessionOptions, sessionConfig } from "../session/session.ts";
import type { OnChange } from "./changes.ts";
import { type OnError, type Report, reporter } from "./replies.ts";

type BuildApp<App, Env, Caller> = (context: {
  readonly caller: Caller;
  readonly env: Env;
  readonly id: string;
}) => Awaitable<App>;

interface Common<App> {
  /** How many sends may wait behind a conversation's run, in one process. Default 8. */
  readonly maxQueued?: number;
  /** How often a run that keeps being cut off is carried on before it fails. Default 3. */
  readonly maxRecoveries?: number;
  /** The longest silence on an event stream. Default 10,000. */
  readonly heartbeatMs?: number;
  /** Limits each run, in place of the agent's budget. A function gets the run's context, with its `app`. */
  readonly budget?: Dynamic<Budget | undefined, App>;
  /** As on a session. */
  readonly background?: BackgroundOptions;
  /** As on a session. */
  readonly cacheBytes?: number;
  /** As on a session. */
  readonly compaction?: SessionOptions<App>["compaction"];
  /** Gets the real errors, which a page never sees. Default `console.error`. */
  readonly onError?: OnError;
}

/** The half of a server that runs the agent. `app` builds each run's app, and is required if the agent needs one. */
export type RunnerOptions<App, Env, Caller, Output> = Common<NoInfer<App>> & {
  readonly agent: Agent<App, Output>;
  readonly app?: BuildApp<NoInfer<App>, Env, Caller>;
  /**
   * What makes two callers the same one, such as `({ userId }) => userId`. Default: their JSON. With it, a steer joins
   * only a run of its own caller, even the run that is going on.
   */
  readonly callerKey?: (caller: NoInfer<Caller>) => unknown;
  /** Called when a conversation starts or stops running, when what waits in it changes, and when it is deleted. */
  readonly onChange?: OnChange<Env>;
} & (undefined extends App ? unknown : { readonly app: unknown });

export type Runner = RunnerOptions<unknown, unknown, unknown, unknown> & { readonly pollMs?: number };

export const runnerRules: Rules = {
  agent: anything,
  app: aFunction,
  callerKey: aFunction,
  onChange: aFunction,
  files: orFunction(aFileStore),
  budget: orFunction(anObject),
  maxQueued: aCount(0),
  maxRecoveries: aCount(0),
  heartbeatMs: aPositive,
  cacheBytes: anAmount,
  background: anything,
  compaction: anything,
  onError: aFunction,
};

export function checkRunner({ agent, compaction, budget, background }: Runner): void {
  mergeOptions(resolvedOptionsOf(agent, '"agent"'), { budget }, agentRules);
  if (compaction) checkCompaction(compaction);
  if (background !== undefined) checkBackground(background);
}

/** The value of an option that may be a function of `env`. */
export function resolveOption<Value extends object, Args extends unknown[]>(
  name: string,
  option: Value | ((...args: Args) => Value) | undefined,
  rule: Rule,
  ...args: Args
): Value | undefined {
  if (typeof option !== "function") return option;
  const made = option(...args);
  assertValid(`What "${name}" returns`, made, rule);
  return made;
}

/** What the platform gives a conversation or a job. */
export interface Platform {
  readonly store: Store;
  readonly files: FileStore | undefined;
  readonly env: unknown;
  readonly wake: Wake | undefined;
  /** Keeps the platform from ending `work` with the request. All that writes goes through it. */
  readonly keepAlive: (work: Promise<unknown>) => void;
  /** How many bytes of files a log may hold itself, where memory is short. */
  readonly maxInlineFileBytes?: number;
}

/** What one request needs in order to work on one conversation. */
export interface Conversation extends SessionConfig, Pick<Platform, "maxInlineFileBytes"> {
  readonly keepAlive: Platform["keepAlive"];
  readonly server: Runner;
  readonly report: Report;
  readonly app: (caller: Json | undefined) => unknown;
}

export function openConversation(server: Runner, platform: Platform, id: string): Conversation {
  const { agent, pollMs, cacheBytes, compaction, background, callerKey, budget, maxRecoveries, onError } = server;
  const { store, files, env, wake, keepAlive, maxInlineFileBytes } = platform;
  return {
    ...sessionConfig(agent, { store, id, files, pollMs, cacheBytes, compaction, background, callerKey }),
    hosted: true,
    server,
    budget,
    maxRecoveries,
    wake,
    keepAlive,
    maxInlineFileBytes,
    report: reporter(onError, id),
    app: (caller) => server.app?.({ caller, env, id }),
  };
}

/** Waits for `work`, which goes on even if the request is dropped. */
export function finish<T>({ keepAlive }: Conversation, work: Promise<T>): Promise<T> {
  keepAlive(work.catch(noop));
  return work;
}

/** Whether this process is working on the conversation, or waits to. */
export function isBusy({ coordinator, id }: Conversation): boolean {
  return coordinator.queue.tasks(id).length > 0;
}

/** Lets a run outlive its request. A run that was refused is not reported here: its request is told. */
export function detach({ keepAlive, report }: Conversation, { accepted, result }: HostedRun): void {
  keepAlive(
    accepted.then(
      () => result.catch(report),
      () => undefined,
    ),
  );
}

/** Reads the log, and first sets going what is due in it, such as the recovery of a run that is known to be dead. */
export async function recoverAndRead(conversation: Conversation): Promise<Log> {
  const { id, coordinator, report } = conversation;
  const log = await coordinator.readLog(id);
  const seemsDead = openRunOf(log.state) !== undefined && !coordinator.isRunning(log);
  await attend(conversation, log, { recovering: "expired" }).catch(report);
  // A dead run did not count as running, and its recovery does.
  if (seemsDead) await log.sync();
  return log;
}
