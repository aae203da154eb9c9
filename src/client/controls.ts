import { newId } from "../core/util/id.ts";
import { agentError, chatErrorOf } from "./errors.ts";
import { isUsersOwn, readInput } from "./input.ts";
import type { OutboxEntry } from "./outbox.ts";
import type { Sender } from "./sender.ts";
import type { State } from "./state.ts";
import type { Transport } from "./transport.ts";
import type { ChatControls, ChatInput, ChatState } from "./types.ts";

/** The longest gap between the two clicks of a double click, on most systems. */
const DOUBLE_CLICK_MS = 500;

/** The actions of a chat. None rejects. */
export function controlsOf(state: State, transport: Transport, sender: Sender): Omit<ChatControls, "fileUrl"> {
  const { outbox, transcript } = state;
  let lastClick: { what: readonly unknown[]; at: number; done: Promise<ChatState> } | undefined;
  /** What `retry()` must do again, besides sending. */
  let failed: { stop?: boolean; carryOn?: boolean } = {};

  async function act(work: () => unknown): Promise<ChatState> {
    state.set({ error: undefined });
    try {
      await work();
    } catch (error) {
      state.set({ error: chatErrorOf(error) });
    }
    state.flush();
    return state.getSnapshot();
  }

  /** The same action, asked for again at once and while the first is at work, is a double click. */
  function actOnce(what: readonly unknown[], work: () => unknown): Promise<ChatState> {
    const isSame = lastClick?.what.length === what.length && lastClick.what.every((each, at) => each === what[at]);
    if (lastClick && isSame && Date.now() - lastClick.at < DOUBLE_CLICK_MS) return lastClick.done;
    const done = act(work).finally(() => {
      if (lastClick?.done === done) lastClick = undefined;
    });
    lastClick = { what, at: Date.now(), done };
    failed = {};
    return done;
  }

  async function enqueue(input: ChatInput, more?: Partial<OutboxEntry>, inPlaceOf?: string): Promise<void> {
    const [id, { log }, stop] = [newId(), state, sender.stopSignal];
    // Text is saved before anything is awaited, since the page may be about to go.
    const read = typeof input === "string" ? input : await readInput(input);
    outbox.put({ id, input: read, state: "waiting", round: 0, log, ...more }, inPlaceOf);
    if (inPlaceOf) sender.withdraw(inPlaceOf);
    if (more?.steer) return sender.steer(id);
    // If the stop fails, the edit only waits longer.
    if (more?.replaces && state.running) await transport.stop().catch(() => {});
    return sender.send(id, stop);
  }

  /** Replaces the user's message at or before the one with this id. */
  function replace(id: string | undefined, input?: ChatInput): Promise<void> {
    const unsent = outbox.get(id);
    if (unsent?.state === "sending") throw agentError("conflict", "This message is being sent. Edit it in a moment.");
    if (unsent) return enqueue(input ?? unsent.input, { replaces: unsent.replaces, steer: unsent.steer }, id);
    const { settled } = transcript;
    const upTo = id === undefined ? Infinity : settled.findIndex((each) => each.id === id);
    const found = settled.findLast((message, at) => isUsersOwn(message) && at <= upTo);
    if (!found) throw agentError("config", "There is no such message.");
    const earlier = outbox.entries.find(({ replaces }) => replaces === found.id);
    if (earlier && input === undefined) return earlier.state === "failed" ? sender.send(earlier.id) : sender.settled();
    return enqueue(input ?? (found.content as ChatInput), { replaces: found.id });
  }

  async function stop(): Promise<void> {
    lastClick = undefined;
    sender.interrupt();
    failed = { stop: true };
    await transport.stop();
    failed = {};
    return sender.settled();
  }

  async function carryOn(): Promise<void> {
    const before = state.lastRun?.id;
    await sender.carryOn();
    failed = { carryOn: !!state.error && state.lastRun?.id === before };
  }

  async function deleteConversation(): Promise<void> {
    // First, so that no input which waits can begin the conversation anew.
    const unsent = outbox.entries;
    for (const { id } of unsent) outbox.update(id, { state: "failed" });
    sender.interrupt();
    await transport.delete();
    for (const { id } of unsent) sender.withdraw(id);
    await sender.watcher.watch();
    state.set({ deleted: !state.log, end: undefined, error: undefined });
  }

  return {
    send: (input) => actOnce(["send", input].flat(), () => enqueue(input)),
    steer: (input) => actOnce(["steer", input].flat(), () => enqueue(input, { steer: true })),
    edit: (id, input) => actOnce(["edit", id, input].flat(), () => replace(id, input)),
    regenerate(given) {
      // A click's event counts as no id.
      const id = typeof given === "string" ? given : undefined;
      return actOnce(["regenerate", id], () => replace(id));
    },
    carryOn: () => actOnce(["carryOn"], carryOn),
    approve: (callId, more) => act(() => sender.answer({ ...more, callId, approved: true })),
    deny: (callId, reason) => act(() => sender.answer({ callId, approved: false, reason })),
    answer: (callId, result = null) => act(() => sender.answer({ callId, result })),
    stop: () => act(stop),
    retry: () =>
      act(() => {
        const again = failed.stop && state.running ? stop : failed.carryOn ? carryOn : undefined;
        failed = {};
        return Promise.all([again?.(), sender.retry()]);
      }),
    cancel: (callId) =>
      act(async () => {
        if (state.features && !state.supports("background"))
          throw agentError("config", "This server has no background calls.");
        state.answers.delete(callId);
        await transport.cancel(callId);
        await sender.watcher.catchUp();
      }),
    withdraw: (id) => act(() => sender.withdraw(id)),
    delete: () => act(deleteConversation),
    async loadOlder() {
      // Scrolling is no reason to clear a run's error.
      await sender.watcher.loadOlder().catch((error) => state.set({ error: chatErrorOf(error) }));
      return state.getSnapshot();
    },
  };
}
