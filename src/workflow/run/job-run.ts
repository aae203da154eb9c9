import { type AgentError, toAgentError } from "../../core/error.ts";
import { applyBudget } from "../../core/run/budget.ts";
import { childOptions } from "../../core/run/child.ts";
import { endBareRun } from "../../core/run/end.ts";
import { defaults, type Options } from "../../core/run/options.ts";
import { createRun, failRun, type Run, setAgent, stopOnAbort, stopRun, withinGrace } from "../../core/run/run.ts";
import { after, type Cancel, deferred, noop, onAbort } from "../../core/util/abort.ts";
import { LEASE_RENEWAL_MS } from "../../session/coordinator/coordinator.ts";
import { ThreadJournal } from "../../session/journal/thread-journal.ts";
import { Writer } from "../../session/journal/writer.ts";
import { type EndEntry, type LogEntry, type StoredEntry, stamp } from "../../session/log/entries.ts";
import type { Log } from "../../session/log/log.ts";
import type { RunRecord } from "../../session/log/state.ts";
import type { JobConfig } from "../config.ts";
import { type BeginEntry, inJob, type JobEntry } from "../log/entries.ts";
import { type JobState, jobOf, type StepRecord } from "../log/state.ts";
import { summaryOf, usageOf, viewOfStep } from "../log/view.ts";
import { startWorkflow } from "../replay/flow.ts";
import { type Conclusion, LONG_REST_TURNS, Replay, type Request } from "../replay/replay.ts";
import type { JobEvent, JobRunOptions } from "../types.ts";
import { runAgent } from "./agent.ts";
import type { RunContext } from "./context.ts";
import { endingOf } from "./ending.ts";
import { type Audience, audienceOf } from "./events.ts";
import { runStep } from "./step.ts";
import { Waits } from "./waits.ts";

/** One run of a job: from its claim until the job ends or pauses, or the run is stopped. */
export class JobRun implements RunContext {
  readonly config: JobConfig;
  readonly writer: Writer;
  readonly root: Run;
  readonly #replay: Replay;
  readonly #waits = new Waits(this);
  readonly #audience: Audience | undefined;
  /** Outcomes that the store failed to take. */
  readonly #unsaved: StoredEntry[] = [];
  /** How many steps and agents are at work, or being written. */
  #active = 0;
  /** Set while a pause is being stored: what the function asks for meanwhile, which begins only if the pause fails. */
  #heldBack: Request[] | undefined;
  #wake: () => void = noop;

  constructor(config: JobConfig, log: Log, claim: RunRecord, { app, signal, onEvent, budget }: JobRunOptions) {
    const { parent, workflow } = config;
    this.config = config;
    this.writer = new Writer(log, claim, (failure) => this.stop(failure));
    this.#replay = new Replay(log.state, { perform: (each) => this.#perform(each), changed: () => this.#wake() });
    this.#audience = audienceOf(config, claim.id, onEvent, (failure) => this.stop(failure));

    const own = { ...defaults(), budget: budget ?? config.budget ?? workflow.budget } as unknown as Options;
    const setup = { id: claim.id, parent, callJournal: new ThreadJournal(this.writer, undefined, []) };
    this.root = createRun(parent ? childOptions(parent, own) : own, { app }, setup);
    this.root.usage = log.state.spent.get("")?.usage;
    setAgent(this.root, this.root.options);
    void applyBudget(this.root);
    stopOnAbort(this.root, signal);
  }

  get job(): JobState {
    return jobOf(this.writer.state);
  }

  /** What the function threw, if it did. */
  get thrown(): unknown {
    const { conclusion } = this.#replay;
    return conclusion && "thrown" in conclusion ? conclusion.thrown : undefined;
  }

  stop(failure?: AgentError): void {
    if (failure) failRun(this.root, failure);
    else stopRun(this.root);
  }

  async write(entry: JobEntry & { readonly step: string }): Promise<void> {
    // It was given up on when the grace ran out.
    if (this.root.phase.name !== "starting") return;
    const stamped = stamp(inJob(entry));
    try {
      await this.writer.write(stamped);
    } catch (error) {
      if (entry.type === "outcome") this.#unsaved.push(stamped);
      throw error;
    }
    this.stepChanged(entry.step);
  }

  stepChanged(name: string): void {
    this.#replay.settled(name);
    if (!this.#audience) return;
    const { job } = this;
    this.emit({ type: "step", step: viewOfStep(job, job.steps.get(name) as StepRecord) });
  }

  emit(event: JobEvent): void {
    if (this.root.phase.name !== "closed") this.#audience?.push(event);
  }

  /** Rejects if the run itself failed, as for a store that is down. The job's own failure is in the log. */
  async run(): Promise<void> {
    const { config, writer, root } = this;
    const unwatch = this.#watchLog();
    const unlisten = onAbort(root.signal, () => {
      this.#replay.close();
      this.#wake();
    });
    try {
      startWorkflow(this.#replay, config, this.job.begin as BeginEntry, root.ctx.app);
      await this.#advance();
    } catch (error) {
      this.stop(toAgentError(error, "store", "The job"));
    }
    this.#replay.close();
    if (!writer.record.end) await this.#endStopped();
    unlisten();
    unwatch();
    await this.#close();
  }

  /** Looks for values, answers and a cancel from elsewhere, and on a store with no lock renews the lease. */
  #watchLog(): Cancel {
    const { coordinator, id, pollMs } = this.config;
    const { writer } = this;
    const look = (): void => {
      writer.poll().then(() => this.#waits.needsLook && this.#wake(), noop);
    };
    const unwatch = coordinator.watch(id, pollMs, look);
    const lease = coordinator.store.lock ? undefined : setInterval(() => writer.renewLease(), LEASE_RENEWAL_MS);
    return () => {
      unwatch();
      clearInterval(lease);
    };
  }

  #perform(request: Request): void {
    if (this.#heldBack) this.#heldBack.push(request);
    else if (request.type === "step") this.#track(runStep(this, request));
    else if (request.type !== "agent") this.#track(this.#waits.open(request));
    else if (this.job.steps.get(request.name)?.phase === "waiting") this.#waits.park(request);
    else this.#startAgent(request);
    this.#wake();
  }

  #startAgent(request: Request & { type: "agent" }): void {
    const parkIfPaused = (): void => {
      if (this.job.steps.get(request.name)?.phase === "waiting") this.#waits.park(request);
    };
    this.#track(runAgent(this, request).then(parkIfPaused));
  }

  #track(work: Promise<void>): void {
    const finish = (): void => {
      this.#active--;
      this.#wake();
    };
    this.#active++;
    work.then(finish, (error) => {
      this.stop(toAgentError(error, "store", "A step"));
      finish();
    });
  }

  /** Feeds the function its outcomes, until the run's end is stored or its signal fires. */
  async #advance(): Promise<void> {
    const replay = this.#replay;
    const stored = this.job.outcomes;
    while (!this.root.signal.aborted && !this.writer.record.end) {
      const delivered = await replay.deliverNext();
      // What has fallen due is judged only once the function has got to all the waits that it had begun.
      if (delivered && !replay.hasPassed(stored + 1)) continue;
      if (!replay.closed && this.#waits.needsLook) {
        for (const request of await this.#waits.settleDue()) this.#startAgent(request);
      } else if (!delivered) {
        await this.#endOrWait();
      }
    }
  }

  async #endOrWait(): Promise<void> {
    const replay = this.#replay;
    if (this.root.signal.aborted || (replay.hasReady && !replay.closed)) return;
    if (this.#active === 0 && replay.conclusion) return this.#endJob(replay.conclusion);
    if (this.#active === 0 && this.#waits.size > 0) return this.#tryPause();
    const { nextTime } = this.#waits;
    const isTimed = !replay.closed && this.#waits.size > 0;
    const cancelTimer = after(isTimed ? Math.max(nextTime - Date.now(), 0) : undefined, () => this.#wake());
    await this.#nextChange();
    cancelTimer();
  }

  #nextChange(): Promise<void> {
    const { promise, resolve } = deferred();
    this.#wake = resolve;
    return promise;
  }

  async #endJob(conclusion: Conclusion): Promise<void> {
    const ending = endingOf(this.#replay, conclusion);
    const status = ending.type === "fail" ? "failed" : "completed";
    await this.writer.commit(() => (this.job.ending ? [this.#end("aborted")] : [inJob(ending), this.#end(status)]));
  }

  /** A value or an answer that is stored first keeps the run going, so none is left with nobody to act on it. */
  async #tryPause(): Promise<void> {
    const replay = this.#replay;
    const isAtRest = (): boolean => !replay.closed && !replay.hasReady && this.#active === 0 && !this.#waits.needsLook;
    await replay.rest(LONG_REST_TURNS);
    if (!isAtRest()) return;
    const next = this.#waits.nextTime;
    if (next < Infinity) await this.config.wake?.(next);
    const heldBack: Request[] = [];
    this.#heldBack = heldBack;
    await this.writer.commit(() => {
      if (!isAtRest() || heldBack.length > 0) return [];
      const left = [...this.job.open].filter(({ name }) => !this.#waits.has(name));
      return [...left.map(({ name }) => inJob({ type: "close", step: name })), this.#end("paused")];
    });
    this.#heldBack = undefined;
    if (!this.writer.record.end) for (const request of heldBack) this.#perform(request);
  }

  /** Work that returns within the grace is stored. What does not stays open, as after a crash. */
  async #endStopped(): Promise<void> {
    const { writer, root, config } = this;
    const settle = async (): Promise<void> => {
      while (this.#active > 0) await this.#nextChange();
    };
    await withinGrace(root, settle());
    root.phase = { name: "ending" };
    try {
      await writer.commit(() => [this.#end("aborted")]);
    } catch (error) {
      if ((error as AgentError).code === "conflict") return;
      const entries = [...writer.unsavedEntries(), ...this.#unsaved];
      config.coordinator.unsaved.set(config.id, { run: writer.record.id, entries });
    }
  }

  #end(status: EndEntry["status"]): LogEntry {
    const { usage } = this.root;
    return { type: "end", status, usage: usage ?? usageOf(this.writer.state), ...(usage && { spent: { "": usage } }) };
  }

  async #close(): Promise<void> {
    const { root, writer, config } = this;
    config.coordinator.notifyWatchers(config.id);
    if (writer.record.end) this.emit({ type: "end", ...summaryOf(writer.state) });
    const backlog = this.#audience?.drained();
    if (backlog) await withinGrace(root, backlog);
    this.#audience?.close();
    await endBareRun(root);
  }
}
