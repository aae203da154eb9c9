import type { ParentCall } from "../core/run/child.ts";
import type { Json } from "../core/types/messages.ts";
import type { Coordinator } from "../session/coordinator/coordinator.ts";
import type { Log } from "../session/log/log.ts";
import type { Wake } from "../session/scheduler/scheduler.ts";
import type { JobBudget, Workflow } from "./types.ts";

export type AnyWorkflow = Workflow<never, unknown, never>;

/** A job's fixed facts. */
export interface JobConfig {
  readonly workflow: AnyWorkflow;
  readonly coordinator: Coordinator;
  readonly id: string;
  readonly pollMs: number;
  /** Asks the scheduler, if there is one, to wake this job. */
  readonly wake?: Wake;
  /** The tool call that the job runs inside, if it does. */
  readonly parent?: ParentCall;

  // What a run needs that no caller is waiting for.
  readonly app?: (caller: Json | undefined) => unknown;
  readonly budget?: JobBudget;
  readonly maxRecoveries?: number;
  /** Keeps the platform from ending `work` with the request. */
  readonly keepAlive?: (work: Promise<unknown>) => void;
  readonly report?: (error: unknown) => void;
  /** It is a server's: its events are kept for followers, and its request may be ended with no clean-up. */
  readonly hosted?: boolean;
}

export const POLL_MS = 250;

export function readJobLog({ coordinator, id }: JobConfig): Promise<Log> {
  return coordinator.readLog(id, "job");
}
