import type { ContentInput, Json, Message, ToolStatus } from "./messages.ts";

/** A call that goes on beside its conversation. */
export interface BackgroundCall {
  readonly callId: string;
  readonly name: string;
  readonly input: Json;
  /** `queued` for a free place, or `waiting` for an answer. */
  readonly state: "queued" | "running" | "waiting" | "ended";
  /** That of its outcome, once it has ended. */
  readonly status?: ToolStatus;
  readonly cancelled?: boolean;
  /** What its tool last emitted. For a sub-agent, `{ steps, text, tools }` of its last reply. */
  readonly progress?: Json;
}

/** The background calls of a run's own caller. Another caller's are as if they did not exist. */
export interface BackgroundControl {
  list(): Promise<readonly BackgroundCall[]>;
  /** The conversation of the call's sub-agent so far. */
  messages(callId: string): Promise<readonly Message[]>;
  /** Adds input for the call's sub-agent, at its next turn's boundary. False if the call has ended. */
  steer(callId: string, input: ContentInput): Promise<boolean>;
  /** False if the call has ended. */
  cancel(callId: string): Promise<boolean>;
}
