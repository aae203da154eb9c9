import type { LogEntry } from "../log/entries.ts";
import { isReferencePart } from "./references.ts";
import { partsOf, partsOfAnswer } from "./storage.ts";

/** An entry with a reference is of format 2, since an older release would send the reference to a provider as a URL. */
export function holdsReference(entry: LogEntry): boolean {
  if (entry.type === "message" || entry.type === "steer") return partsOf(entry.message).some(isReferencePart);
  return entry.type === "run" && (entry.answers ?? []).flatMap(partsOfAnswer).some(isReferencePart);
}
