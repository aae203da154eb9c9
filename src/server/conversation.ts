import { AgentError } from "../core/error.ts";
import { resolvedOptionsOf } from "../core/run/options.ts";
import type { Agent } from "../core/types/agent.ts";
import type { Awaitable } from "../core/types/context.ts";
import type { Json } from "../core/types/messages.ts";
import type { Store } from "../core/types/store.ts";
import { aCount, aFunction, anything, aPositive, type Rules } from "../core/util/check.ts";
import { checkCompaction } from "../session/compaction/middleware.ts";
import type { SessionConfig } from "../session/config.ts";
import { type HostedRun, hostRun } from "../session/host.ts";
import type { Log } from "../session/log/log.ts";
import { openRunOf } from "../session/log/state.ts";
import { type SessionOptions, sessionConfig } from "../session/session.ts";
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
} & (undefined extends App ? unknown : { readonly app: unknown });

export type Runner = RunnerOptions<unknown, unknown, unknown, unknown> & { readonly pollMs?: number };

export const runnerRules: Rules = {
  agent: anything,
  app: aFunction,
  callerKey: aFunction,
  maxQueued: aCount(0),
  maxRecoveries: aCount(0),
  heartbeatMs: aPositive,
  compaction: anything,
  onError: aFunction,
};

export function checkRunner({ agent, compaction }: Runner): void {
  resolvedOptionsOf(agent, '"agent"');
  if (compaction) checkCompaction(compaction);
}

/** What one request needs in order to work on one conversation. */
export interface Conversation extends SessionConfig {
  readonly server: Runner;
  readonly report: Report;
  readonly app: (caller: Json | undefined) => unknown;
  /** Keeps the platform from ending `work` with the request. */
  readonly keepAlive: (work: Promise<unknown>) => void;
}

export function openConversation(
  server: Runner,
  store: Store,
  id: string,
  env: unknown,
  keepAlive: Conversation["keepAlive"],
): Conversation {
  const { agent, pollMs, compaction, callerKey, onError } = server;
  return {
    ...sessionConfig(agent, { store, id, pollMs, compaction, callerKey }),
    server,
    keepAlive,
    report: reporter(onError, id),
    app: (caller) => server.app?.({ caller, env, id }),
  };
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

/** Reads the log, and first carries on a run that is known to be dead. Only a lock can tell. */
export async function recoverAndRead(conversation: Conversation): Promise<Log> {
  const { id, coordinator, server, report } = conversation;
  const log = await coordinator.readLog(id);
  const open = openRunOf(log.state);
  if (!open || !coordinator.store.lock || isBusy(conversation)) return log;
  // Ending it through a recovery, and not a stop, is what spares a run that is alive after all.
  const giveUp = (): never => {
    throw new AgentError("recovery", `A run of session ${JSON.stringify(id)} was cut off too often, and was given up.`);
  };
  const app = open.recoveries < (server.maxRecoveries ?? 3) ? conversation.app : giveUp;
  const wasRunning = coordinator.isRunning(log);
  const recovery = hostRun(conversation, undefined, { goOn: "recover", app });
  detach(conversation, recovery);
  const recovered = await recovery.accepted.catch(report);
  // A run that died in this process did not count as running, and its recovery does.
  if (recovered && !wasRunning) await log.sync();
  return log;
}
