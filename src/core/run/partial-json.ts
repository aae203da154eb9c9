import type { Json } from "../types/messages.ts";
import { parseJson } from "../util/json.ts";

/** The value that the start of a JSON text stands for so far, or `undefined`. One pass. */
export function parsePartial(text: string): Json | undefined {
  const closers: string[] = [];
  let inString = false;
  /** Where the last whole member ends. */
  let whole = 0;
  for (let at = 0; at < text.length; at++) {
    const char = text[at];
    if (inString) {
      if (char === "\\") at++;
      else if (char === '"') inString = false;
    } else if (char === '"') {
      inString = true;
    } else if (char === ",") {
      whole = at;
    } else if (char === "{" || char === "[") {
      closers.push(char === "{" ? "}" : "]");
      whole = at + 1;
    } else if (char === "}" || char === "]") {
      closers.pop();
      whole = at + 1;
    }
  }
  const closing = closers.reverse().join("");
  return parseJson(text + (inString ? '"' : "") + closing) ?? parseJson(text.slice(0, whole) + closing);
}
