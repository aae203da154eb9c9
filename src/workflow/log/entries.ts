import type { CheckedAnswer } from "../../core/tools/answers.ts";
import type { Json, JsonObject, Pending } from "../../core/types/messages.ts";
import type { LogEntry } from "../../session/log/entries.ts";
import type { StoredError } from "../errors.ts";
import type { JobFailure } from "../types.ts";
import type { Parsing } from "../values.ts";

export interface BeginEntry extends Parsing {
  readonly type: "begin";
  readonly input?: Json;
  readonly name?: string;
  readonly version?: string | number;
  readonly caller?: Json;
}

/** How a step, an agent, a wait or a sleep ended. A wait's value is in its `send` entry. */
export interface OutcomeEntry extends Parsing {
  readonly type: "outcome";
  readonly step: string;
  readonly value?: Json;
  readonly error?: StoredError;
  /** Its work may have taken effect, so a retry of the job must name it. */
  readonly abandoned?: true;
}

export type EndingEntry =
  | { readonly type: "complete"; readonly output?: Json }
  /** `causes` are the steps that a retry runs again. */
  | { readonly type: "fail"; readonly error: JobFailure; readonly causes: readonly string[] }
  | { readonly type: "cancel" };

/** The stored format of a job, which docs/sessions-format.md describes. Every later release must read what this one writes. */
export type JobEntry =
  | BeginEntry
  | { readonly type: "start"; readonly step: string; readonly agent?: true }
  /** The step is not running and may start again: its try threw or, with `unstarted`, never began. */
  | { readonly type: "again"; readonly step: string; readonly unstarted?: true }
  | {
      readonly type: "wait";
      readonly step: string;
      readonly sleep?: true;
      readonly until?: number;
      readonly data?: Json;
    }
  /** An agent has paused. `used` are the calls whose answers it was given. */
  | {
      readonly type: "ask";
      readonly step: string;
      readonly pending: readonly Pending[];
      readonly used: readonly string[];
    }
  | OutcomeEntry
  | { readonly type: "send"; readonly step: string; readonly value: Json; readonly caller?: Json }
  | { readonly type: "refuse"; readonly step: string; readonly message: string }
  | {
      readonly type: "answer";
      readonly step: string;
      readonly answers: readonly CheckedAnswer[];
      readonly caller?: Json;
    }
  /** The workflow no longer gets to this wait or paused agent. */
  | { readonly type: "close"; readonly step: string }
  /** The run that begins here carries on one that was cut off. */
  | { readonly type: "recover" }
  | { readonly type: "retry"; readonly steps: readonly string[] }
  | EndingEntry;

export function inJob(entry: JobEntry): LogEntry {
  return { type: "job", entry: entry as unknown as JsonObject };
}
