import { AgentError, messageOf } from "../core/error.ts";
import type { Failure } from "../core/types/events.ts";
import type { JobFailure, JobSummary } from "./types.ts";

/** What is kept of an error. Fields that are objects are left out, since a request in one may hold a key. */
export interface StoredError {
  readonly name: string;
  readonly message: string;
  readonly [field: string]: string | number | boolean;
}

export function storedError(thrown: unknown): StoredError {
  const source = typeof thrown === "object" && thrown !== null ? (thrown as Error) : undefined;
  const isPlain = (value: unknown): boolean => ["string", "boolean"].includes(typeof value) || Number.isFinite(value);
  const fields = Object.entries(source ?? {}).filter(([key, value]) => key !== "stack" && isPlain(value));
  const name = typeof source?.name === "string" ? source.name : "Error";
  return { ...Object.fromEntries(fields), name, message: messageOf(thrown) };
}

/** The error that a workflow sees, the first time and on each replay. */
export function stepError(step: string, { message, ...fields }: StoredError): Error {
  const error = fields.name === "AgentError" ? new AgentError(String(fields.code), message) : new Error(message);
  return Object.assign(error, fields, { step });
}

export function failureOf({ name, code, message, public: isPublic }: StoredError): Failure {
  if (name !== "AgentError") return { code: "workflow", message };
  return { code: String(code), message, ...(isPublic === true && { public: true }) };
}

/** The failure of a job whose function threw this. `step` is the step that it came from. */
export function jobFailure(thrown: unknown, step: string | undefined): JobFailure {
  const failure = failureOf(storedError(thrown));
  if (step === undefined) return failure;
  const quoted = JSON.stringify(step);
  const isClear = failure.public || failure.message.includes(quoted);
  return { ...failure, step, message: isClear ? failure.message : `The step ${quoted} failed: ${failure.message}` };
}

/** What `run()` rejects with for a failed job. Only the run in which it failed has the `cause`. */
export function failedJobError(summary: JobSummary, cause?: unknown): AgentError {
  const { code, message, step, public: isPublic } = summary.error as JobFailure;
  const error = Object.assign(new AgentError(code, message, { public: isPublic, cause }), step && { step });
  return Object.defineProperty(error, "result", { value: summary });
}

export function jobConflict(id: string, reason: string): AgentError {
  return new AgentError("conflict", `Job ${JSON.stringify(id)} ${reason}`);
}
