import { type AgentError, toAgentError } from "../../core/error.ts";
import type { Started } from "../../core/messages/results.ts";
import type { Ended, Journal, RunJournal, RunRequest, RunStart } from "../../core/run/journal.ts";
import { emit, failRun, type Run, stopRun } from "../../core/run/run.ts";
import type { Awaitable } from "../../core/types/context.ts";
import type { RunResult } from "../../core/types/events.ts";
import type { Json, Message, Usage } from "../../core/types/messages.ts";
import { after, type Cancel, deferred, noop, onAbort, unlessAborted } from "../../core/util/abort.ts";
import { toJson } from "../../core/util/json.ts";
import type { CompactionStore } from "../compaction/middleware.ts";
import type { SessionConfig } from "../config.ts";
import { LEASE_RENEWAL_MS } from "../coordinator/coordinator.ts";
import type { TaskHandle } from "../coordinator/queue.ts";
import { saveBeforeRun } from "../files/run-files.ts";
import { messageEntries } from "../log/entries.ts";
import { owedResults } from "../log/history.ts";
import type { Log } from "../log/log.ts";
import { openRunOf, runWithKey, type State } from "../log/state.ts";
import { waitForStoppedRun } from "../stop.ts";
import { type AcquiredRun, acquireRun, type Sender, type SessionRequest } from "./acquire.ts";
import { endEntry, resultOfNoRun, withOwedResults } from "./results.ts";
import { steersFor } from "./steering.ts";
import { ThreadJournal } from "./thread-journal.ts";
import { Writer } from "./writer.ts";

export interface JournalOptions extends Sender {
  readonly runId: string;
  /** In place of the run's own input or answers. */
  readonly goOn?: "recover" | "carry-on";
  /** Builds `app` for the caller who began the work, which only the log knows. */
  readonly app?: (caller: Json | undefined) => Awaitable<unknown>;
  /** The run with this id is in the log, and has sent no event yet unless it is an earlier one with the same key. */
  readonly onAccepted?: (runId: string) => void;
  /** The platform may end the run's request without running its clean-up. */
  readonly heartbeat?: boolean;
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
      readonly thread: Journal;
      readonly unwatch: Cancel;
    }
  | { readonly name: "ended"; readonly writer?: Writer };

/** Keeps one run in a session's log, from its place in the queue to its stored end. */
export class SessionJournal implements RunJournal {
  readonly #config: SessionConfig;
  readonly #options: JournalOptions;
  readonly #log: Log;
  readonly #handle: TaskHandle;
  readonly #release = deferred();
  #phase: Phase = { name: "queued" };
  /** The message that the input replaces, until the input is stored. */
  #rewindTo: string | undefined;
  /** Settles when the lock has been given back, or was never had. */
  #unlocked: Promise<unknown> | undefined;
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
    const type = goOn === "recover" ? "recovery" : "run";
    this.#handle = config.coordinator.queue.add(config.id, { type, runId, key, heartbeat, onStop });
  }

  /** Where the run's compaction finds the latest summary, and stores the next. */
  readonly compactions: CompactionStore = {
    latest: () => this.#log.state.compactions.at(-1),
    save: (compacted) => this.#running().writer.write({ type: "compact", compacted }),
  };

  async begin(run: Run, given: RunRequest): Promise<(RunStart & { readonly app: unknown }) | undefined> {
    try {
      const { goOn } = this.#options;
      if (!(await this.#lock(run))) return undefined;
      // Under the lock, so that no deletion comes between the files and the entries that refer to them.
      const request = this.#config.files ? await saveBeforeRun(this.#config, run, given) : given;
      const acquired = await this.#acquire(run, goOn ? { type: goOn } : request);
      if (!acquired) return undefined;
      this.#startRunning(run, acquired);
      return { ...acquired.start, app: await this.#appFor(run, acquired.record.caller) };
    } catch (error) {
      if (!run.signal.aborted) throw error;
      // Stopped in the queue, it still gives the conversation.
      if (this.#phase.name === "queued") await this.#log.sync().catch((failure) => failRun(run, failure));
      return undefined;
    }
  }

  /** The lock is held until `close`. False if a recovery finds it taken. */
  #lock({ signal }: Run): Promise<boolean> {
    return new Promise((resolve, reject) => {
      const hold = (): Promise<void> => {
        resolve(true);
        return this.#release.promise;
      };
      const ifAvailable = this.#options.goOn === "recover";
      this.#unlocked = this.#config.coordinator.withLock(this.#handle, hold, { signal, ifAvailable });
      this.#unlocked.then(() => resolve(false), reject);
    });
  }

  async #acquire(run: Run, request: SessionRequest): Promise<AcquiredRun | undefined> {
    const { runId, key, onAccepted } = this.#options;
    const { coordinator } = this.#config;
    const log = this.#log;
    await unlessAborted(run.signal, () => log.sync());
    this.#phase = { name: "acquiring" };
    await waitForStoppedRun(this.#config, log, run.signal);
    const isWanted = (): boolean => this.#phase.name !== "ended";
    const { options } = run;
    const acquired = await acquireRun({
      coordinator,
      log,
      options,
      request,
      run: runId,
      sender: this.#options,
      isWanted,
    });
    if (acquired && !isWanted()) {
      // The append landed after the run had been given up. Nothing may start now, and it only needs its end.
      await this.#storeEnd(run, new Writer(log, acquired.record, noop), undefined);
      return undefined;
    }
    const accepted = acquired ? runId : runWithKey(log.state, key);
    if (accepted) onAccepted?.(accepted);
    return acquired;
  }

  #startRunning(run: Run, { record, start, storedEarly, rewindTo }: AcquiredRun): void {
    const { coordinator, id, pollMs } = this.#config;
    const { task } = this.#handle;
    const writer = new Writer(this.#log, record, (failure) => (failure ? failRun(run, failure) : stopRun(run)));
    task.phase = "active";
    this.#rewindTo = rewindTo;
    coordinator.notifyWatchers(id);
    const stopPolling = coordinator.watch(id, pollMs, () => void writer.poll().catch(noop));
    const lease = coordinator.store.lock ? undefined : setInterval(() => writer.renewLease(), LEASE_RENEWAL_MS);
    const unwatch = (): void => {
      stopPolling();
      if (lease !== undefined) clearInterval(lease);
    };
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
    const { writer, thread } = this.#phase;
    // Queued together, the two go in one append.
    if (this.#rewindTo !== undefined) void writer.write({ type: "rewind", to: this.#rewindTo, byRun: true });
    this.#rewindTo = undefined;
    return thread.record(message);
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
    return steersFor(this.#config, this.#log.state, writer.record);
  }

  async tryComplete(result: RunResult): Promise<boolean> {
    const { writer } = this.#running();
    const hasInput = (state: State): boolean => steersFor(this.#config, state, writer.record).length > 0;
    await writer.commit((state) => (hasInput(state) ? [] : [endEntry(result)]));
    return writer.record.end !== undefined;
  }

  #running(): Extract<Phase, { name: "running" }> {
    if (this.#phase.name !== "running") throw new Error("the run has ended");
    return this.#phase;
  }

  async end(run: Run, result: Ended | undefined): Promise<Ended | undefined> {
    const phase = this.#phase;
    const { state } = this.#log;
    if (phase.name !== "running") {
      this.#phase = { name: "ended" };
      this.#givenUp = run.graceOver.promise;
      const hasHistory = run.signal.aborted || (run.failure && phase.name === "acquiring");
      return hasHistory ? resultOfNoRun(state, run.options) : undefined;
    }
    const { writer } = phase;
    phase.unwatch();
    this.#phase = { name: "ended", writer };
    this.#givenUp = graceAfterStop(run);
    if (!writer.record.end) {
      const stored = await Promise.race([this.#storeEnd(run, writer, result).then(() => true), this.#givenUp]);
      if (!stored) this.#keepUnsaved(writer);
    }
    this.#config.coordinator.notifyWatchers(this.#config.id);
    const ended = result ? withOwedResults(result, state, run.options) : resultOfNoRun(state, run.options);
    // The store was given up on, so it may never hold the pause or the answer that the loop came to.
    if (run.signal.aborted && !writer.record.end)
      return { ...ended, status: "aborted", output: undefined, limit: undefined };
    return ended;
  }

  /** Stores the end, after a result for each call that is still owed one. If the store fails, the run stays open. */
  async #storeEnd(run: Run, writer: Writer, result: Ended | undefined): Promise<void> {
    let owed: Message[] = [];
    try {
      await writer.commit((state) => {
        owed = owedResults(state, run.options);
        return [...messageEntries(owed), endEntry(result, run.failure)];
      });
    } catch (error) {
      if ((error as AgentError).code === "conflict") return;
      this.#keepUnsaved(writer);
      await this.#log
        .commit((state) => (openRunOf(state) === writer.record ? writer.unsavedEntries() : []))
        .catch(noop);
      return;
    }
    for (const message of owed) emit(run, { type: "message", message });
  }

  /** Leaves the results that are not stored to the next run in this process, unless that one has begun already. */
  #keepUnsaved(writer: Writer): void {
    const { coordinator, id } = this.#config;
    if (!coordinator.queue.tasks(id).includes(this.#handle.task)) return;
    coordinator.unsaved.set(id, { run: writer.record.id, entries: writer.unsavedEntries() });
  }

  async close(run: Run): Promise<void> {
    await Promise.race([this.#correctEnd(run).catch(noop), this.#givenUp]);
    this.#handle.leave();
    // A write that never settles must not keep the lock. If it lands late, it can only do so where it was meant to.
    this.#release.resolve();
    await Promise.race([this.#unlocked, this.#givenUp]).catch((error) => {
      if (!run.signal.aborted) run.failure ??= error;
    });
  }

  /** A run that failed in a clean-up must not stay in the log as a success. */
  async #correctEnd({ failure }: Run): Promise<void> {
    const record = this.#phase.name === "ended" ? this.#phase.writer?.record : undefined;
    if (failure?.code !== "hook" || !record?.end || record.end.status === "failed") return;
    const entry = { ...endEntry({ usage: record.end.usage }, failure), corrects: record.id };
    await this.#log.commit(({ last }) => (last === record ? [entry] : []));
  }
}

/** Resolves one grace after the run is stopped, counted from now at the earliest. */
function graceAfterStop(run: Run): Promise<void> {
  return new Promise((resolve) => {
    run.cancels.push(onAbort(run.signal, () => run.cancels.push(after(run.options.abortGraceMs, resolve))));
  });
}
