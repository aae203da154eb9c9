import { plainText, splitsCharacter } from "../text.ts";

/** Lines and columns count from 1. */
export interface Range {
  readonly startLine?: number;
  readonly lineCount?: number;
  readonly startColumn?: number;
}

const MAX_READ_CHARS = 20_000;

/** The text of a range. Unless that is the whole file, a first line says which part it is, and how to read on. */
export function readRange(file: string, { startLine = 1, lineCount = Infinity, startColumn = 1 }: Range): string {
  const text = plainText(file);
  if (!text) return "[The file is empty.]";
  const lines = text.split(/(?<=\n)/);
  const first = lines[startLine - 1];
  if (first === undefined) throw new Error(`the file ends at line ${lines.length}`);
  if (startColumn > first.length) throw new Error(`line ${startLine} ends at column ${first.length}`);

  let shown = first.slice(startColumn - 1);
  if (shown.length > MAX_READ_CHARS) {
    const length = MAX_READ_CHARS - (splitsCharacter(shown, MAX_READ_CHARS) ? 1 : 0);
    const next = `Read on with startLine ${startLine} and startColumn ${startColumn + length}.`;
    return `[Part of line ${startLine} of ${lines.length}. ${next}]\n${shown.slice(0, length)}`;
  }
  let last = startLine;
  for (const line of lines.slice(startLine, startLine - 1 + lineCount)) {
    if (shown.length + line.length > MAX_READ_CHARS) break;
    shown += line;
    last++;
  }
  if (shown.length === text.length) return text;
  const next = last < lines.length ? ` Read on with startLine ${last + 1}.` : "";
  return `[Lines ${startLine} to ${last} of ${lines.length}.${next}]\n${shown}`;
}
