import { AgentError } from "../../core/error.ts";
import { expiredAnswers } from "../../core/tools/answers.ts";
import { storedError } from "../errors.ts";
import { dueTimeOf, unansweredOf } from "../log/due.ts";
import { inJob, type JobEntry } from "../log/entries.ts";
import type { StepRecord } from "../log/state.ts";
import type { AgentRequest, WaitRequest } from "../replay/replay.ts";
import { check, copyOf, parsingOf } from "../values.ts";
import type { RunContext } from "./context.ts";

type Parked = WaitRequest | AgentRequest;

/** The waits, sleeps and paused agents that the workflow has got to in this run. */
export class Waits {
  /** When the first of them falls due, unless a value or an answer arrives. */
  nextTime = Infinity;
  readonly #run: RunContext;
  readonly #parked = new Map<string, Parked>();
  /** The job's `arrivals` at the last look. Unset if some have fallen due since. */
  #arrivalsSeen: number | undefined = 0;

  constructor(run: RunContext) {
    this.#run = run;
  }

  get size(): number {
    return this.#parked.size;
  }

  get needsLook(): boolean {
    return this.size > 0 && (this.#arrivalsSeen !== this.#run.job.arrivals || Date.now() >= this.nextTime);
  }

  has(name: string): boolean {
    return this.#parked.has(name);
  }

  park(request: Parked): void {
    this.#parked.set(request.name, request);
    this.nextTime = Math.min(this.nextTime, dueTimeOf(this.#run.job, this.#recordOf(request.name)));
  }

  /** Stores that it has begun, unless the log says so. The first deadline that was stored stays. */
  async open(request: WaitRequest): Promise<void> {
    const { name, type, ms = Infinity, data } = request;
    if (this.#run.job.steps.get(name)?.phase !== "waiting") {
      const until = ms < Infinity ? Math.ceil(Date.now() + Math.max(ms, 0)) : undefined;
      await this.#run.write({ type: "wait", step: name, sleep: type === "sleep" || undefined, until, data });
    }
    this.park(request);
  }

  /**
   * Settles those that are due, in the order in which they fell due, so that a race has the same winner however late
   * the job is run. It gives the agents that can go on.
   */
  async settleDue(): Promise<AgentRequest[]> {
    const run = this.#run;
    const { arrivals } = run.job;
    const due = this.#takeDue();
    if (due.length === 0) return [];
    const entries = (await Promise.all(due.map((request) => this.#entriesFor(request)))).flat().map(inJob);
    // A value that is stored first beats the deadline.
    await run.writer.commit(() => (run.job.arrivals === arrivals ? entries : []));
    this.#arrivalsSeen = undefined;
    const settled = due.filter(({ name }) => {
      const { outcome, asked } = this.#recordOf(name);
      return outcome || asked?.answers.size;
    });
    for (const { name, type } of settled) {
      this.#parked.delete(name);
      if (type !== "agent") run.stepChanged(name);
    }
    return settled.filter((request) => request.type === "agent");
  }

  #takeDue(): Parked[] {
    const { job } = this.#run;
    const times = Array.from(this.#parked.values(), (request) => ({
      request,
      at: dueTimeOf(job, this.#recordOf(request.name)),
    }));
    const now = Date.now();
    this.#arrivalsSeen = job.arrivals;
    this.nextTime = times.reduce((earliest, { at }) => (at > now ? Math.min(earliest, at) : earliest), Infinity);
    return times
      .filter(({ at }) => at <= now)
      .sort((a, b) => a.at - b.at)
      .map(({ request }) => request);
  }

  async #entriesFor(request: Parked): Promise<JobEntry[]> {
    const step = request.name;
    if (request.type === "agent") {
      const answers = expiredAnswers(unansweredOf(this.#recordOf(step)));
      return answers.length > 0 ? [{ type: "answer", step, answers }] : [];
    }
    if (request.type === "sleep") return [{ type: "outcome", step }];
    const sent = this.#run.job.sent.get(step);
    if (!sent) {
      const error = new AgentError("timeout", `Nothing was sent to the wait ${JSON.stringify(step)} in time.`);
      return [{ type: "outcome", step, error: storedError(error) }];
    }
    const checked = await check(request.schema, copyOf(sent.value));
    if (checked.problem !== undefined) return [{ type: "refuse", step, message: checked.problem }];
    return [{ type: "outcome", step, ...parsingOf(sent.value, checked.value) }];
  }

  #recordOf(name: string): StepRecord {
    return this.#run.job.steps.get(name) as StepRecord;
  }
}
