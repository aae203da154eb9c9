import type { Row, Span } from "./trace/spans.ts";

/** An idle stretch is drawn no wider than this share of the time that was spent working. */
const MAX_GAP_SHARE = 0.15;

/** Places times on a waterfall. An approval that took a day would leave no room for the work, so idle time is cut short. */
export interface Axis {
  /** From 0 to 100. */
  position(at: number): number;
  /** The idle stretches that were cut short. */
  readonly gaps: readonly Stretch[];
  readonly start: number;
  readonly end: number;
}

export interface Stretch {
  readonly from: number;
  to: number;
}

/** `undefined` if the rows have no times. */
export function axisOf(rows: readonly Row[]): Axis | undefined {
  const busy = merged(rows.flatMap(({ span }) => stretchesOf(span)));
  const [first, last] = [busy[0], busy.at(-1)];
  if (!first || !last) return undefined;
  const working = busy.reduce((sum, { from, to }) => sum + to - from, 0);
  const widest = Math.max(working * MAX_GAP_SHARE, 1);
  const idle = busy.slice(1).map(({ from }, index) => ({ from: (busy[index] as Stretch).to, to: from }));
  const gaps = idle.filter(({ from, to }) => to - from > widest);
  const drawn = (at: number): number =>
    gaps.reduce((length, { from, to }) => {
      const inside = Math.min(Math.max(at - from, 0), to - from);
      return length - inside * (1 - widest / (to - from));
    }, at - first.from);
  const length = drawn(last.to) || 1;
  const position = (at: number): number => Math.min(Math.max((100 * drawn(at)) / length, 0), 100);
  return { position, gaps, start: first.from, end: last.to };
}

/** When the span was at work, and each other moment of it that must be on the axis. */
function stretchesOf(span: Span): Stretch[] {
  const { kind, start, end, workStart, questions = [] } = span;
  const moments = [start, end, ...questions.map(({ settledAt }) => settledAt)];
  const points = moments.flatMap((at) => (at === undefined ? [] : { from: at, to: at }));
  const mostlyWaits = kind === "wait" || kind === "sleep" || kind === "background" || (kind === "agent" && !span.call);
  const from = workStart ?? (mostlyWaits ? undefined : start);
  return from === undefined || end === undefined || end < from ? points : [...points, { from, to: end }];
}

function merged(stretches: Stretch[]): Stretch[] {
  const result: Stretch[] = [];
  for (const stretch of stretches.sort((a, b) => a.from - b.from)) {
    const last = result.at(-1);
    if (last && stretch.from <= last.to) last.to = Math.max(last.to, stretch.to);
    else result.push(stretch);
  }
  return result;
}
