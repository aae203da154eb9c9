import { TaskNotFoundError } from "@a2a-js/sdk/errors";
import { type Failure, type Limit, type Message, type Pending, textOf } from "../../core/index.ts";

/** A task is one message of the user's, with all the runs that work on it. */
export interface TaskRef {
  readonly contextId: string;
  readonly inputId: string;
}

/** How a task's latest run stands. */
export interface Outcome {
  readonly status: string;
  readonly pending?: readonly Pending[];
  readonly limit?: Limit;
  /** In words that a page may see. */
  readonly error?: Failure;
}

export const ANSWER_ID = "answer";

const states: Readonly<Record<string, string>> = {
  running: "TASK_STATE_WORKING",
  paused: "TASK_STATE_INPUT_REQUIRED",
  completed: "TASK_STATE_COMPLETED",
  aborted: "TASK_STATE_CANCELED",
  refused: "TASK_STATE_REJECTED",
};

/** It holds the context's id, since a request for a task names nothing else. */
export function taskIdOf({ contextId, inputId }: TaskRef): string {
  return `${encodeURIComponent(contextId)}:${encodeURIComponent(inputId)}`;
}

export function readTaskId(id: string): TaskRef {
  try {
    const [contextId, inputId, more] = id.split(":").map(decodeURIComponent);
    if (contextId && inputId && more === undefined) return { contextId, inputId };
  } catch {
    // Broken percent-encoding, which no task's id has.
  }
  throw noSuchTask();
}

export function noSuchTask(): Error {
  return new TaskNotFoundError("There is no such task.");
}

/** The fields by which an update or a message names its task. */
export function idsOf(ref: TaskRef): { taskId: string; contextId: string } {
  return { taskId: taskIdOf(ref), contextId: ref.contextId };
}

export function statusOf(ref: TaskRef, outcome: Outcome): object {
  const state = states[outcome.status] ?? "TASK_STATE_FAILED";
  const parts = explain(outcome);
  const message = { ...idsOf(ref), messageId: crypto.randomUUID(), role: "ROLE_AGENT", parts };
  return { state, ...(parts.length > 0 && { message }) };
}

function explain({ status, pending = [], limit, error }: Outcome): object[] {
  if (status === "paused") {
    const lines = pending.map(
      ({ type, call }) => `Waiting for the ${type} of ${call.name}(${JSON.stringify(call.input)}).`,
    );
    return [{ text: lines.join("\n") }, { data: { pending } }];
  }
  if (status in states) return [];
  if (limit) return [{ text: `The agent reached its ${limit} limit.` }];
  return [{ text: error?.message ?? "The run was cut off." }, ...(error ? [{ data: { code: error.code } }] : [])];
}

/** A message's text and files, and nothing else of it. */
export function partsOf(message: Message | undefined): object[] {
  const text = textOf(message);
  const files = (message?.content ?? []).flatMap((part): object[] => {
    if (part.type !== "file") return [];
    const { url, mediaType, name: filename } = part;
    // A reference into the server's file store means nothing to a peer.
    return [
      /^(data|https?):/.test(url) ? { url, mediaType, filename } : { data: { omitted: { mediaType, filename } } },
    ];
  });
  return [...(text ? [{ text }] : []), ...files];
}

/** The task's answer: the run's structured output, or else its last reply. */
export function artifactsOf(reply: Message | undefined, output: unknown): { artifactId: string; parts: object[] }[] {
  const parts = output === undefined ? partsOf(reply) : [{ data: output, mediaType: "application/json" }];
  return parts.length > 0 ? [{ artifactId: ANSWER_ID, parts }] : [];
}
