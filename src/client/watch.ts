import { newId } from "../core/util/id.ts";
import type { SentEvent } from "../session/follow.ts";
import { backOff, faultOf } from "./failure.ts";
import type { Feed, Link } from "./link.ts";
import type { Parcel, State } from "./state.ts";

/** About twenty seconds of backoff. After that the chat has failed, until a poll gets through. */
const MAX_FAILURES = 7;

/** Keeps the state in step with the conversation, through at most one live stream. */
export interface Watcher {
  /** Reads the conversation afresh and follows its run; with a feed, the run that the parcel has just begun. */
  readonly watch: (feed?: Feed, parcel?: Parcel) => Promise<void>;
  /** Looks for a run that is new, unless one is being followed. */
  readonly poll: () => unknown;
  /** Resolves once there is no more to follow, or to answer. */
  readonly rested: () => Promise<void>;
  readonly close: () => void;
}

/** `onRest` is called when there is no more to follow; `ours` is false if the last run was begun by another page. */
export function watcher(state: State, link: Link, onRest: (ours: boolean) => Promise<void>): Watcher {
  let controller: AbortController | undefined;
  let watching: Promise<unknown> | undefined;
  let lastId: string | undefined;
  let ours = true;
  let closed = false;
  /** Accepted, but the server's copy of its message has yet to arrive. */
  let awaited: Parcel | undefined;

  function arrived(): void {
    state.outbox.delete(awaited as Parcel);
    awaited = undefined;
  }

  /** With `probing`, the state is taken to be current, unless an event says otherwise. */
  async function follow(signal: AbortSignal, feed?: Feed, probing?: boolean): Promise<unknown> {
    let stale: boolean | undefined = !feed && !probing;
    let failures = 0;
    let followed = false;

    function take({ id, event }: SentEvent): void {
      if (signal.aborted) return;
      if (probing) {
        ours = false;
        state.set({ error: undefined });
        return void watch();
      }
      lastId = id;
      failures = 0;
      state.set({ running: !!state.take(event) || state.running });
      if (event.type === "message" && event.message.role === "user") arrived();
      if (event.type !== "end") return;
      // The run ended without storing its input, so that needs a new run.
      if (awaited) Object.assign(awaited, { failed: true, key: newId() });
      awaited = undefined;
      // Another page may have changed the conversation before this run, or have a run queued behind it.
      stale = state.running;
      state.set({ running: false, end: event, pending: event.pending, error: event.error });
    }

    for (; ; feed = undefined) {
      try {
        if (stale) {
          const { messages, pending, running } = await link.standing();
          if (signal.aborted) return;
          arrived();
          state.load(messages, running);
          state.set({ pending, running, outage: undefined });
          if (followed && !running) return;
        }
        stale = false;
        await (feed ?? link.follow(lastId))(take, signal);
        if (state.running) throw "The connection was lost.";
        if (!stale || signal.aborted) return;
        followed = true;
      } catch (thrown) {
        // A poll that fails has lost nothing, and the next one comes anyway.
        if (signal.aborted || probing) return;
        const fault = faultOf(thrown);
        const retryable = fault.retryable && failures < MAX_FAILURES;
        state.set({ outage: { ...fault, retryable } });
        if (!retryable) return;
        stale = true;
        followed = false;
        await backOff(failures++, signal);
        if (signal.aborted) return;
      }
    }
  }

  function watch(feed?: Feed, parcel?: Parcel, probing?: boolean): Promise<void> {
    controller?.abort();
    controller = new AbortController();
    const { signal } = controller;
    if (closed) controller.abort();
    if (parcel) {
      awaited = parcel;
      ours = true;
      if (parcel.answers) arrived();
    }
    watching = follow(signal, feed, probing).then(() => {
      if (signal.aborted) return;
      controller = undefined;
      return onRest(ours);
    });
    return rested();
  }

  async function rested(): Promise<void> {
    for (let seen: unknown; seen !== watching; await seen) seen = watching;
  }

  return {
    watch,
    rested,
    poll: () => controller ?? watch(undefined, undefined, !state.outage),
    close() {
      closed = true;
      controller?.abort();
    },
  };
}
