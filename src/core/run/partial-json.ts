import type { Json } from "../types/messages.ts";

/** Punctuation, a string with its closing quote if that has come, or another scalar. */
const TOKEN =
  // biome-ignore lint/suspicious/noControlCharactersInRegex: JSON forbids them in a string
  /[ \t\r\n]*(?:([{}[\],:])|(")(?:[^"\\\0-\x1f]+|\\["\\/bfnrt]|\\u[\da-fA-F]{4})*("?)|-?(?:0|[1-9]\d*)(?:\.\d+)?(?:[eE][+-]?\d+)?|true|false|null)/gy;

/** How a value may begin. "0" stands for any scalar but a string. */
const VALUE = '{["0';

/**
 * The value that the start of a JSON text stands for so far, or `undefined`. It reads up to the first character that
 * does not belong, so a longer text never gives less than a shorter one. One pass.
 */
export function parsePartial(text: string, parse: (json: string) => Json | undefined = JSON.parse): Json | undefined {
  const closers: string[] = [];
  let allowed = VALUE;
  /** Where the last value or bracket ends. A key that has no value yet lies after it. */
  let end = 0;
  let quote = "";
  for (const { 0: token, 1: punctuation, 2: opened, 3: closed, index } of text.matchAll(TOKEN)) {
    const kind = punctuation ?? opened ?? "0";
    if (!allowed.includes(kind)) break;
    if (kind === "," || kind === ":") {
      allowed = kind === "," && closers.at(-1) === "}" ? '"' : VALUE;
    } else if (opened && !allowed.startsWith(VALUE)) {
      allowed = closed ? ":" : "";
    } else {
      end = index + token.length;
      if (kind === "}" || kind === "]") closers.pop();
      if (kind === "{" || kind === "[") {
        closers.push(kind === "{" ? "}" : "]");
        allowed = kind === "{" ? '"}' : `${VALUE}]`;
      } else if (opened && !closed) {
        quote = '"';
        break;
      } else {
        allowed = closers.length > 0 ? `,${closers.at(-1)}` : "";
      }
    }
  }
  return end > 0 ? parse(text.slice(0, end) + quote + closers.reverse().join("")) : undefined;
}
