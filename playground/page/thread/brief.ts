import type { Json } from "isolane";

/** A call's input, on one line. */
export function brief(input: Json): string {
  if (typeof input !== "object" || input === null) return String(input);
  return Object.values(input)
    .map((value) => (typeof value === "string" ? value : JSON.stringify(value)))
    .join(", ");
}
