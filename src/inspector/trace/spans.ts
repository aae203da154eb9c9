import type { CheckedAnswer } from "../../core/tools/answers.ts";
import type { Json, Message, Pending, ToolCall, Usage } from "../../core/types/messages.ts";

export type SpanKind =
  | "run"
  | "input"
  | "notice"
  | "model"
  | "tool"
  | "agent"
  | "background"
  | "summary"
  | "step"
  | "wait"
  | "sleep"
  | "event";

/** Where in the log something was read. Entries of the first release have no time. */
export interface Source {
  readonly entry: number;
  readonly at: number | undefined;
}

/** A call's request for an approval or a result, and what became of it. */
export interface Question {
  readonly pending: Pending;
  readonly askedAt: number | undefined;
  answer?: CheckedAnswer;
  answeredBy?: Json;
  /** When it was answered, or closed with no answer. */
  settledAt?: number;
  settled?: boolean;
}

/** One row of a waterfall. */
export interface Span {
  kind: SpanKind;
  readonly name: string;
  status?: string;
  start: number | undefined;
  end?: number;
  /** When a background call's tool last started, which may be long after the call was made. */
  workStart?: number;
  /** The position of the latest entry about it. */
  entry: number;
  usage?: Usage;
  /** The input, the reply or the result. */
  message?: Message;
  call?: ToolCall;
  /** A line that is shown without opening the row. */
  note?: string;
  error?: string;
  questions?: Question[];
  /** Labelled values that are shown when the row is opened. */
  details?: [label: string, value: unknown][];
  /** Why the model is no longer sent its message, or not all of it. */
  hidden?: "rewound" | "summarised" | "shortened";
  readonly children: Span[];
}

/** An input and all the work that followed from it. A job is one turn. */
export interface Turn {
  /** From 1. */
  readonly number: number;
  readonly start: number | undefined;
  readonly spans: Span[];
  /** What each of its runs used, those of its background calls included. */
  readonly charges: Charge[];
}

export interface Charge {
  readonly at: number | undefined;
  readonly usage: Usage;
  readonly failed?: boolean;
}

export function newSpan(kind: SpanKind, name: string, { entry, at }: Source, fields?: Partial<Span>): Span {
  return { kind, name, entry, start: at, end: at, children: [], ...fields };
}

export function addDetail(span: Span, label: string, value: unknown): void {
  if (value === undefined) return;
  span.details ??= [];
  span.details.push([label, value]);
}

export interface Row {
  readonly span: Span;
  readonly depth: number;
}

/** The spans and all below them, in the order in which they are drawn. */
export function rowsOf(spans: readonly Span[], depth = 0, rows: Row[] = []): Row[] {
  for (const span of spans) {
    rows.push({ span, depth });
    rowsOf(span.children, depth + 1, rows);
  }
  return rows;
}

export function hide(span: Span, reason: NonNullable<Span["hidden"]>): void {
  for (const row of rowsOf([span])) row.span.hidden ??= reason;
}

const FAILURES: readonly unknown[] = ["failed", "error", "timeout", "abandoned"];

export function hasFailed({ status }: Span): boolean {
  return FAILURES.includes(status);
}

export function isOpen({ settled, pending }: Question): boolean {
  return !settled && !isOverdue(pending, Date.now());
}

export function isOverdue({ expiresAt }: Pending, at: number | undefined): boolean {
  return expiresAt !== undefined && at !== undefined && at >= expiresAt;
}

export function isWaiting(span: Span): boolean {
  if (span.hidden === "rewound") return false;
  return span.questions?.some(isOpen) || (span.kind === "wait" && span.status === "waiting");
}
