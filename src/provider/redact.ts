import { AgentError } from "../core/error.ts";
import { isString } from "../core/util/check.ts";

const MAX_MESSAGE_CHARS = 500;
/** A key this short, such as "x", is hidden only where it stands as a word by itself. */
const SHORT_KEY = 7;
/** A word that shares this many characters with a key counts as a shortened copy of it. */
const TELLING_CHARS = 12;
const MAX_VALUES_SEARCHED = 1000;

function isPartOf(key: string, word: string): boolean {
  if (word.length < TELLING_CHARS) return word === key;
  return key.includes(word) || (key.length >= TELLING_CHARS && word.includes(key.slice(0, TELLING_CHARS)));
}

/** Providers echo keys whole, shortened or starred out. */
function hideSecrets(text: string, secrets: readonly string[]): string {
  const leaks = (word: string): boolean => /\w\*{3}|\*{3}\w/.test(word) || secrets.some((key) => isPartOf(key, word));
  return secrets
    .reduce((rest, key) => (key.length > SHORT_KEY ? rest.replaceAll(key, "[key]") : rest), text)
    .replace(/[\w*-]+/g, (word) => (leaks(word) ? "[key]" : word));
}

/** The errors of `fetch` wrappers may hold the whole request, and loggers print all of a cause. */
function holdsSecret(cause: unknown, secrets: readonly string[]): boolean {
  const found = new Set([cause]);
  for (const value of found) {
    if (isString(value)) {
      const withoutStack = value.replace(/\n +at .*/g, "");
      if (hideSecrets(withoutStack, secrets) !== withoutStack) return true;
    } else if (typeof value === "object" && value) {
      if (value instanceof Headers || found.size > MAX_VALUES_SEARCHED) return true;
      for (const key of [...Reflect.ownKeys(value), "message", "headers"]) found.add(Reflect.get(value, key));
    }
  }
  return false;
}

/** A short copy of an error that is safe to log. */
export function redacted(error: AgentError, secrets: readonly string[]): AgentError {
  const cause = holdsSecret(error.cause, secrets) ? undefined : error.cause;
  const message = hideSecrets(error.message, secrets).slice(0, MAX_MESSAGE_CHARS).toWellFormed();
  return new AgentError(error.code, message, { ...error, cause });
}
