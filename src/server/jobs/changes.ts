import type { AnyWorkflow } from "../../workflow/config.ts";
import { jobOf } from "../../workflow/log/state.ts";
import type { JobSummary } from "../../workflow/types.ts";
import type { Topic } from "../changes.ts";
import { belongsTo } from "./host.ts";
import { hostedSummary } from "./view.ts";

/** A job's state, as `onChange` gets it. */
export interface JobChange extends Pick<JobSummary, "waits" | "pending" | "error"> {
  readonly id: string;
  readonly status: JobSummary["status"] | "deleted";
}

export function jobTopic(workflow: Pick<AnyWorkflow, "name">): Topic<JobChange> {
  return {
    kind: "job",
    includes: (log) => jobOf(log.state).begin !== undefined && belongsTo(workflow, log),
    describe({ id, id0, state, deleted }) {
      if (deleted || !jobOf(state).begin)
        return { change: { id, status: "deleted", waits: [], pending: [] }, version: "" };
      const { status, waits, pending, error } = hostedSummary(state);
      const open = [waits.map(({ name }) => name), pending.map(({ type, call }) => [type, call.id])];
      const version = JSON.stringify([id0, status, open, error]);
      return { change: { id, status, waits, pending, ...(error && { error }) }, version };
    },
  };
}
