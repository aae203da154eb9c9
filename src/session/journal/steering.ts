import type { Json, Message } from "../../core/types/messages.ts";
import { isObject } from "../../core/util/json.ts";
import type { SessionConfig } from "../config.ts";
import type { RunRecord, State } from "../log/state.ts";

export function isSameCaller({ callerKey }: SessionConfig, a: Json | undefined, b: Json | undefined): boolean {
  if (a == null || b == null) return a == null && b == null;
  const [first, second] = callerKey ? [callerKey(a), callerKey(b)] : [a, b];
  // A key that is missing, say for a misspelt field, must not make everyone the same caller.
  return first == null || second == null ? sortedJson(a) === sortedJson(b) : sortedJson(first) === sortedJson(second);
}

function sortedJson(value: unknown): string {
  const byKey = ([a]: [string, unknown], [b]: [string, unknown]): number => (a < b ? -1 : 1);
  return JSON.stringify(value, (_, each) =>
    isObject(each) ? Object.fromEntries(Object.entries(each).sort(byKey)) : each,
  );
}

/**
 * The steered input that may join this run. Words run tools as the run's caller, so they wait for a run of their own
 * caller. Only a host with no `callerKey` lets anyone who may steer add to the run that was going on.
 */
export function steersFor(config: SessionConfig, state: State, run: RunRecord): Message[] {
  return state.steers
    .filter(({ caller, run: target }) => {
      if (caller === undefined || isSameCaller(config, caller, run.caller)) return true;
      return !config.callerKey && state.runs.get(target ?? "")?.origin === run.origin;
    })
    .map(({ message }) => message);
}
