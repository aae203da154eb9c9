export const BOM = "\uFEFF";

export function withoutBom(text: string): string {
  return text.startsWith(BOM) ? text.slice(1) : text;
}

export function withLineEnds(text: string, lineEnd: string): string {
  return text.replace(/\r\n?|\n/g, lineEnd);
}

/** A file as the model reads it: with no byte-order mark, and with "\n" at the end of each line. */
export function plainText(text: string): string {
  return withLineEnds(withoutBom(text), "\n");
}

/** The line end that the file uses at this position. */
export function lineEndAt(text: string, position: number): string {
  const lineEnd = /\r\n?|\n/;
  return (lineEnd.exec(text.slice(position)) ?? lineEnd.exec(text))?.[0] ?? "\n";
}

/** `text` with the byte-order mark and the line ends of the file that it replaces. */
export function inStyleOf(old: string | undefined, text: string): string {
  if (!old) return text;
  const styled = /[\r\n]/.test(old) ? withLineEnds(text, lineEndAt(old, 0)) : text;
  return old.startsWith(BOM) ? BOM + withoutBom(styled) : styled;
}

/** Whether a cut at this position would halve a character, such as an emoji. */
export function splitsCharacter(text: string, position: number): boolean {
  return (text.codePointAt(position - 1) ?? 0) > 0xffff;
}

export function clip(text: string, maxChars: number): string {
  return text.length > maxChars ? `${text.slice(0, maxChars).toWellFormed()}…` : text;
}

/** How many characters two texts share at their start, and then at their end. */
export function commonEnds(a: string, b: string): { head: number; tail: number } {
  const shortest = Math.min(a.length, b.length);
  let head = 0;
  while (head < shortest && a[head] === b[head]) head++;
  if (splitsCharacter(a, head)) head--;
  let tail = 0;
  while (tail < shortest - head && a[a.length - 1 - tail] === b[b.length - 1 - tail]) tail++;
  if (splitsCharacter(a, a.length - tail)) tail--;
  return { head, tail };
}
