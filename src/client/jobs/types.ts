import type { Json } from "../../core/types/messages.ts";
import type { SessionAnswer } from "../../session/session.ts";
import type { JobStatus, JobStep, Workflow } from "../../workflow/types.ts";
import type { ChatError, ServedOptions } from "../types.ts";

type GivenTo<W> = W extends Workflow<infer Given, infer _Output, infer _App> ? Given : never;
type OutputOf<W> = W extends Workflow<infer _Given, infer Output, infer _App> ? Output : never;

/** Where a page finds a job, and how often it looks. */
export interface JobClientOptions extends Pick<ServedOptions, "url" | "id" | "headers" | "fetch"> {
  /** How often to look at a job that is paused, has failed or has not begun. Default 3,000. */
  readonly pollMs?: number;
}

/** A step, with what it has shown of its work while this page was watching. */
export interface LiveStep extends JobStep {
  /** An agent's latest reply, as it is written. */
  readonly text?: string;
  /** What the step last gave to `emit`. */
  readonly progress?: Json;
}

/** What a page draws. It is a new object after each change. */
export interface JobSnapshot<W = Workflow> extends Omit<JobStatus<OutputOf<W>>, "status" | "steps"> {
  /** `loading`: the server has not answered yet. `none`: there is no such job. */
  readonly status: "loading" | "none" | JobStatus["status"];
  readonly steps: readonly LiveStep[];
  /** Why the rest may be out of date: the server cannot be reached, or has refused to show the job. */
  readonly connectionError?: ChatError;
}

/** Each resolves once the server has stored it, and rejects with an `AgentError` if the server refuses. */
export interface JobControls<W = Workflow> {
  readonly start: (input: GivenTo<W>) => Promise<void>;
  /** Gives one of `waits` its value. */
  readonly send: (name: string, value?: unknown) => Promise<void>;
  /** Answers calls in `pending`. */
  readonly resume: (answers: readonly SessionAnswer[]) => Promise<void>;
  readonly retry: (options?: { readonly abandoned?: readonly string[] }) => Promise<void>;
  readonly cancel: () => Promise<void>;
  readonly delete: () => Promise<void>;
}

/** A page's view of one job, and the controls for it. */
export interface JobClient<W = Workflow> extends JobControls<W> {
  readonly snapshot: JobSnapshot<W>;
  /** The client follows the job for as long as it has a listener. Gives the function that removes this one. */
  readonly subscribe: (listener: (snapshot: JobSnapshot<W>) => void) => () => void;
}
