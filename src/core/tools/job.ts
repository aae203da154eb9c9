import { type Pause, toolMessage } from "../messages/results.ts";
import type { Options } from "../run/options.ts";
import type { Json, Message, ToolCall, ToolMessage, ToolStatus } from "../types/messages.ts";
import type { Cancel } from "../util/abort.ts";
import { type CheckedAnswer, toAnswer } from "./answers.ts";
import { readReturned } from "./returned.ts";

/** What the caller's answers say about a call. */
export type Decision =
  | { readonly type: "none" }
  | { readonly type: "approved" }
  | { readonly type: "denied"; readonly reason: string | undefined }
  /** The caller gave the result. */
  | { readonly type: "supplied"; readonly result: unknown }
  /** The tool itself had paused. The answers are to what it waits for, and say nothing about the call itself. */
  | { readonly type: "resumed"; readonly answers: readonly CheckedAnswer[] };

export type CallState =
  /** It waits for a slot, or is on its way through the gates. */
  | { readonly name: "waiting" }
  | { readonly name: "running"; readonly startedAt: number }
  | { readonly name: "settled"; readonly result: ToolMessage };

/** One call on its way through the pool. */
export interface Job {
  /** The id of its result. */
  readonly id: string;
  readonly call: ToolCall;
  readonly messages: readonly Message[];
  /** Where it had got to, if it had paused or was cut off. */
  readonly pause: Pause | undefined;
  readonly decision: Decision;
  /** The input that an approval put in place of the model's. */
  readonly editedInput: Json | undefined;
  /** The reading that is used of an input that failed as the model wrote it. */
  repairedInput?: Json;
  /** The runs that its tool has started. */
  readonly children: { readonly path: string; messages: readonly Message[] }[];
  state: CallState;
  controller: AbortController | undefined;
  cancelTimeout: Cancel | undefined;
}

/** What is known of a call from an earlier run. */
interface Earlier {
  readonly pause?: Pause;
  readonly answers?: readonly CheckedAnswer[];
  /** The input that an approval gave it before that pause. */
  readonly input?: Json;
}

export function createJob(id: string, call: ToolCall, messages: readonly Message[], earlier: Earlier = {}): Job {
  const { pause, answers = [] } = earlier;
  const decision = decisionOf(pause, answers);
  const approvedInput = decision.type === "approved" ? answers[0]?.input : undefined;
  return {
    id,
    call,
    messages,
    pause,
    decision,
    editedInput: approvedInput === undefined ? earlier.input : approvedInput,
    children: [],
    state: { name: "waiting" },
    controller: undefined,
    cancelTimeout: undefined,
  };
}

function decisionOf(pause: Pause | undefined, answers: readonly CheckedAnswer[]): Decision {
  if (pause?.pending.some(({ via }) => via)) return { type: "resumed", answers };
  const [answer] = answers;
  if (!answer) return { type: "none" };
  if (answer.approved === true) return { type: "approved" };
  if (answer.approved === false) return { type: "denied", reason: answer.reason };
  return { type: "supplied", result: (toAnswer(answer) as { result: unknown }).result };
}

export function resultFor(
  job: Job,
  status: ToolStatus,
  content?: string | ToolMessage["content"],
  extra?: Partial<ToolMessage>,
): ToolMessage {
  const fields: { durationMs?: number; input?: Json; repairedInput?: Json } = {};
  if (job.state.name === "running") fields.durationMs = Math.round(performance.now() - job.state.startedAt);
  if (job.editedInput !== undefined) fields.input = job.editedInput;
  if (job.repairedInput !== undefined) fields.repairedInput = job.repairedInput;
  return toolMessage(job.id, job.call, status, content, Object.assign(fields, extra));
}

/** The result that a denial, or the caller's own result, gives a call. */
export function answeredResult(job: Job, { maxResultChars }: Options): ToolMessage | undefined {
  const { decision } = job;
  if (decision.type === "denied") {
    const { reason } = decision;
    return resultFor(job, "denied", reason ? `[denied: this tool call was not approved. ${reason}]` : undefined);
  }
  if (decision.type !== "supplied") return undefined;
  const { status, content, extra } = readReturned(decision.result, maxResultChars);
  return resultFor(job, status, content, extra);
}

/** The result of a call that a stop or a crash got to first. An answer needs nothing to run, so it still holds. */
export function cutOffResult(job: Job, options: Options): ToolMessage {
  const began = job.state.name === "running" || job.pause?.started || job.pause?.saved !== undefined;
  return answeredResult(job, options) ?? resultFor(job, began ? "abandoned" : "interrupted");
}
