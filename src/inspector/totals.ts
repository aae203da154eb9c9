import type { Usage } from "../core/types/messages.ts";
import { dayOf } from "./format.ts";
import { hasFailed, rowsOf, type Span, type Turn } from "./trace/spans.ts";

/** A sum of usages. Unlike a run's, it keeps the cost that is known when some is not. */
export interface Spend {
  input: number;
  output: number;
  cost: number | undefined;
  /** Some of its tokens have no price, so `cost` is a lower bound. */
  partial: boolean;
}

export function spendOf(usages: readonly (Usage | undefined)[], sum?: Spend): Spend {
  const total = sum ?? { input: 0, output: 0, cost: undefined, partial: false };
  for (const usage of usages) {
    if (!usage) continue;
    total.input += usage.input;
    total.output += usage.output;
    if (usage.cost !== undefined) total.cost = (total.cost ?? 0) + usage.cost;
    else if (usage.input + usage.output > 0) total.partial = true;
  }
  return total;
}

export function spendOfTurns(turns: readonly Turn[]): Spend {
  return spendOf(turns.flatMap(({ charges }) => charges.map(({ usage }) => usage)));
}

/** A span's own usage, or else that of the model calls below it. */
export function usagesOf(span: Span): Usage[] {
  return span.usage ? [span.usage] : span.children.flatMap(usagesOf);
}

export interface DayTotal {
  turns: number;
  failures: number;
  readonly spend: Spend;
}

export interface ToolTotal {
  calls: number;
  failures: number;
  denied: number;
  /** How many of the calls ran, and so have a time. */
  timed: number;
  totalMs: number;
  longestMs: number;
  readonly spend: Spend;
}

/** Sums over any number of logs. What a rewind hid was paid for, and so counts. */
export class Totals {
  /** By date in UTC. Entries of the first release have none, and are under "". */
  readonly days = new Map<string, DayTotal>();
  readonly tools = new Map<string, ToolTotal>();

  add(turns: readonly Turn[]): void {
    for (const { start, spans, charges } of turns) {
      // A turn that no run has paid for is a fork's copy, and is counted in its original.
      if (charges.length === 0) continue;
      this.#day(start).turns++;
      for (const { at, usage, failed } of charges) {
        spendOf([usage], this.#day(at).spend);
        if (failed) this.#day(at).failures++;
      }
      for (const { span } of rowsOf(spans)) if (span.call) this.#addCall(span);
    }
  }

  #day(at: number | undefined): DayTotal {
    const date = dayOf(at) ?? "";
    const day = this.days.get(date) ?? { turns: 0, failures: 0, spend: spendOf([]) };
    this.days.set(date, day);
    return day;
  }

  #addCall(span: Span): void {
    const { name, message, status } = span;
    const empty = { calls: 0, failures: 0, denied: 0, timed: 0, totalMs: 0, longestMs: 0, spend: spendOf([]) };
    const tool = this.tools.get(name) ?? empty;
    this.tools.set(name, tool);
    spendOf(usagesOf(span), tool.spend);
    // A call that paused has a span in each run, and only the last has its result.
    if (message?.role !== "tool" || message.status === "pending") return;
    tool.calls++;
    if (hasFailed(span)) tool.failures++;
    if (status === "denied") tool.denied++;
    if (typeof message.durationMs !== "number") return;
    tool.timed++;
    tool.totalMs += message.durationMs;
    tool.longestMs = Math.max(tool.longestMs, message.durationMs);
  }
}
