import type { Failure, Limit, Status } from "../core/types/events.ts";
import type { Json, Usage } from "../core/types/messages.ts";
import { toJson } from "../core/util/json.ts";
import type { RunRecord, State } from "./log/state.ts";

/** One run of a session, as its log tells it. */
export interface RunSummary<Output = unknown> {
  /** The `ctx.runId` that it had. */
  readonly id: string;
  /** `running` while it has no end, even if its process has died. `cut-off` once another run has taken over. */
  readonly status: Status | "failed" | "running" | "cut-off";
  /** In milliseconds since 1970. Absent for a run that an older release stored. */
  readonly startedAt?: number;
  readonly endedAt?: number;
  /** Set if it is the run of a background call, and not of the conversation. */
  readonly callId?: string;
  /** Who began its work, where a server has said. */
  readonly caller?: Json;
  /** Who sent the answers that it went on from, where a server has said. */
  readonly answeredBy?: Json;
  /** The id of the run whose work it carries on after a crash. That one's usage is counted here, and not there. */
  readonly recovers?: string;
  /** The id of the user's message that began its work. Runs that go on from answers or a crash have the same. */
  readonly inputId?: string;
  readonly usage: Usage;
  readonly limit?: Limit;
  readonly error?: Failure;
  /** The `output` of a completed run, after a trip through JSON. */
  readonly output?: Output;
}

/** Copies, since the records are shared with every other reader of the log. */
export function runsOf(state: State): RunSummary[] {
  let latestInput: string | undefined;
  const own = Array.from(state.runs.values(), (run) => {
    const inputId = run.hasInput ? (firstInput(state.runs.get(run.origin)) ?? firstInput(run)) : latestInput;
    latestInput = inputId ?? latestInput;
    return toJson({ ...summaryOf(state, run), inputId }) as unknown as RunSummary;
  });
  if (state.backgroundRuns.length === 0) return own;
  const ofCalls = state.backgroundRuns.map(({ callId, state: inner, run }) => {
    return toJson({ ...summaryOf(inner, inner.runs.get(run) as RunRecord), callId }) as unknown as RunSummary;
  });
  return [...own, ...ofCalls].sort((a, b) => (a.startedAt ?? 0) - (b.startedAt ?? 0));
}

function firstInput(run: RunRecord | undefined): string | undefined {
  return run?.settled.find(({ role }) => role === "user")?.id;
}

function summaryOf(state: State, run: RunRecord): RunSummary {
  const { id, startedAt, caller, answeredBy, recovers, end } = run;
  const begun = { id, startedAt, caller, answeredBy, recovers };
  if (end) {
    const { status, at: endedAt, usage, limit, error, output } = end;
    return { ...begun, status, endedAt, usage, limit, error, output };
  }
  const isLast = run === state.last;
  const usage = (isLast ? state.spent.get("")?.usage : run.usageWhenCutOff) ?? { input: 0, output: 0 };
  return { ...begun, usage, status: isLast ? "running" : run.stopped ? "aborted" : "cut-off" };
}
