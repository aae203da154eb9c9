import type { Json } from "../types/messages.ts";
import { parseJson } from "./json.ts";

/** A JavaScript number holds any 15 significant digits. */
const SAFE_DIGITS = 15;
/** Every streamed event is searched for this. Written out, it lets V8 skip ahead, which `\d{16}` does not. */
const TOO_MANY_DIGITS = /* @__PURE__ */ new RegExp(/* @__PURE__ */ "\\d".repeat(SAFE_DIGITS + 1));

/** Whether a JSON number is an integer that would come back with other digits. */
function losesDigits(literal: string): boolean {
  const digits = /^-?(\d+)(\.0+)?$/.exec(literal)?.[1];
  return !!digits && !Number.isSafeInteger(Number(digits)) && /[1-9]/.test(digits.slice(SAFE_DIGITS));
}

function quoteBigIntegers(json: string): string {
  let inString = false;
  return json.replace(/\\.|"|-?\d[\d.eE+-]*/g, (token) => {
    if (token === '"') inString = !inString;
    return !inString && losesDigits(token) ? `"${token.split(".")[0]}"` : token;
  });
}

/** `parseJson` for what a model writes. An integer that a number cannot hold, such as a 64-bit id, becomes a string. */
export function parseExactJson(text: string): Json | undefined {
  const value = parseJson(text);
  // Only valid JSON is quoted, since quotes would turn a number in a key's place into a legal key.
  return value !== undefined && TOO_MANY_DIGITS.test(text) ? parseJson(quoteBigIntegers(text)) : value;
}
