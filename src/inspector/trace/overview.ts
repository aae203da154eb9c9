import { textOf } from "../../core/messages/read.ts";
import type { Pending } from "../../core/types/messages.ts";
import { waiting } from "../../session/log/history.ts";
import type { State } from "../../session/log/state.ts";
import { jobOf } from "../../workflow/log/state.ts";
import { summaryOf } from "../../workflow/log/view.ts";
import { timeOf } from "../format.ts";
import { hasFailed, rowsOf, type Span, type Turn } from "./spans.ts";

/** What a list says of a log. */
export interface Overview {
  readonly status: string;
  /** A conversation's first words, or a job's workflow. */
  readonly title: string;
  /** What waits for a person. */
  readonly waits: readonly string[];
  /** What waits for a clock or for a run. */
  readonly later: readonly string[];
  /** Failed runs, steps and calls, the oldest first. */
  readonly failures: readonly Span[];
}

export function overviewOf(kind: "conversation" | "job", state: State, turns: readonly Turn[]): Overview {
  const failures = turns.flatMap(({ spans }) => rowsOf(spans).flatMap(({ span }) => (hasFailed(span) ? span : [])));
  return { failures, ...(kind === "job" ? ofJob(state) : ofConversation(state)) };
}

function ofConversation(state: State): Omit<Overview, "failures"> {
  const { last, messages, schedule, steers, unreported } = state;
  const waits = waiting(state).map(waitOf);
  const later = [
    ...Array.from(schedule.values(), ({ name, runAt }) => `scheduled input ${name}, at ${timeOf(runAt)}`),
    ...steers.map(({ message }) => `steered input: ${textOf(message)}`),
    ...Array.from(unreported.values(), ({ call }) => `the outcome of ${call.name}`),
  ];
  const ofRun = last ? (last.end?.status ?? "running") : "idle";
  const status = waits.length > 0 && ofRun !== "running" && ofRun !== "failed" ? "waiting" : ofRun;
  return { status, waits, later, title: textOf(messages.find(({ role }) => role === "user")) };
}

function ofJob(state: State): Omit<Overview, "failures"> {
  const { status, waits: open, pending } = summaryOf(state);
  const waits = [
    ...open.flatMap(({ name, sleep, until }) => (sleep ? [] : `a value for ${name}${deadline(until)}`)),
    ...pending.map(waitOf),
  ];
  const later = open.flatMap(({ name, sleep, until }) => (sleep ? `the sleep ${name}${deadline(until)}` : []));
  const title = String(jobOf(state).begin?.name ?? "");
  return { status: status === "paused" && waits.length > 0 ? "waiting" : status, waits, later, title };
}

function waitOf({ type, call, expiresAt }: Pending): string {
  return `${type === "approval" ? "approval of" : "a result for"} ${call.name}${deadline(expiresAt)}`;
}

function deadline(at: number | undefined): string {
  return at === undefined ? "" : `, until ${timeOf(at)}`;
}
