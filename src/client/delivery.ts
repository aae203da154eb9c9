import { backOff, faultOf } from "./failure.ts";
import type { Feed, Link } from "./link.ts";
import { type Parcel, type State, unanswered } from "./state.ts";
import type { Watcher } from "./watch.ts";

const TRIES = 4;

/** Begins the parcel's run and has it watched, or else keeps the parcel as failed. `signal` fires on a stop. */
export async function deliver(
  state: State,
  link: Link,
  watch: Watcher["watch"],
  parcel: Parcel,
  signal: AbortSignal,
): Promise<void> {
  const { message, answers = [], messageId, key } = parcel;
  try {
    // On a second try, the message may have gone already.
    if (state.read().messages.some(({ id }) => id === messageId)) await link.rewind(messageId as string).finally(watch);
    let feed: Feed | undefined;
    for (let failures = 1; !feed; failures++) {
      try {
        feed = await link.send(message ? { input: message.content } : { answers }, key);
      } catch (error) {
        if (!faultOf(error).retryable || failures === TRIES || signal.aborted) throw error;
        await backOff(failures, signal);
      }
    }
    state.set({
      pending: message ? [] : unanswered(state.pending, answers),
      running: true,
      error: undefined,
      outage: undefined,
    });
    void watch(feed, parcel);
    // The stop reached the server before this run did.
    if (signal.aborted) await link.stop();
  } catch (thrown) {
    const error = faultOf(thrown);
    parcel.failed = true;
    if (message || error.code !== "conflict") return state.set({ error });
    // Another page answered first, which is no failure: its run is the one to show.
    state.outbox.delete(parcel);
    void watch();
  }
}
