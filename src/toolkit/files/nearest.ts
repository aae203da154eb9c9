import { clip } from "../text.ts";

const GRAM = 3;
const MAX_CONTEXT_CHARS = 200;
const MAX_PASSAGE_CHARS = 2000;

/**
 * The lines of `text` that are most like `wanted`. A window of its length slides over the text, and the one that shares
 * the most trigrams wins. That takes one pass, where an edit distance would take the product of the two lengths.
 */
export function nearestPassage(text: string, wanted: string): { at: number; text: string } | undefined {
  const gramAt = (source: string, at: number): string => source.slice(at, at + GRAM).toLowerCase();
  const width = Math.max(wanted.length - GRAM + 1, 1);
  /** How many more of each trigram the window could use. Below 0, it has a surplus. */
  const missing = new Map<string, number>();
  for (let at = 0; at < width; at++) missing.set(gramAt(wanted, at), (missing.get(gramAt(wanted, at)) ?? 0) + 1);

  let shared = 0;
  function count(gram: string, change: 1 | -1): void {
    const before = missing.get(gram);
    if (before === undefined) return;
    missing.set(gram, before - change);
    if (Math.max(before, before - change) > 0) shared += change;
  }

  let best = { shared: 0, last: 0 };
  for (let at = 0; at < text.length; at++) {
    if (at >= width) count(gramAt(text, at - width), -1);
    count(gramAt(text, at), 1);
    if (shared > best.shared) best = { shared, last: at };
  }
  if (best.shared === 0) return undefined;
  let first = Math.max(best.last - width + 1, 0);
  while (!missing.has(gramAt(text, first))) first++;
  return wholeLines(text, first, best.last + GRAM);
}

function wholeLines(text: string, start: number, end: number): { at: number; text: string } {
  const at = Math.max(text.lastIndexOf("\n", start) + 1, start - MAX_CONTEXT_CHARS);
  const lineEnd = text.indexOf("\n", end - 1);
  const passage = text.slice(at, Math.min(lineEnd < 0 ? text.length : lineEnd, end + MAX_CONTEXT_CHARS));
  return { at, text: clip(passage, MAX_PASSAGE_CHARS).toWellFormed() };
}
