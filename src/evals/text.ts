import { toJson } from "../extension/index.ts";

export function isRecord(value: unknown): value is Readonly<Record<string, unknown>> {
  return typeof value === "object" && value !== null && !Array.isArray(value);
}

/** JSON with sorted keys, so that equal values have equal text. */
export function stableJson(value: unknown): string {
  return JSON.stringify(toJson(value), (_key, field) =>
    isRecord(field) ? Object.fromEntries(Object.entries(field).sort(([a], [b]) => (a < b ? -1 : 1))) : field,
  );
}

/** A string as it is, and anything else as JSON. */
export function asText(value: unknown): string {
  return typeof value === "string" ? value : JSON.stringify(toJson(value));
}

/** One line of at most `maxChars`, with no character that a terminal would take as a command. */
export function shorten(text: string, maxChars: number): string {
  const line = text.replace(/[\s\p{Cc}\p{Bidi_Control}]+/gu, " ").trim();
  return (line.length > maxChars ? `${line.slice(0, maxChars - 1).replace(/\p{Cs}$/u, "")}…` : line).toWellFormed();
}

/** As in "1 case" and "2 cases". */
export function count(amount: number, noun: string): string {
  return `${amount.toLocaleString("en-US")} ${noun}${amount === 1 ? "" : "s"}`;
}
