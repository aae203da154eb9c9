import { AgentError } from "../../core/error.ts";
import type { Entry } from "../../core/types/store.ts";

/** The error of a read that met a damaged row. It carries the entries before that row, for the inspector. */
export function damagedLogError(message: string, before: readonly Entry[]): AgentError {
  // Behind a function, so that no logger prints the conversation along with the error.
  return Object.defineProperty(new AgentError("store", message), "entriesBefore", { value: () => before });
}

/** `undefined` unless the error is that of a damaged row. */
export function entriesBeforeDamage(error: unknown): readonly Entry[] | undefined {
  return (error as { entriesBefore?: () => readonly Entry[] } | undefined)?.entriesBefore?.();
}
