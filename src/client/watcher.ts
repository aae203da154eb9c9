import type { EndEvent, Event } from "../core/types/events.ts";
import type { ToolMessage } from "../core/types/messages.ts";
import type { SentEvent } from "../session/follow.ts";
import { chatErrorOf, connectionError, nextTryAt, sleepUntil } from "./errors.ts";
import { isNotice } from "./input.ts";
import type { State } from "./state.ts";
import type { EventStream, ServerSnapshot, Transport } from "./transport.ts";

/** About twenty seconds of backoff. After that the chat has failed, until a poll gets through. */
const MAX_FAILURES = 7;
/** The most messages that a server gives for one `limit`. */
const MAX_LIMIT = 10_000;
/** A reply that is silent for this long is waited for again. */
const QUIET_MS = 2000;

/** `probe` looks for news, `load` reads the messages, and `follow` reads a run's events. */
type Step = "probe" | "load" | "follow" | "done";

/** What the watcher tells the sender. */
export interface WatchListener {
  /** An event of the run that this page has just begun. */
  onOwnEvent(event: Event): void;
  /** That run was refused after it had queued, and nothing of it was stored. */
  onRefused(end: EndEvent): void;
  onLoaded(): void;
  /** There is no more to follow. `ours` is false if the last run was begun by another page. */
  onIdle(ours: boolean): Promise<void>;
}

/** Keeps the state in step with the conversation, through at most one live stream. */
export class Watcher {
  closed = false;
  /** The last poll did not get through, so there may be news that no socket will tell of again. */
  missedPoll = false;
  readonly #state: State;
  readonly #transport: Transport;
  readonly #limit: number | undefined;
  readonly #listener: WatchListener;
  #active: AbortController | undefined;
  #watching: Promise<unknown> | undefined;
  #cursor: string | undefined;
  #lastEventId: string | undefined;
  #ours = true;
  #failures = 0;
  #quietTimer: ReturnType<typeof setTimeout> | undefined;
  /** A poll was asked for while something else was going on. */
  #pollDue = false;

  constructor(state: State, transport: Transport, limit: number | undefined, listener: WatchListener) {
    this.#state = state;
    this.#transport = transport;
    this.#limit = limit && Math.min(limit, MAX_LIMIT);
    this.#listener = listener;
  }

  /** Reads the conversation afresh and follows its run; with `own`, the run that this page has just begun. */
  watch(own?: EventStream, first: Step = own ? "follow" : "load"): Promise<void> {
    this.#active?.abort();
    const controller = new AbortController();
    const { signal } = controller;
    this.#active = controller;
    this.#failures = 0;
    this.#pollDue = false;
    if (this.closed) controller.abort();
    if (own) this.#ours = true;
    this.#watching = this.#run(first, signal, own).then(() => {
      if (signal.aborted) return;
      this.#active = undefined;
      if (this.#pollDue) queueMicrotask(() => this.poll());
      return this.#listener.onIdle(this.#ours);
    });
    return this.idle();
  }

  /** Looks for news, unless a run is being followed. With `certain`, there is news, so it looks after that run. */
  poll(certain = false): void {
    const { outage, working } = this.#state;
    // A refusal will be the same until something changes, and then the page calls `retry()`.
    const isRefused = (outage?.httpStatus ?? 500) < 500 && outage?.httpStatus !== 429;
    if (this.#active) this.#pollDue ||= certain;
    else if (isRefused || (outage?.retryAt ?? 0) > Date.now() || (working && !certain)) return;
    else void this.watch(undefined, outage ? "load" : "probe");
  }

  /** Resolves once there is no more to follow, or to answer. */
  async idle(): Promise<void> {
    for (let seen: unknown; seen !== this.#watching; await seen) seen = this.#watching;
  }

  /** Reads what no run's stream tells of: waiting steers, background calls and their approvals. */
  async readStatus(): Promise<void> {
    const cursor = this.#cursor;
    const { steers = [], background = [], pending } = await this.#transport.read({ limit: 1 });
    // The messages have been read meanwhile, with a status that may be newer.
    if (cursor !== this.#cursor) return;
    this.#state.setPending(this.#state.pending, pending);
    this.#state.set({ steers, background });
  }

  /** Shows what an action has changed, without interrupting a run's stream. */
  catchUp(): Promise<void> {
    return this.#state.running || this.#state.working ? this.readStatus() : this.watch();
  }

  async loadOlder(): Promise<void> {
    const { transcript, hasOlder } = this.#state;
    const before = transcript.settled[0]?.id;
    if (!hasOlder || !before) return;
    const older = await this.#transport.read({ before, limit: this.#limit }).catch((error) => {
      // That message has gone, in a rewind or a deletion.
      if (!/bad-request|config/.test(error.code)) throw error;
      this.poll(true);
    });
    if (!older || transcript.settled[0]?.id !== before) return;
    transcript.load(older.messages, "older");
    this.#state.set({ hasOlder: older.hasOlder });
  }

  close(): void {
    this.closed = true;
    this.#active?.abort();
    clearTimeout(this.#quietTimer);
  }

  async #run(first: Step, signal: AbortSignal, own?: EventStream): Promise<void> {
    let step = first;
    let followed = false;
    // A closed chat still takes its first step, which lets go of a stream or tells a send what the server can do.
    do {
      try {
        if (step === "probe") step = await this.#probe(signal);
        else if (step === "load") step = await this.#load(signal, followed);
        else {
          step = await this.#follow(signal, own);
          followed = true;
        }
      } catch (thrown) {
        if (signal.aborted) return;
        step = await this.#backOff(thrown, step, signal);
        followed = false;
      }
      own = undefined;
    } while (step !== "done" && !signal.aborted);
  }

  async #probe(signal: AbortSignal): Promise<Step> {
    const state = this.#state;
    let isNewRun = false;
    this.missedPoll = false;
    if (this.#cursor) {
      const { cursor, running, lastRun, background } = await this.#transport.read({ after: this.#cursor, limit: 1 });
      // Progress is not in the log, and so does not move the cursor.
      if (background && !signal.aborted) state.set({ background });
      if (cursor === this.#cursor && !running) return "done";
      if (lastRun?.id === state.lastRun?.id) return "load";
      isNewRun = true;
    } else {
      // A server with no cursors has news if it has an event.
      const probe = new AbortController();
      signal.addEventListener("abort", () => probe.abort());
      await this.#transport.follow(this.#lastEventId)(() => {
        isNewRun = true;
        probe.abort();
      }, probe.signal);
    }
    if (!isNewRun || signal.aborted) return "done";
    this.#ours = false;
    state.set({ error: undefined });
    return "load";
  }

  async #load(signal: AbortSignal, followed: boolean): Promise<Step> {
    const state = this.#state;
    const after = state.transcript.isCut ? undefined : this.#cursor;
    // After a rewind, as many messages are read again as the page had.
    const limit = this.#limit && Math.min(Math.max(this.#limit, state.transcript.settled.length), MAX_LIMIT);
    const snapshot = await this.#transport.read({ after, limit });
    state.features = snapshot.features ?? [];
    if (signal.aborted) return "done";
    this.#apply(snapshot, !after || !snapshot.cursor || !!snapshot.reset);
    const { running, lastRun } = snapshot;
    const hasSeenEnd = lastRun ? this.#lastEventId === `${lastRun.id}:end` : followed;
    return running || !hasSeenEnd ? "follow" : "done";
  }

  #apply(snapshot: ServerSnapshot, isWhole: boolean): void {
    const state = this.#state;
    const { messages, pending, running, steers = [], background = [], lastRun, cursor, hasOlder = false } = snapshot;
    this.#cursor = cursor;
    state.transcript.load(messages, isWhole ? "all" : "changes");
    state.setLog(snapshot.log ?? undefined);
    if (!running) state.transcript.draft = undefined;
    if ((!running || state.outage) && !state.working) this.#waitFor();
    // The run whose end is shown has been rewound or deleted.
    if (state.lastRun && !lastRun) state.set({ end: undefined, partialOutput: undefined });
    state.set({ pending, running, steers, background, lastRun, outage: undefined, ...(isWhole && { hasOlder }) });
    this.#listener.onLoaded();
  }

  async #follow(signal: AbortSignal, own?: EventStream): Promise<Step> {
    const state = this.#state;
    let next: Step = "done";
    const take = (sent: SentEvent): void => {
      if (signal.aborted) return;
      const { id, event } = sent;
      if (own && id === "refused") {
        state.set({ running: false });
        this.#listener.onRefused(event as EndEvent);
        next = "load";
        return;
      }
      this.#lastEventId = id;
      this.#failures = 0;
      if (own) this.#listener.onOwnEvent(event);
      // Of a run that had ended when the messages were read, only the end is news.
      if (!state.lastRun?.status || !id.startsWith(`${state.lastRun.id}:`)) this.#take(event);
      if (event.type !== "end") return;
      // Another page may have changed the conversation before this run, or have a run queued behind it.
      if (state.running) next = "load";
      state.setPending(event.pending);
      state.set({ running: false, end: event, error: event.error });
    };
    await (own ?? this.#transport.follow(this.#lastEventId))(take, signal);
    if (state.running) throw connectionError();
    return next;
  }

  #take(event: Event): void {
    const state = this.#state;
    state.transcript.take(event);
    // A server with no cursors replays its last run, which is live only if a reply is streaming.
    if (this.#cursor || state.transcript.draft) state.running = true;
    if (event.type === "message" && ((event.message as ToolMessage).background || isNotice(event.message))) {
      this.readStatus().catch(() => {});
    }
    if (event.type === "output") state.partialOutput = event.value;
    if (event.type === "step" || event.type === "retry") state.partialOutput = undefined;
    if (event.type === "end" && state.lastRun) state.lastRun = { id: state.lastRun.id, canCarryOn: false };

    const since = Date.now();
    if (!state.running) this.#waitFor();
    else if (event.type === "retry") this.#waitFor({ on: "retry", since, until: since + event.delayMs }, event.delayMs);
    else if (event.type === "step" || (event.type === "message" && event.message.role === "user")) {
      this.#waitFor({ on: "model", since });
    } else this.#waitFor(undefined, state.transcript.draft && QUIET_MS);
  }

  /** Shows what is waited for now, and that it is the model if nothing more arrives within `modelAfterMs`. */
  #waitFor(waiting?: State["waiting"], modelAfterMs?: number): void {
    clearTimeout(this.#quietTimer);
    this.#state.set({ waiting });
    if (modelAfterMs === undefined) return;
    const since = waiting?.until ?? Date.now();
    this.#quietTimer = setTimeout(() => this.#state.set({ waiting: { on: "model", since } }), modelAfterMs);
  }

  async #backOff(thrown: unknown, failed: Step, signal: AbortSignal): Promise<Step> {
    const error = chatErrorOf(thrown);
    this.missedPoll ||= failed === "probe";
    // A poll that fails has lost nothing, and the next one comes anyway.
    if (failed === "probe" && !error.retryAt && (error.retryable || !error.httpStatus)) return "done";
    const until = nextTryAt(this.#failures, error);
    const retryable = error.retryable && this.#failures++ < MAX_FAILURES && until < Date.now() + 120_000;
    this.#state.set({ outage: { ...error, retryable } });
    this.#waitFor(retryable ? { on: "retry", since: Date.now(), until } : undefined);
    if (!retryable) return "done";
    await sleepUntil(until, signal);
    return "load";
  }
}
