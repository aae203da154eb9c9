import { optionsOf } from "../core/agent.ts";
import { AgentError } from "../core/error.ts";
import type { Agent } from "../core/types/agent.ts";
import type { Awaitable } from "../core/types/context.ts";
import type { Json } from "../core/types/messages.ts";
import type { Store } from "../core/types/store.ts";
import { aCount, aFunction, anything, aPositive, type Rules } from "../core/util/check.ts";
import { checkCompaction } from "../session/compaction/middleware.ts";
import { type Host, type Hosted, host, type Standing } from "../session/host.ts";
import { type Session, type SessionOptions, session } from "../session/session.ts";
import type { Lanes } from "./lanes.ts";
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
} & (undefined extends App ? unknown : { readonly app: unknown });

export type Runner = RunnerOptions<unknown, unknown, unknown, unknown> & { readonly pollMs?: number };

export const runnerRules: Rules = {
  agent: anything,
  app: aFunction,
  maxQueued: aCount(0),
  maxRecoveries: aCount(0),
  heartbeatMs: aPositive,
  compaction: anything,
  onError: aFunction,
};

export function checkRunner({ agent, compaction }: Runner): void {
  optionsOf(agent, '"agent"');
  if (compaction) checkCompaction(compaction);
}

/** What one request needs in order to work on one conversation. */
export interface Conversation {
  readonly id: string;
  readonly options: Runner;
  readonly lanes: Lanes;
  readonly store: Store;
  readonly session: Session;
  readonly host: Host;
  readonly report: Report;
  readonly app: (caller: Json | undefined) => unknown;
  /** Keeps the platform from ending `work` with the request. */
  readonly keepAlive: (work: Promise<unknown>) => void;
}

export function openConversation(
  options: Runner,
  lanes: Lanes,
  id: string,
  env: unknown,
  keepAlive: Conversation["keepAlive"],
): Conversation {
  const { agent, pollMs, compaction, onError } = options;
  const store = lanes.storeFor(id);
  const opened = session(agent, { store, id, pollMs, compaction });
  return {
    id,
    options,
    lanes,
    store,
    keepAlive,
    session: opened,
    host: (opened as unknown as { [host]: Host })[host],
    report: reporter(onError, id),
    app: (caller) => options.app?.({ caller, env, id }),
  };
}

/** Lets a run outlive its request. A run that was refused is not reported here: its request is told. */
export function detach({ keepAlive, report }: Conversation, { accepted, result }: Hosted): void {
  keepAlive(
    accepted.then(
      () => result.catch(report),
      () => undefined,
    ),
  );
}

/** Gives the conversation's standing, and first carries on a run that is known to be dead. Only a lock can tell. */
export async function look(conversation: Conversation): Promise<Standing> {
  const { id, host, store, lanes, options, report } = conversation;
  const standing = await host.standing();
  if (standing.recoveries === undefined || !store.lock || lanes.tickets(id).length > 0) return standing;
  // Ending it through a recovery, and not a stop, is what spares a run that is alive after all.
  const giveUp = (): never => {
    throw new AgentError("recovery", `A run of session ${JSON.stringify(id)} was cut off too often, and was given up.`);
  };
  const app = standing.recoveries < (options.maxRecoveries ?? 3) ? conversation.app : giveUp;
  const recovery = host.recover({ app });
  detach(conversation, recovery);
  const recovered = await recovery.accepted.catch(report);
  // A run that died in this process did not count as running, and now does.
  return recovered && !standing.running ? host.standing() : standing;
}
