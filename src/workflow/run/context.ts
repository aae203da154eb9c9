import type { Run } from "../../core/run/run.ts";
import type { Writer } from "../../session/journal/writer.ts";
import type { JobConfig } from "../config.ts";
import type { JobEntry } from "../log/entries.ts";
import type { JobState } from "../log/state.ts";
import type { JobEvent } from "../types.ts";

/** What a step, an agent or a wait needs of the job's run. */
export interface RunContext {
  readonly config: JobConfig;
  readonly writer: Writer;
  /** Holds the job's signal, `app`, budget and usage. Agent steps are its children. */
  readonly root: Run;
  /** As far as the log has been read. */
  readonly job: JobState;
  /** Resolves once the entry is stored. If it rejects, the run has been stopped already. */
  write(entry: JobEntry & { readonly step: string }): Promise<void>;
  /** Tells the workflow and the listeners of what the log now says about a step. */
  stepChanged(name: string): void;
  emit(event: JobEvent): void;
}
