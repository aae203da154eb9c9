import { configError, messageOf } from "../../core/error.ts";
import type { Entry, Store } from "../../core/types/store.ts";

export type Page = NonNullable<Parameters<NonNullable<Store["list"]>>[0]>;

/** At five bytes a unit, the longest key still fits an index row of PostgreSQL. */
export const maxIdLength = 512;

export function checkId(id: string): void {
  if (typeof id === "string" && id.length >= 1 && id.length <= maxIdLength) return;
  const got = typeof id === "string" ? `one of ${id.length}` : typeof id;
  throw configError(`A session id must be a string of 1 to ${maxIdLength} characters, but got ${got}.`);
}

export function checkCount(name: string, value: number): void {
  if (Number.isSafeInteger(value) && value >= 0) return;
  throw configError(`\`${name}\` must be a whole number, 0 or more, but got ${messageOf(value)}.`);
}

export function checkPage({ prefix = "", after = "", limit }: Page = {}) {
  if (typeof prefix !== "string" || typeof after !== "string") {
    throw configError("`prefix` and `after` must be strings.");
  }
  if (limit !== undefined) checkCount("limit", limit);
  return { prefix, after, limit };
}

/** Checks an append, and gives its entries as JSON text, in which NUL and lone surrogates are escaped. */
export function checkAppend(id: string, at: number, entries: readonly Entry[]): string[] {
  checkId(id);
  checkCount("at", at);
  if (!Array.isArray(entries)) throw configError("`entries` must be an array of JSON objects.");
  return Array.from(entries, (entry, index) => {
    let reason = "it is not an object";
    try {
      const text = JSON.stringify(entry);
      if (text?.startsWith("{")) return text;
    } catch (error) {
      reason = messageOf(error);
    }
    throw configError(`Entry ${at + index} of session ${JSON.stringify(id)} must be a JSON object, but ${reason}.`);
  });
}

/** The id of the entry that an append says it follows, if it names one. */
export function afterOf(entries: readonly Entry[]): string | undefined {
  const after = entries[0]?.after;
  return typeof after === "string" ? after : undefined;
}
