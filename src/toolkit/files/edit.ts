import { commonEnds, lineEndAt, plainText, withLineEnds, withoutBom } from "../text.ts";
import { fold } from "./fold.ts";
import { nearestPassage } from "./nearest.ts";

const MAX_PLACES_SHOWN = 10;

export function checkFind(find: string): void {
  if (withoutBom(find)) return;
  throw new Error('"find" is empty, so nothing was changed. Give the text to replace, or use write_file');
}

/** The file with the one place that matches `find` replaced. All else stays as it is. It throws in words for the model. */
export function applyEdit(file: string, find: string, replace: string): string {
  checkFind(find);
  const { text, originalPosition } = fold(file);
  const wanted = fold(find).text;
  const at = onlyPlace(text, wanted);
  const replacement = plainText(replace);
  // What `find` and `replace` share only marks the place, and so keeps the file's own line ends and accents.
  for (const { head, tail } of [commonEnds(wanted, replacement), { head: 0, tail: 0 }]) {
    const start = originalPosition(at + head);
    const end = originalPosition(at + wanted.length - tail);
    if (start === undefined || end === undefined) continue;
    const added = withLineEnds(replacement.slice(head, replacement.length - tail), lineEndAt(file, start));
    return file.slice(0, start) + added + file.slice(end);
  }
  throw new Error('"find" begins or ends between a letter and its accent, so nothing was changed. Give whole words');
}

function onlyPlace(text: string, wanted: string): number {
  const places: number[] = [];
  for (let at = text.indexOf(wanted); at >= 0 && places.length <= MAX_PLACES_SHOWN; at = text.indexOf(wanted, at + 1)) {
    places.push(at);
  }
  if (places.length === 1) return places[0] as number;
  const lineAt = (position: number): number => text.slice(0, position).split("\n").length;
  if (places.length > 1) {
    const count = places.length > MAX_PLACES_SHOWN ? `more than ${MAX_PLACES_SHOWN}` : places.length;
    const lines = [...new Set(places.slice(0, MAX_PLACES_SHOWN).map(lineAt))].join(", ");
    throw new Error(
      `"find" matches ${count} places (lines: ${lines}), so nothing was changed. Add the text around one`,
    );
  }
  const nearest = nearestPassage(text, wanted);
  const hint = nearest
    ? `The nearest text, from line ${lineAt(nearest.at)}, is: ${quoted(nearest.text)}`
    : "Nothing in it is similar. Read it again";
  throw new Error(`"find" is not in the file, so nothing was changed. ${hint}`);
}

/** With escapes for what cannot be seen, such as a no-break space, since that may be the only difference. */
function quoted(text: string): string {
  const escaped = (unit: string): string => `\\u${unit.charCodeAt(0).toString(16).padStart(4, "0")}`;
  return JSON.stringify(text).replace(/(?! )[\p{Z}\p{Cf}]/gu, (found) => found.split("").map(escaped).join(""));
}
