import { checkedBudget, type Options } from "../core/run/options.ts";
import type { Budget } from "../core/types/agent.ts";
import type { Dynamic } from "../core/types/context.ts";
import type { FileStore } from "../core/types/files.ts";
import type { Json } from "../core/types/messages.ts";
import { aCount, anObject, checkOptions } from "../core/util/check.ts";
import type { CompactionOptions } from "./compaction/summary.ts";
import type { Coordinator } from "./coordinator/coordinator.ts";
import type { Wake } from "./scheduler/scheduler.ts";

/** A session's fixed facts. */
export interface SessionConfig {
  /** The agent's. */
  readonly options: Options;
  readonly coordinator: Coordinator;
  readonly id: string;
  readonly files?: FileStore;
  readonly pollMs: number;
  readonly compaction: CompactionOptions<never> | false;
  /** What makes two callers the same one. Default: their JSON. */
  readonly callerKey?: (caller: Json | undefined) => unknown;
  readonly background?: BackgroundOptions;
  /** Asks the scheduler, if there is one, to wake this conversation. */
  readonly wake?: Wake;

  // What work needs that no caller is waiting for.
  readonly app?: (caller: Json | undefined) => unknown;
  /** In place of the agent's. */
  readonly budget?: Dynamic<Budget | undefined>;
  readonly maxRecoveries?: number;
  /** Keeps the platform from ending `work` with the request. */
  readonly keepAlive?: (work: Promise<unknown>) => void;
  readonly report?: (error: unknown) => void;
  /** It is a server's, whose `app` is built from the stored caller, and whose request may be ended with no clean-up. */
  readonly hosted?: boolean;
  /** It is a plain session that was told to go on with work, whoever began it. */
  readonly runsAnyCaller?: boolean;
}

export const MAX_RECOVERIES = 3;
export const MAX_CHAIN = 5;

/** Limits on a conversation's background calls. */
export interface BackgroundOptions {
  /** How many run at once. The rest queue. Default 4. */
  readonly concurrency?: number;
  /** For each call, with its sub-agents. Default: a run's. */
  readonly budget?: Budget;
  /** How many outcomes in a row may lead to further calls with no word from a person. Default 5. */
  readonly maxChain?: number;
}

export function checkBackground(options: BackgroundOptions): void {
  checkOptions('"background"', options, { concurrency: aCount(1), budget: anObject, maxChain: aCount(1) });
  if (options.budget) checkedBudget(options.budget);
}
