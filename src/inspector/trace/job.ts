import { soundUsage } from "../../core/run/usage.ts";
import type { Usage } from "../../core/types/messages.ts";
import { readEntry, type StoredEntry } from "../../session/log/entries.ts";
import { apply, emptyState, type State } from "../../session/log/state.ts";
import type { JobEntry } from "../../workflow/log/entries.ts";
import { jobOf, type StepRecord } from "../../workflow/log/state.ts";
import { usageOf, viewOfStep } from "../../workflow/log/view.ts";
import { callerOf, isTime, timeOf } from "../format.ts";
import { addDetail, type Charge, newSpan, rowsOf, type Source, type Span, type Turn } from "./spans.ts";
import { answer, closeQuestions, type JobInCall, newThread, type ThreadTrace, ThreadTracer } from "./threads.ts";

type Sent = Extract<JobEntry, { type: "send" }>;

/** Turns a job's entries into one turn, with a span for each step. Each entry comes after `state` has taken it. */
export class JobTracer {
  readonly #state: State;
  readonly #tracer = new ThreadTracer(jobInCall);
  readonly #spans: Span[] = [];
  readonly #spansOfCall: ThreadTrace["spans"] | undefined;
  readonly #steps = new Map<string, Span>();
  readonly #sent = new Map<string, Sent>();
  /** Each run, with what the job had used in all when the run last wrote. */
  readonly #runs: { readonly at: number | undefined; total?: Usage; failed?: boolean }[] = [];
  #last: Source = { entry: 0, at: undefined };

  /** A job inside a tool call is drawn under that call, which also shows the questions of its agents. */
  constructor(state: State, spansOfCall?: ThreadTrace["spans"]) {
    this.#state = state;
    this.#spansOfCall = spansOfCall;
  }

  add(entry: StoredEntry, source: Source): void {
    this.#last = source;
    if (entry.type === "child") this.#tracer.addToChild(entry, source);
    if (entry.type === "job") this.#addJobEntry(entry.entry as unknown as JobEntry, source);
    if (entry.type === "end") this.#tracer.endRun();
    if (entry.type === "run") {
      this.#tracer.beginRun(source);
      this.#runs.push({ at: source.at });
    }
    const run = this.#runs.at(-1);
    if (run) run.total = usageOf(this.#state);
    if (run && entry.type === "end") run.failed = entry.status === "failed";
  }

  #addJobEntry(entry: JobEntry, source: Source): void {
    const { steps } = jobOf(this.#state);
    const event = eventSpan(entry, source);
    if (event) this.#addSpan(event, source);
    if (entry.type === "send") this.#sent.set(entry.step, entry);
    if (entry.type === "refuse") this.#sent.delete(entry.step);
    const step = "step" in entry ? steps.get(entry.step) : undefined;
    if (!step) return;
    const span = this.#steps.get(step.name) ?? this.#addStep(step, source);
    const thread = this.#tracer.children.get(step.key);
    span.entry = source.entry;
    if (entry.type === "start") span.workStart = source.at;
    if (entry.type === "answer" && thread) answer(thread, entry.answers, entry.caller, source);
    if (entry.type === "outcome" && entry.error) addDetail(span, `Error at ${timeOf(source.at)}`, entry.error);
  }

  #addStep({ name, type, key }: StepRecord, source: Source): Span {
    const span = newSpan(type, name, source);
    this.#steps.set(name, span);
    this.#addSpan(span, source);
    if (type !== "agent") return span;
    const thread = newThread(() => span.children, !this.#spansOfCall);
    this.#tracer.children.set(key, thread);
    return span;
  }

  #addSpan(span: Span, source: Source): void {
    (this.#spansOfCall?.(source) ?? this.#spans).push(span);
  }

  finish(): Turn[] {
    this.#tracer.finish();
    const job = jobOf(this.#state);
    for (const [name, span] of this.#steps) {
      const step = job.steps.get(name) as StepRecord;
      const { status, endedAt, attempts, error } = viewOfStep(job, step);
      const isOver = status !== "running" && status !== "waiting" && status !== "queued";
      Object.assign(span, { status, error: error?.message, end: isOver ? (endedAt ?? this.#last.at) : undefined });
      if (isOver) for (const row of rowsOf(span.children)) closeQuestions(row.span, { ...this.#last, at: span.end });
      const sent = step.type === "wait" ? this.#sent.get(name) : undefined;
      if (attempts) span.note = `It was started ${attempts} times.`;
      if (sent) span.note = `A value was sent${callerOf(sent.caller)}.`;
      else if (status === "waiting" && step.until !== undefined) span.note = `Until ${timeOf(step.until)}.`;
      addDetail(span, "Data", step.data);
      addDetail(span, "Value", sent ? sent.value : step.outcome?.value);
    }
    return [{ number: 1, start: this.#spans[0]?.start, spans: this.#spans, charges: this.#charges() }];
  }

  /** A job's total goes on from run to run, so each run is charged what it added. */
  #charges(): Charge[] {
    let before: Usage = { input: 0, output: 0 };
    return this.#runs.map(({ at, total, failed }) => {
      const now = soundUsage(total) ?? before;
      const cost = now.cost === undefined ? undefined : now.cost - (before.cost ?? 0);
      const usage = { input: now.input - before.input, output: now.output - before.output, cost };
      before = now;
      return { at, usage, failed };
    });
  }
}

/** The job of a workflow that was called as a tool. Its entries lie inside those of the call. */
export function jobInCall(spans: ThreadTrace["spans"]): JobInCall {
  const state = emptyState();
  const tracer = new JobTracer(state, spans);
  return {
    add(given, source) {
      const entry = readEntry(given);
      apply(state, entry);
      tracer.add(entry, { ...source, at: isTime(entry.at) ? entry.at : undefined });
    },
    finish: () => void tracer.finish(),
  };
}

/** The row for an entry that is about the job as a whole. */
function eventSpan(entry: JobEntry, source: Source): Span | undefined {
  const event = (name: string, fields?: Partial<Span>): Span => newSpan("event", name, source, fields);
  switch (entry.type) {
    case "begin":
      return event("begun", {
        note: entry.caller === undefined ? undefined : `Begun${callerOf(entry.caller)}.`,
        details: [["Input", entry.input ?? null]],
      });
    case "recover":
      return event("recovered", { note: "Its process had died, and another took over." });
    case "retry":
      return event("retried", { details: [["Steps", entry.steps]] });
    case "refuse":
      return event(entry.step, { status: "refused", note: entry.message });
    case "complete":
      return event("ended", { status: "completed", details: [["Output", entry.output ?? null]] });
    case "fail":
      return event("ended", { status: "failed", error: entry.error.message });
    case "cancel":
      return event("ended", { status: "cancelled" });
    default:
      return undefined;
  }
}
