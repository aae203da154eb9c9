// Finds the JSON in what a model wrote around it: thinking, a code fence or prose.
import type { Json } from "../types/messages.ts";
import { parseExactJson } from "./exact-json.ts";

/** The tags that open models put around their thinking, where the server has no parser that takes it out. */
const TAG = "(?:\\w+:)?(?:think|thinking|thought|reasoning)";
const OPENS = `(?:<${TAG}>|\\[THINK\\])`;
const CLOSES = `(?:</${TAG}>|\\[/THINK\\])`;

/** The text without the code fence that wraps all of it. */
export function withoutFence(text: string): string {
  return text
    .trim()
    .replace(/^```+[a-z]*5?|```$/gi, "")
    .trim();
}

/** A call's arguments from their text, which may be in a fence or encoded more than once. */
export function decodeArguments(text: string): Json | undefined {
  let value: Json | undefined = text;
  while (typeof value === "string" && !/^-?\d+$/.test(value)) value = parseExactJson(withoutFence(value));
  return value;
}

/** What follows the model's thinking, which is nothing while that goes on. */
export function afterThinking(text: string): string {
  const blocks = new RegExp(`^(?:\\s*${OPENS}[^]*?(?:${CLOSES}|$))+`, "i").exec(text);
  if (blocks) return text.slice(blocks[0].length);
  // Some chat templates write the opening tag themselves. In these places the closing one is in no JSON string.
  const closing = new RegExp(`\\n${CLOSES}|${CLOSES}(?= *(?:\\r?\\n|\\{"\\w))`, "i").exec(text);
  return closing ? text.slice(closing.index + closing[0].length) : text;
}

/**
 * The objects and arrays that stand in prose, and the scalars that have a fence of their own. There are none if some
 * JSON in it is broken or unfinished, since what else is found might be a draft or a piece of that.
 */
export function jsonInProse(text: string): Json[] {
  const found: Json[] = [];
  const next = new RegExp(`[{[]|${OPENS}|\`\`\`\\w*\\r?\\n([^{[\\n]+)\\n\`\`\``, "gi");
  for (let match = next.exec(text); match; match = next.exec(text)) {
    const [start, scalar] = match;
    if (start.startsWith("<")) return [];
    if (scalar === undefined) next.lastIndex = endOfBrackets(text, match.index);
    const span = scalar ?? text.slice(match.index, next.lastIndex);
    const value = parseExactJson(span);
    if (value !== undefined) found.push(value);
    // Brackets with no quote in them, such as {city} or [see below], are prose.
    else if (scalar === undefined && /["']/.test(span)) return [];
  }
  return found;
}

/** Where the bracket at `start` is closed, or else the text ends. */
function endOfBrackets(text: string, start: number): number {
  let depth = 0;
  let inString = false;
  for (let at = start; at < text.length; at++) {
    const char = text[at];
    if (char === "\\") at++;
    else if (char === '"') inString = !inString;
    else if (inString) continue;
    else if (char === "{" || char === "[") depth++;
    else if ((char === "}" || char === "]") && --depth === 0) return at + 1;
  }
  return text.length;
}
