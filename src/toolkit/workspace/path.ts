import { AgentError } from "../../core/index.ts";
import { assertValid, rules } from "../../extension/index.ts";

const MAX_PATH_CHARS = 512;

/** The start of a path in its one spelling: NFC, with single forward slashes, and no "/" or "./" before it. */
export function normalPrefix(given: string): string {
  assertValid("A path", given, rules.string);
  if (given.length > MAX_PATH_CHARS) throw badPath(`A path may have ${MAX_PATH_CHARS} characters`);
  if (/\p{Cc}|\p{Cs}|[\u2028\u2029]/u.test(given))
    throw badPath("A path cannot have line breaks or control characters");
  const segments = given.trim().normalize().split(/[/\\]/);
  if (segments.some((segment) => segment.trim() === "..")) throw badPath('A path cannot have ".." in it');
  return segments.filter((segment, at) => segment !== "." && (segment || at === segments.length - 1)).join("/");
}

/** A file's path in its one spelling. */
export function normalPath(given: string): string {
  const path = normalPrefix(given);
  if (!path || path.endsWith("/")) throw badPath("A path must end in a file's name");
  return path;
}

function badPath(reason: string): AgentError {
  return new AgentError("config", `${reason}. Give it from the top of the workspace, such as "notes/plan.md".`);
}
