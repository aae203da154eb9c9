import { BOM } from "../text.ts";

/** Text without the differences that a model cannot see: a byte-order mark, kinds of line end, and Unicode forms. */
export interface Folded {
  readonly text: string;
  /** Where a position of `text` is in the original. One inside a character that was folded has no such place. */
  originalPosition(position: number): number | undefined;
}

/** A line end, a letter with its accents or Hangul parts, or any other character that is not ASCII. */
const FOLDABLE = /\r\n?|[^\n\uFEFF][\p{M}\u1160-\u11ff]+|\P{ASCII}/gu;

export function fold(original: string): Folded {
  /** `start` and `end` are in the folded text. From `end` on, the original is `shift` units further along. */
  const changes: { start: number; end: number; shift: number }[] = [];
  let shift = 0;
  const text = original.replace(FOLDABLE, (found, at: number) => {
    const folded = found.startsWith("\r") ? "\n" : at === 0 && found === BOM ? "" : found.normalize();
    if (folded === found) return found;
    const start = at - shift;
    shift += found.length - folded.length;
    changes.push({ start, end: start + folded.length, shift });
    return folded;
  });

  return {
    text,
    originalPosition(position) {
      if (changes.some(({ start, end }) => start < position && position < end)) return undefined;
      return position + (changes.findLast(({ end }) => end <= position)?.shift ?? 0);
    },
  };
}
