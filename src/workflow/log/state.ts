import { AgentError, messageOf } from "../../core/error.ts";
import { agentPathOf } from "../../core/messages/results.ts";
import type { CheckedAnswer } from "../../core/tools/answers.ts";
import type { Json, Pending } from "../../core/types/messages.ts";
import { memo } from "../../core/util/memo.ts";
import type { State } from "../../session/log/state.ts";
import type { JobStep, JobSummary } from "../types.ts";
import type { BeginEntry, EndingEntry, JobEntry, OutcomeEntry } from "./entries.ts";

export interface Outcome extends OutcomeEntry {
  /** Its place among the job's outcomes. */
  readonly order: number;
  readonly at: number;
}

/** One step, agent, wait or sleep, as the log tells it. */
export interface StepRecord {
  readonly name: string;
  readonly type: JobStep["type"];
  /** The id of its first entry: its idempotency key, and the key of an agent's thread. */
  readonly key: string;
  readonly startedAt: number;
  phase: "queued" | "running" | "waiting" | "closed" | "settled";
  attempts: number;
  /** The tries that have thrown, since the job was last retried. */
  throws: number;
  /** The job was retried for it, and it has not started since. */
  retried?: boolean;
  outcome?: Outcome;
  until?: number;
  data?: Json;
  /** What an agent paused for, and the answers to that by call id. */
  asked?: { readonly pending: readonly Pending[]; readonly answers: Map<string, CheckedAnswer> };
}

/** All that a job's entries say. */
export interface JobState {
  begin?: BeginEntry;
  ending?: EndingEntry;
  readonly steps: Map<string, StepRecord>;
  /** The waits and sleeps that are open, and the agents with calls to answer. */
  readonly open: Set<StepRecord>;
  readonly sent: Map<string, { readonly value: Json; readonly at: number }>;
  readonly refused: JobSummary["refused"][number][];
  /** The ids of all calls that have ever waited for an answer, as callers know them. */
  readonly everWaited: Set<string>;
  /** For each entry that has been folded, the step that it changed. */
  readonly changes: (StepRecord | undefined)[];
  outcomes: number;
  /** How many values and answers have been stored. */
  arrivals: number;
  /** How often it has been recovered since a step last settled. */
  recoveries: number;
  wasRetried: boolean;
}

const foldedJob = /* @__PURE__ */ memo(
  (_: State): JobState => ({
    steps: new Map(),
    open: new Set(),
    sent: new Map(),
    refused: [],
    everWaited: new Set(),
    changes: [],
    outcomes: 0,
    arrivals: 0,
    recoveries: 0,
    wasRetried: false,
  }),
);

/** The job in a log's state. Each entry is folded once, however many ask. */
export function jobOf(state: State): JobState {
  const job = foldedJob(state);
  while (job.changes.length < state.jobEntries.length) {
    const { entry, id, at = 0 } = state.jobEntries[job.changes.length] as State["jobEntries"][number];
    try {
      job.changes.push(apply(job, entry as unknown as JobEntry, { id, at, state }));
    } catch (error) {
      throw new AgentError("store", `The job's entry ${JSON.stringify(id)} cannot be read: ${messageOf(error)}`);
    }
  }
  return job;
}

/** The id by which callers know a call of an agent step, since two agents may give their calls the same id. */
export function publicCallId(step: string, callId: string): string {
  return `${step}/${callId}`;
}

interface Source {
  readonly id: string;
  readonly at: number;
  readonly state: State;
}

function apply(job: JobState, entry: JobEntry, source: Source): StepRecord | undefined {
  switch (entry.type) {
    case "begin":
      job.begin = entry;
      return undefined;
    case "send":
      job.sent.set(entry.step, { value: entry.value, at: source.at });
      job.arrivals++;
      return undefined;
    case "refuse":
      job.refused.push({ name: entry.step, value: job.sent.get(entry.step)?.value ?? null, message: entry.message });
      job.sent.delete(entry.step);
      return undefined;
    case "recover":
      job.recoveries++;
      return undefined;
    case "retry":
      reopen(job, entry.steps);
      return undefined;
    case "complete":
    case "fail":
    case "cancel":
      job.ending = entry;
      return undefined;
    default:
      return applyToStep(job, entry, source);
  }
}

type StepEntry = Extract<JobEntry, { type: "start" | "again" | "wait" | "ask" | "answer" | "close" | "outcome" }>;

function applyToStep(job: JobState, entry: StepEntry, source: Source): StepRecord {
  const step = job.steps.get(entry.step) ?? addStep(job, entry, source);
  switch (entry.type) {
    case "start":
      // An agent that goes on after a pause is still on the same try.
      if (step.phase !== "waiting") step.attempts++;
      step.phase = "running";
      step.retried = false;
      break;
    case "again":
      step.phase = "queued";
      if (entry.unstarted) step.attempts--;
      else step.throws++;
      break;
    case "wait":
      step.phase = "waiting";
      step.until ??= entry.until;
      step.data = entry.data;
      job.open.add(step);
      break;
    case "ask": {
      const unused = [...(step.asked?.answers ?? [])].filter(([callId]) => !entry.used.includes(callId));
      step.asked = { pending: entry.pending, answers: new Map(unused) };
      step.phase = "waiting";
      job.open.add(step);
      for (const { call } of entry.pending) job.everWaited.add(publicCallId(step.name, call.id));
      break;
    }
    case "answer":
      for (const answer of entry.answers) addAnswer(step, answer, source.state);
      job.arrivals++;
      break;
    case "close":
      step.phase = "closed";
      job.open.delete(step);
      break;
    case "outcome":
      step.phase = "settled";
      step.outcome = { order: job.outcomes++, at: source.at, ...entry };
      job.open.delete(step);
      job.recoveries = 0;
      break;
    default:
      throw new Error("its type is unknown. If a later release wrote it, upgrade isolane.");
  }
  return step;
}

function addStep(job: JobState, entry: StepEntry, { id, at }: Source): StepRecord {
  if (entry.type !== "start" && entry.type !== "wait") throw new Error("it is for a step that has not begun.");
  const type = entry.type === "start" ? (entry.agent ? "agent" : "step") : entry.sleep ? "sleep" : "wait";
  const step: StepRecord = { name: entry.step, type, key: id, startedAt: at, phase: "queued", attempts: 0, throws: 0 };
  job.steps.set(step.name, step);
  return step;
}

function addAnswer({ name, asked }: StepRecord, answer: CheckedAnswer, { allowed }: State): void {
  asked?.answers.set(answer.callId, answer);
  const pending = answer.always && asked?.pending.find(({ call }) => call.id === answer.callId);
  if (pending) allowed.add(`${name}/${agentPathOf(pending)}${pending.call.name}`);
}

function reopen(job: JobState, names: readonly string[]): void {
  job.ending = undefined;
  job.recoveries = 0;
  job.wasRetried = true;
  for (const name of names) {
    const step = job.steps.get(name) as StepRecord;
    Object.assign(step, { phase: "queued", throws: 0, retried: true, outcome: undefined, until: undefined });
  }
}
