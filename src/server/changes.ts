import { AgentError } from "../core/error.ts";
import type { Pending } from "../core/types/messages.ts";
import { after, noop } from "../core/util/abort.ts";
import type { Coordinator } from "../session/coordinator/coordinator.ts";
import { waiting } from "../session/log/history.ts";
import type { Log, LogKind } from "../session/log/log.ts";
import { nextCheck } from "../session/scheduler/scheduler.ts";
import { type OnError, reporter } from "./replies.ts";

/** A conversation's state, as `onChange` gets it. */
export interface Change {
  readonly id: string;
  readonly running: boolean;
  /** The calls that wait for an answer. */
  readonly pending: readonly Pending[];
  readonly deleted: boolean;
}

export type OnChange<Env = unknown, Told = Change> = (change: Told, context: { readonly env: Env }) => unknown;

/** The logs that a hook hears of, and what it is told. */
export interface Topic<Told> {
  readonly kind: LogKind;
  /** Conversations and the jobs of several workflows may share a store. */
  includes(log: Log): boolean;
  /** `version` differs between any two states that the hook must both hear of, such as the ends of two runs. */
  describe(log: Log, coordinator: Coordinator): { readonly change: Told; readonly version: string };
}

export const conversationTopic: Topic<Change> = {
  kind: "conversation",
  includes: ({ state }) => state.jobEntries.length === 0,
  describe(log, coordinator) {
    const { id, state, id0, length } = log;
    const running = coordinator.isRunning(log);
    const pending = waiting(state);
    const version = JSON.stringify([id0, state.last?.id, running, pending.map(({ type, call }) => [type, call.id])]);
    return { change: { id, running, pending, deleted: length === 0 }, version };
  },
};

/** A call that takes longer counts as failed. */
const TIMEOUT_MS = 10_000;
const FIRST_RETRY_MS = 250;
const LONGEST_RETRY_MS = 600_000;
/** With no scheduler, about four minutes of tries. After that, only the next change tries again. */
const MAX_FAILURES = 10;
/** The platform may end a request with a call under way, which then never reports back. */
const PRESUMED_DEAD_MS = 2 * TIMEOUT_MS;

/** Makes delivery outlast the process. Its owner sees to a wake-up before each write, and calls `onWakeUp` at each one. */
export interface ChangeScheduler<Told> {
  wake(id: string, at: number): Promise<void>;
  /** The hook has had the current state, so no wake-up is needed for it. */
  delivered?(change: Told): void;
}

export interface NotifierOptions<Told> {
  readonly topic: Topic<Told>;
  readonly coordinator: Coordinator;
  readonly onChange: OnChange<unknown, Told>;
  readonly onError: OnError | undefined;
  readonly envOf: (id: string) => unknown;
  readonly scheduler?: ChangeScheduler<Told>;
}

/** A log whose current state the hook has yet to get. Other requests read it, so it holds no promise. */
interface Delivery {
  phase: "calling" | "awaiting-retry";
  readonly env: unknown;
  failures: number;
  /** The log has changed since it was last read. */
  stale: boolean;
  /** When its call began, or when its retry is due. */
  at: number;
}

/** Calls `onChange` for what this process writes to one store: one call at a time for an id, with the current state. */
export class ChangeNotifier<Told extends { readonly id: string } = Change> {
  readonly #options: NotifierOptions<Told>;
  readonly #deliveries = new Map<string, Delivery>();
  /** By a log's cached state, so that an entry lasts no longer than that does. */
  readonly #lastVersions = new WeakMap<object, string>();

  constructor(options: NotifierOptions<Told>) {
    this.#options = options;
    options.coordinator.onAppend((id, log) => {
      if (!options.topic.includes(log)) return;
      const { version } = options.topic.describe(log, options.coordinator);
      if (this.#lastVersions.get(log.state) === version) return;
      this.#lastVersions.set(log.state, version);
      this.#changed(id);
    });
  }

  isOwed(id: string): boolean {
    return this.#deliveries.has(id);
  }

  /** Resolves once the hook has had the current state, or another wake-up has been asked for. */
  async onWakeUp(id: string): Promise<void> {
    const { scheduler } = this.#options;
    const retryAt = this.#deliveries.get(id)?.at ?? 0;
    if (this.#isCalling(id)) await scheduler?.wake(id, nextCheck());
    else if (retryAt > Date.now()) await scheduler?.wake(id, retryAt);
    else await this.#start(id);
  }

  #isCalling(id: string): boolean {
    const delivery = this.#deliveries.get(id);
    return delivery?.phase === "calling" && Date.now() - delivery.at < PRESUMED_DEAD_MS;
  }

  #changed(id: string): void {
    const delivery = this.#deliveries.get(id);
    if (delivery) delivery.stale = true;
    if (!this.#isCalling(id)) this.#start(id).catch(reporter(this.#options.onError, id));
  }

  /** Rejects only if the scheduler fails. */
  #start(id: string): Promise<void> {
    const { env = this.#options.envOf(id), failures = 0 } = this.#deliveries.get(id) ?? {};
    const delivery: Delivery = { phase: "calling", env, failures, stale: true, at: Date.now() };
    this.#deliveries.set(id, delivery);
    return this.#deliver(id, delivery).catch((error) => this.#retryLater(id, delivery, error));
  }

  async #readCurrent(id: string): Promise<{ readonly change: Told; readonly version: string }> {
    const { topic, coordinator } = this.#options;
    return topic.describe(await coordinator.readLog(id, topic.kind), coordinator);
  }

  /** Reads again after each call, since another server's call for a later state may have finished before this one. */
  async #deliver(id: string, delivery: Delivery): Promise<void> {
    const { scheduler } = this.#options;
    for (let delivered: string | undefined; ; ) {
      delivery.stale = false;
      const { change, version } = await this.#readCurrent(id);
      if (this.#deliveries.get(id) !== delivery) return;
      if (version !== delivered) {
        delivery.at = Date.now();
        await this.#call(change, version, delivery.env);
        delivered = version;
      } else if (!delivery.stale) {
        this.#deliveries.delete(id);
        return scheduler?.delivered?.(change);
      }
    }
  }

  #call(change: Told, version: string, env: unknown): Promise<void> {
    return new Promise((resolve, reject) => {
      const calling = (async () => void (await this.#options.onChange(change, { env })))();
      const cancel = after(TIMEOUT_MS, () => {
        reject(new AgentError("timeout", `onChange took more than ${TIMEOUT_MS} ms, and will be called again.`));
        calling
          .catch(noop)
          .then(() => this.#afterLateCall(change.id, version))
          .catch(noop);
      });
      calling.then(resolve, reject).finally(cancel);
    });
  }

  /** A call that was given up on may have written an old state over a newer one. */
  async #afterLateCall(id: string, version: string): Promise<void> {
    const current = await this.#readCurrent(id);
    if (current.version !== version) this.#changed(id);
  }

  async #retryLater(id: string, delivery: Delivery, error: unknown): Promise<void> {
    const { scheduler, onError } = this.#options;
    reporter(onError, id)(error);
    if (this.#deliveries.get(id) !== delivery) return;
    delivery.phase = "awaiting-retry";
    const delayMs = Math.min(FIRST_RETRY_MS * 2 ** delivery.failures++, LONGEST_RETRY_MS);
    delivery.at = Date.now() + delayMs;
    if (scheduler) await scheduler.wake(id, delivery.at);
    else if (delivery.failures > MAX_FAILURES) this.#deliveries.delete(id);
    else after(delayMs, () => this.#deliveries.get(id) === delivery && this.#changed(id));
  }
}
