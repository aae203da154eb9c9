import type { Input, Json, MessageInput, RunResult, ToolCall, ToolStatus, Usage } from "../core/index.ts";
import type { Awaitable } from "../extension/index.ts";

/** `true` approves a call and `false` denies it. An object is an `Answer` without its `callId`. */
export type CaseAnswer =
  boolean | Readonly<{ approved: boolean; input?: unknown; reason?: string }> | Readonly<{ result: unknown }>;

/**
 * One situation to put the agent in. Fields of your own are kept, and scorers find them in `case`.
 *
 * @example
 * const refund: Case = { input: "A refund, please", followUps: ["Order A-17"], answers: { refund: true } };
 */
export interface Case {
  /** Unique among the cases. Default: the start of the input. */
  readonly name?: string;
  /** What the user says. */
  readonly input: Input;
  /** The right answer, in whichever form the scorers want it. */
  readonly expected?: unknown;
  /** The conversation before `input`. */
  readonly history?: readonly MessageInput[];
  /** What the user says next, each once the agent has replied. */
  readonly followUps?: readonly Input[];
  /** The answer to each call that waits for an approval or a result, by its tool's name. */
  readonly answers?: Readonly<Record<string, CaseAnswer | undefined>>;
}

/** A call that the model made, and how it ended. */
export interface CallMade extends ToolCall {
  readonly status: ToolStatus;
}

/** What a scorer is given. */
export interface ScorerInput<Output = string, C extends Case = Case> {
  readonly input: C["input"];
  /** The last turn's `result.output` if the agent has an output schema, and otherwise its text. */
  readonly output: Output;
  readonly expected: C["expected"];
  /** The last turn's result, with the `newMessages`, `usage` and `steps` of all the case's turns. */
  readonly result: RunResult;
  /** The calls of all the case's turns, in order. */
  readonly calls: readonly CallMade[];
  readonly case: C;
  /** Fires when the evaluation is stopped. */
  readonly signal: AbortSignal;
}

/** From 0 to 1, and higher is better. `true` is 1 and `false` is 0. `null` means that the scorer does not apply. */
export type ScoreValue = number | boolean | null;

/** A score, with the `reason` for it and the `usage` of a model that gave it. */
export type Score = ScoreValue | Readonly<{ score: ScoreValue; reason?: string; usage?: Usage }>;

/**
 * Scores one run of one case. The scorers of the package autoevals fit as they are.
 *
 * @example
 * const brief: Scorer = ({ output }) => output.length <= 280;
 */
export type Scorer<Output = string, C extends Case = Case> = (given: ScorerInput<Output, C>) => Awaitable<Score>;

/** A mean, and its 95% confidence interval. */
export interface Estimate {
  readonly mean: number;
  readonly low: number;
  readonly high: number;
}

/** One step of a conversation, without ids or files' bytes. */
export type TranscriptLine = Readonly<
  | { role: "system" | "user" | "assistant"; text: string }
  | { role: "tool"; name: string; input: Json; status: ToolStatus; text: string }
>;

/** One run of one case, through all its turns. */
export interface RunReport<Name extends string = string> {
  readonly status: RunResult["status"] | "failed";
  /** Why the run did not complete. */
  readonly error?: string;
  readonly output: Json;
  readonly scores: Readonly<Record<Name, number | null>>;
  /** What the scorers said about their scores. */
  readonly reasons: Readonly<Partial<Record<Name, string>>>;
  readonly transcript: readonly TranscriptLine[];
  readonly usage: Usage;
}

/** One case, with each of its runs. */
export interface CaseReport<Name extends string = string> {
  readonly name: string;
  /** A hash of the case's turns, answers and `expected`, by which `compare` knows it again. */
  readonly hash: string;
  readonly input: Json;
  readonly expected?: Json;
  /** The mean over its runs. */
  readonly scores: Readonly<Record<Name, number | null>>;
  readonly runs: readonly RunReport<Name>[];
}

/** A run that did not complete, or a scorer that gave no score. Either counts as 0. */
export interface FailureReport {
  /** The case's name. */
  readonly case: string;
  /** The index in the case's `runs`. */
  readonly run: number;
  /** Absent if the run itself failed. */
  readonly scorer?: string;
  readonly message: string;
}

/** What `evaluate` found. It is plain JSON: store it, and `compare` a later one with it. */
export interface Report<Name extends string = string> {
  /** Each scorer's mean over the cases, with its 95% interval. */
  readonly scores: Readonly<Record<Name, Estimate>>;
  /** In the order in which they were given. */
  readonly cases: readonly CaseReport<Name>[];
  readonly failures: readonly FailureReport[];
  /** Of all the agent's runs. */
  readonly usage: Usage;
  /** Of the judges, if there were any. */
  readonly scorerUsage?: Usage;
}
