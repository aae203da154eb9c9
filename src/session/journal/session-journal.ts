import { toAgentError } from "../../core/error.ts";
import type { Pause, Started } from "../../core/messages/results.ts";
import type { Ended, Journal, RunJournal, RunRequest, RunStart } from "../../core/run/journal.ts";
import { failRun, type Run, stopRun, withinGrace } from "../../core/run/run.ts";
import type { BackgroundControl } from "../../core/types/background.ts";
import type { Awaitable } from "../../core/types/context.ts";
import type { RunResult } from "../../core/types/events.ts";
import type { Json, Message, Usage } from "../../core/types/messages.ts";
import { type Cancel, noop, unlessAborted } from "../../core/util/abort.ts";
import { toJson } from "../../core/util/json.ts";
import { controlFor } from "../background/control.ts";
import type { CompactionStore } from "../compaction/middleware.ts";
import type { SessionConfig } from "../config.ts";
import { isWithinChain, noticesFor } from "../due.ts";
import { saveBeforeRun } from "../files/run-files.ts";
import { phaseOf } from "../log/background.ts";
import { unanswered, waitingInBackground } from "../log/history.ts";
import type { Log } from "../log/log.ts";
import { rewindEntries } from "../log/rewind.ts";
import { NO_RUN, type RunRecord, runWithKey } from "../log/state.ts";
import { waitForStoppedRun } from "../stop.ts";
import { type AcquiredRun, acquireRun, answersBackgroundOnly, type Sender, type SessionRequest } from "./acquire.ts";
import { correctEnd, type EndingRun, endInLog, graceAfterStop, storeEnd } from "./ending.ts";
import { endEntry, resultOfNoRun } from "./results.ts";
import { RunLock } from "./run-lock.ts";
import { steersFor } from "./steering.ts";
import { ThreadJournal } from "./thread-journal.ts";
import { Writer } from "./writer.ts";

export interface JournalOptions extends Sender {
  readonly runId: string;
  /** In place of the run's own input or answers. */
  readonly goOn?: "recover" | "carry-on" | "due";
  /** Builds `app` for the caller who began the work, which only the log knows. */
  readonly app?: (caller: Json | undefined) => Awaitable<unknown>;
  /** The run with this id is in the log, and has sent no event yet unless it is an earlier one with the same key. */
  readonly onAccepted?: (runId: string) => void;
  /** The platform may end the run's request without running its clean-up. */
  readonly heartbeat?: boolean;
  /** The log may now hold work that is due: `calls` are the ids of background calls that this run began or answered. */
  readonly onWorkDue?: (run: Run, log: Log, calls: readonly string[]) => Promise<void> | undefined;
}

type Phase =
  /** It waits for the lock, or reads the log. */
  | { readonly name: "queued" }
  /** It has read the log, and is storing its first entry. */
  | { readonly name: "acquiring" }
  | {
      readonly name: "running";
      readonly run: Run;
      readonly writer: Writer;
      readonly thread: ThreadJournal;
      readonly unwatch: Cancel;
    }
  /** Its answers were all to background calls, and are stored. */
  | { readonly name: "answered" }
  | { readonly name: "ended"; readonly writer?: Writer };

/** Keeps one run in a session's log, from its place in the queue to its stored end. */
export class SessionJournal implements RunJournal {
  readonly #config: SessionConfig;
  readonly #options: JournalOptions;
  #log: Log;
  readonly #lock: RunLock;
  #phase: Phase = { name: "queued" };
  /** The message that the input replaces, until the input is stored. */
  #rewindTo: string | undefined;
  /** What the calls that are going to the background wait for, by their results' ids, until those are recorded. */
  readonly #leaving = new Map<string, Pause>();
  #answeredCalls: string[] = [];
  /** Resolves when a store that hangs after a stop has been waited for long enough. */
  #givenUp: Promise<unknown> | undefined;

  constructor(config: SessionConfig, options: JournalOptions) {
    const { runId, key, goOn, heartbeat } = options;
    this.#config = config;
    this.#options = options;
    this.#log = config.coordinator.openLog(config.id);
    const onStop = (): void => {
      if (this.#phase.name === "running" && !this.#phase.writer.record.end) stopRun(this.#phase.run);
    };
    const type = goOn === "recover" || goOn === "due" ? "recovery" : "run";
    this.#lock = new RunLock(config.coordinator, config.id, { type, runId, key, heartbeat, onStop });
  }

  /** Where the run's compaction finds the latest summary, and stores the next. */
  readonly compactions: CompactionStore = {
    latest: () => this.#log.state.compactions.at(-1),
    save: (compacted) => this.#running().writer.write({ type: "compact", compacted }),
  };

  async begin(run: Run, given: RunRequest): Promise<(RunStart & { readonly app: unknown }) | undefined> {
    try {
      const { goOn } = this.#options;
      const needsNoLock = !goOn && given.type === "answers" && (await this.#mayBeForBackground(run, given));
      const lockOptions = { signal: run.signal, ifAvailable: goOn === "recover" };
      if (!needsNoLock && !(await this.#lock.acquire(lockOptions))) return undefined;
      // Under the lock, so that no deletion comes between the files and the entries that refer to them.
      const request = this.#config.files ? await saveBeforeRun(this.#config, run, given) : given;
      const acquired = await this.#acquire(run, goOn ? { type: goOn } : request);
      if (!acquired) return undefined;
      this.#startRunning(run, acquired);
      const app = await this.#appFor(run, acquired.record.caller);
      if (this.#answeredCalls.length > 0) void this.#options.onWorkDue?.(run, this.#log, this.#answeredCalls.splice(0));
      return { ...acquired.start, app };
    } catch (error) {
      if (!run.signal.aborted) throw error;
      // Stopped in the queue, it still gives the conversation.
      if (this.#phase.name === "queued") await this.#log.sync().catch((failure) => failRun(run, failure));
      return undefined;
    }
  }

  /** Answers to background calls do not wait behind a run. The log is read only if the cached one cannot tell. */
  async #mayBeForBackground(run: Run, request: RunRequest & { type: "answers" }): Promise<boolean> {
    const cached = this.#config.coordinator.cache.get(this.#config.id)?.state;
    const own = new Set(cached && unanswered(cached).map(({ call }) => call.id));
    if (request.answers.length === 0 || request.answers.some(({ callId }) => own.has(callId))) return false;
    await unlessAborted(run.signal, () => this.#log.sync());
    const waitingThere = new Set(waitingInBackground(this.#log.state).map(({ call }) => call.id));
    if (request.answers.every(({ callId }) => waitingThere.has(callId))) return true;
    // By the time that it has the lock, the conversation may be another.
    this.#log = this.#config.coordinator.openLog(this.#config.id);
    return false;
  }

  async #acquire(run: Run, request: SessionRequest): Promise<AcquiredRun | undefined> {
    const { runId, key, onAccepted } = this.#options;
    const log = this.#log;
    await unlessAborted(run.signal, () => log.sync());
    this.#phase = { name: "acquiring" };
    if (!answersBackgroundOnly({ log, request })) await waitForStoppedRun(this.#config, log, run.signal);
    const waitedBefore = [...log.state.unreported.values()].filter((record) => phaseOf(record) === "waiting");
    const isWanted = (): boolean => this.#phase.name !== "ended";
    const { options } = run;
    const acquired = await acquireRun({
      config: this.#config,
      log,
      options,
      request,
      run: runId,
      sender: this.#options,
      isWanted,
    });
    if (acquired && !isWanted()) {
      // The append landed after the run had been given up. Nothing may start now, and it only needs its end.
      await storeEnd(this.#ending(run, new Writer(log, acquired.record, noop)), undefined);
      return undefined;
    }
    const answered = request.type === "answers" ? waitedBefore.filter((record) => phaseOf(record) !== "waiting") : [];
    if (
      !acquired &&
      request.type === "answers" &&
      (key === undefined || runWithKey(log.state, key) === NO_RUN) &&
      isWanted()
    ) {
      this.#phase = { name: "answered" };
    }
    const accepted = acquired ? runId : this.#phase.name === "answered" ? NO_RUN : runWithKey(log.state, key);
    if (accepted) onAccepted?.(accepted);
    this.#answeredCalls = answered.map(({ id }) => id);
    return acquired;
  }

  #startRunning(run: Run, { record, start, storedEarly, rewindTo }: AcquiredRun): void {
    const { coordinator, id } = this.#config;
    const { task } = this.#lock;
    const writer = new Writer(this.#log, record, (failure) => (failure ? failRun(run, failure) : stopRun(run)));
    task.phase = "active";
    this.#rewindTo = rewindTo;
    coordinator.notifyWatchers(id);
    const unwatch = writer.keepWatch(this.#config);
    const thread = new ThreadJournal(writer, undefined, start.history, storedEarly);
    this.#phase = { name: "running", run, writer, thread, unwatch };
    if (task.stopRequested || task.cancelled || record.stopped) stopRun(run);
  }

  async #appFor(run: Run, caller: Json | undefined): Promise<unknown> {
    const { app } = this.#options;
    if (!app) return run.ctx.app;
    // A copy, since the stored caller is shared with every other reader of the log.
    return unlessAborted(run.signal, () => app(caller === undefined ? caller : toJson(caller))).catch((error) => {
      if (!run.signal.aborted) failRun(run, toAgentError(error, "hook", "Building the run's app"));
    });
  }

  record(message: Message): boolean {
    if (this.#phase.name !== "running") return false;
    const { run, writer, thread } = this.#phase;
    if (this.#rewindTo !== undefined) {
      // Queued together, these and the message go in one append.
      const { id, caller } = writer.record;
      for (const entry of rewindEntries(this.#log.state, this.#rewindTo, { byRun: true })) void writer.write(entry);
      void writer.write({ type: "run", run: id, repeated: true, caller, key: this.#options.key });
    }
    this.#rewindTo = undefined;
    // A tool hook may have put another result in the place of the one that says so.
    const isLeaving = message.role === "tool" && message.status === "ok" && message.background === true;
    const background = isLeaving ? this.#leaving.get(message.id) : undefined;
    const isNew = thread.record(message, background);
    this.#leaving.delete(message.id);
    if (background) writer.flush().then(() => this.#options.onWorkDue?.(run, this.#log, [message.id]), noop);
    return isNew;
  }

  sendToBackground(resultId: string, pause: Pause): void {
    if (!isWithinChain(this.#config, this.#log.state)) {
      throw new Error(
        "too many background calls have followed one another with no word from the user. Ask the user first",
      );
    }
    this.#leaving.set(resultId, pause);
  }

  /** What the run's tools may do with background calls. */
  control(): BackgroundControl {
    return controlFor(
      this.#config,
      () => this.#log,
      () => this.#running().writer.record.caller,
    );
  }

  recordUsage(total: Usage): void {
    if (this.#phase.name === "running") this.#phase.thread.recordUsage(total);
  }

  async startTool(resultId: string, started: Started): Promise<void> {
    await this.#running().thread.startTool(resultId, started);
  }

  isAllowed(toolPath: string): boolean {
    return this.#log.state.allowed.has(toolPath);
  }

  child(resultId: string, index: number, history: readonly Message[]): ReturnType<Journal["child"]> {
    return this.#running().thread.child(resultId, index, history);
  }

  /** The `message` entry of steered input stores it and takes it off the queue, in one write. */
  async nextInput(): Promise<readonly Message[]> {
    const { writer } = this.#running();
    await writer.flush();
    await writer.poll();
    return this.#inputFor(writer.record);
  }

  #inputFor(record: RunRecord): Message[] {
    const { state } = this.#log;
    return [...noticesFor(this.#config, state, record.caller), ...steersFor(this.#config, state, record)];
  }

  async tryComplete(result: RunResult): Promise<boolean> {
    const { writer } = this.#running();
    await writer.commit(() => (this.#inputFor(writer.record).length > 0 ? [] : [endEntry(result)]));
    return writer.record.end !== undefined;
  }

  #running(): Extract<Phase, { name: "running" }> {
    if (this.#phase.name !== "running") throw new Error("the run has ended");
    return this.#phase;
  }

  async end(run: Run, result: Ended | undefined): Promise<Ended | undefined> {
    const phase = this.#phase;
    const { state } = this.#log;
    if (phase.name === "answered") {
      const status = unanswered(state).length > 0 ? "paused" : "completed";
      return { ...resultOfNoRun(state, run.options), status } as RunResult;
    }
    if (phase.name !== "running") {
      this.#phase = { name: "ended" };
      this.#givenUp = run.graceOver.promise;
      const hasHistory = run.signal.aborted || (run.failure && phase.name === "acquiring");
      return hasHistory ? resultOfNoRun(state, run.options) : undefined;
    }
    const { writer } = phase;
    phase.unwatch();
    this.#phase = { name: "ended", writer };
    const givenUp = graceAfterStop(run);
    this.#givenUp = givenUp;
    return endInLog(this.#ending(run, writer), result, givenUp);
  }

  #ending(run: Run, writer: Writer): EndingRun {
    return { coordinator: this.#config.coordinator, task: this.#lock.task, run, writer };
  }

  async close(run: Run): Promise<void> {
    const writer = this.#phase.name === "ended" ? this.#phase.writer : undefined;
    await Promise.race([writer && correctEnd(run, writer).catch(noop), this.#givenUp]);
    // A write that never settles must not keep the lock. If it lands late, it can only do so where it was meant to.
    await Promise.race([this.#lock.release(), this.#givenUp]).catch((error) => {
      if (!run.signal.aborted) run.failure ??= error;
    });
    // A run that began by itself and failed to store anything would only be begun again.
    const wouldRepeat =
      this.#options.goOn !== undefined && run.failure !== undefined && !this.#log.state.runs.get(run.ctx.runId)?.end;
    // A recovery that found the lock taken has not read the log, and background calls may be dead all the same.
    if (
      this.#options.goOn === "recover" &&
      !this.#options.onlyIfDead &&
      this.#log.length === 0 &&
      !run.signal.aborted
    ) {
      await withinGrace(run, this.#log.sync().catch(noop));
    }
    const due = wouldRepeat ? undefined : this.#options.onWorkDue?.(run, this.#log, this.#answeredCalls);
    if (due && !run.signal.aborted) await withinGrace(run, due);
  }
}
