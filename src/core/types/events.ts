import type { Json, Message, Pending, Usage } from "./messages.ts";

/** How a run ended. It is `paused` while a call waits for an answer. A run that fails rejects instead. */
export type Status = "completed" | "paused" | "aborted" | "limit" | "refused";
/** What ended a run with the status `limit`: `maxSteps`, the length of one reply, or a part of the `budget`. */
export type Limit = "steps" | "length" | "tokens" | "cost" | "time";
/** With `public`, its words were meant for a page. */
export type Failure = Readonly<{ code: string; message: string; public?: boolean }>;

/** JSON, and the wire format of the server too. */
export type Event = Readonly<
  | { type: "step"; messageId: string }
  | { type: "text"; text: string }
  | { type: "reasoning"; text: string }
  | { type: "tool-input"; callId: string; name: string; text: string }
  | { type: "tool-start"; callId: string }
  /** With `child`, `data` is an event of a run inside the call. Otherwise it is what the tool emitted. */
  | { type: "tool-progress"; callId: string; data: Json; child?: true }
  | { type: "message"; message: Message }
  /** `model` names the one that failed, where a fallback moves on from it. */
  | { type: "retry"; error: Failure; delayMs: number; model?: string }
  | { type: "output"; value: Json }
  | {
      type: "end";
      status: Status | "failed";
      usage: Usage;
      pending: readonly Pending[];
      limit?: Limit;
      error?: Failure;
    }
>;

export type EndEvent = Extract<Event, { type: "end" }>;

/** What a run has done, however it ended. */
export interface Progress {
  /** The text of this run's last assistant message. */
  readonly text: string;
  /** The whole conversation: pass it as the next run's `history`. */
  readonly messages: readonly Message[];
  /** The input, and all that this run added or replaced. */
  readonly newMessages: readonly Message[];
  readonly pending: readonly Pending[];
  readonly usage: Usage;
  /** The number of model calls, retries aside. */
  readonly steps: number;
}

export type Outcome<Output = unknown> = Readonly<
  | { status: "completed"; output: Output; limit?: undefined }
  | { status: "limit"; limit: Limit; output?: undefined }
  | { status: "paused"; output?: undefined; limit?: undefined }
  | { status: "aborted"; output?: undefined; limit?: undefined }
  | { status: "refused"; output?: undefined; limit?: undefined }
>;

/** What a run resolves to. Check `status` first: only a `completed` run has an `output`. */
export type RunResult<Output = unknown> = Progress & Outcome<Output>;

/** A run under way. Leaving a loop over its events aborts it. */
export interface RunStream<Output = unknown> extends AsyncIterable<Event> {
  readonly result: Promise<RunResult<Output>>;
  readonly abort: (reason?: unknown) => void;
}
