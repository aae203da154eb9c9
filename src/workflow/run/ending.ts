import { configError, messageOf } from "../../core/error.ts";
import { jobFailure } from "../errors.ts";
import type { EndingEntry } from "../log/entries.ts";
import type { Conclusion, Replay } from "../replay/replay.ts";
import { throughJson } from "../values.ts";

/** How the job ends, now that its function has ended and its steps have settled. */
export function endingOf(replay: Replay, conclusion: Conclusion): EndingEntry {
  if ("thrown" in conclusion) {
    const { thrown } = conclusion;
    const causes = new Set([...replay.causes.of(thrown), ...replay.takeUnseenFailures()]);
    return { type: "fail", error: jobFailure(thrown, replay.causes.stepsBehind(thrown)[0]), causes: [...causes] };
  }
  try {
    return { type: "complete", output: throughJson(conclusion.returned) };
  } catch (cause) {
    const error = configError(`The workflow ran, but JSON cannot hold its result: ${messageOf(cause)}`);
    return { type: "fail", error: jobFailure(error, undefined), causes: [] };
  }
}
