import type { ServedJobEvent } from "../../server/jobs/follow.ts";
import type { JobStep, JobSummary } from "../../workflow/types.ts";
import type { ChatError } from "../types.ts";
import type { JobSnapshot, LiveStep } from "./types.ts";

export function blankJob(status: "loading" | "none"): JobSnapshot {
  return { status, steps: [], waits: [], pending: [], refused: [], unclaimed: [], usage: { input: 0, output: 0 } };
}

/** Folds a job's events into snapshots. */
export class JobState {
  readonly listeners = new Set<(snapshot: JobSnapshot) => void>();
  /** The id of the last event, from which the server goes on. */
  cursor: string | undefined;
  snapshot = blankJob("loading");
  #summary: JobSummary | JobSnapshot = this.snapshot;
  #steps = new Map<string, LiveStep>();
  /** By step. Kept apart, since a step's live events may come before the snapshot that lists it. */
  readonly #live = new Map<string, Pick<LiveStep, "text" | "progress">>();
  #connectionError: ChatError | undefined;
  #isChanged = false;

  take(id: string, event: ServedJobEvent): void {
    this.cursor = id;
    this.setConnectionError(undefined);
    if (event.type === "step") this.#setStep(event.step);
    else if (event.type === "progress") this.#setLive(event.name, { progress: event.data });
    else if (event.type === "agent") this.#takeAgentEvent(event);
    else if (event.type === "snapshot") {
      const { type: _, steps, ...summary } = event;
      this.#steps = new Map();
      for (const step of steps) this.#setStep(step);
      this.#setSummary(summary);
    } else if (event.type === "summary" || event.type === "end") {
      const { type: _, ...summary } = event;
      this.#setSummary(summary);
    }
  }

  /** There is no such job, or no longer. */
  clear(): void {
    this.cursor = undefined;
    this.#steps.clear();
    this.#live.clear();
    this.setConnectionError(undefined);
    this.#setSummary(blankJob("none"));
  }

  setConnectionError(error: ChatError | undefined): void {
    if (error?.message === this.#connectionError?.message) return;
    this.#connectionError = error;
    this.#changed();
  }

  #takeAgentEvent({ name, event }: Extract<ServedJobEvent, { type: "agent" }>): void {
    if (event.type === "text") this.#setLive(name, { text: (this.#live.get(name)?.text ?? "") + event.text });
    // A new reply begins, or one that failed begins again.
    else if (event.type === "step" || event.type === "retry") this.#setLive(name, { text: "" });
  }

  #setLive(name: string, live: Pick<LiveStep, "text" | "progress">): void {
    this.#live.set(name, { ...this.#live.get(name), ...live });
    const step = this.#steps.get(name);
    if (step) this.#setStep(step);
  }

  #setStep(step: JobStep): void {
    this.#steps.set(step.name, { ...step, ...this.#live.get(step.name) });
    this.#changed();
  }

  /** Each look at a paused job brings its summary again, which is no reason to draw. */
  #setSummary(summary: JobSummary | JobSnapshot): void {
    if (JSON.stringify(summary) === JSON.stringify(this.#summary)) return;
    this.#summary = summary;
    this.#changed();
  }

  /** The events of one chunk make one snapshot. */
  #changed(): void {
    if (this.#isChanged) return;
    this.#isChanged = true;
    queueMicrotask(() => {
      const connectionError = this.#connectionError;
      this.#isChanged = false;
      this.snapshot = {
        ...this.#summary,
        steps: [...this.#steps.values()],
        ...(connectionError && { connectionError }),
      };
      for (const listener of [...this.listeners]) listener(this.snapshot);
    });
  }
}
