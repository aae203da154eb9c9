import type { EndEvent, Event } from "../core/types/events.ts";
import { newId } from "../core/util/id.ts";
import type { SessionAnswer } from "../session/session.ts";
import { agentError, chatErrorOf, nextTryAt, sleepUntil } from "./errors.ts";
import { isUsersOwn, messageOf } from "./input.ts";
import type { OutboxEntry } from "./outbox.ts";
import { runPageTools } from "./page-tools.ts";
import type { State, UnsentAnswer } from "./state.ts";
import type { RunRequest, Transport } from "./transport.ts";
import type { ChatError, ChatOptions } from "./types.ts";
import { Watcher, type WatchListener } from "./watcher.ts";

const TRIES = 4;
/** A longer `Retry-After` is a spent quota, say, and is told to the person and not waited for. */
const LONGEST_WAIT_MS = 120_000;

/** Gives the request as it stands before each try, with its idempotency key, or nothing if it has been taken back. */
type NextRequest = () => readonly [RunRequest, key: string] | undefined;

/** How far the input of this page's latest run has got. */
type Delivery =
  | { readonly phase: "none" }
  /** The server has taken the request, which may still wait in its queue. */
  | { readonly phase: "accepted"; readonly entry: OutboxEntry }
  /** The run has sent its copy of the input, which the next reading of the messages confirms. */
  | { readonly phase: "echoed"; readonly entry: OutboxEntry; readonly messageId: string };

/** Begins this page's runs, one at a time: for input from the outbox, for answers, and to carry on. */
export class Sender implements WatchListener {
  readonly watcher: Watcher;
  readonly #state: State;
  readonly #transport: Transport;
  readonly #options: () => ChatOptions;
  #queue: Promise<unknown>;
  #backgroundQueue: Promise<unknown> = Promise.resolve();
  #delivery: Delivery = { phase: "none" };
  /** Fires on a stop, and is then replaced. */
  #stopping = new AbortController();
  /** Cuts short the pause between two tries. */
  #pause = new AbortController();
  /** The time before which the server wants no further request to run. */
  #notBefore = 0;
  /** The last answers that were sent, as JSON, and their key. */
  #lastAnswers = { json: "", key: "" };
  readonly #begunTools = new Set<string>();

  constructor(state: State, transport: Transport, options: () => ChatOptions) {
    this.#state = state;
    this.#transport = transport;
    this.#options = options;
    this.watcher = new Watcher(state, transport, options().limit, this);
    this.#queue = this.wake();
  }

  /** Fires at the next stop. */
  get stopSignal(): AbortSignal {
    return this.#stopping.signal;
  }

  /** A page that was hidden may have lost its connection, or the tab that was running its session. */
  async wake(): Promise<void> {
    await this.#transport.recover?.().catch((error) => this.#state.set({ error: chatErrorOf(error) }));
    void this.watcher.watch();
  }

  /** Delivers an entry of the outbox when its turn comes. If `stop` has fired by then, it is stored with no answer. */
  send(id: string, stop = this.stopSignal): Promise<void> {
    this.#state.outbox.update(id, { state: "waiting", error: undefined });
    return this.#inTurn(async () => {
      // An entry that was edited while it waited has a new id, and keeps its place.
      const { entries } = this.#state.outbox;
      for (const entry of entries.slice(0, entries.findIndex((each) => each.id === id) + 1)) {
        if (!entry.steer) await this.#sendInput(entry.id, stop);
      }
    });
  }

  /** A steer has no run of its own, so it does not wait for a turn. */
  async steer(id: string): Promise<void> {
    const state = this.#state;
    const entry = state.outbox.current(id);
    if (!entry) return;
    try {
      state.outbox.update(id, { state: "sending", error: undefined, after: entry.after ?? this.#lastMessageId() });
      // An earlier try may have been stored, with only its reply lost. A server that lists features tells by the key.
      const isStored = !state.features?.length && state.hasCopyOf(entry);
      if (!isStored) await this.#transport.steer(messageOf(entry).content, entry.log, id);
    } catch (thrown) {
      return this.#fail(id, chatErrorOf(thrown));
    }
    await this.watcher.readStatus().catch(() => {});
    state.outbox.remove(id);
  }

  withdraw(id: string): void {
    if (this.#state.outbox.get(id)?.state === "sending") this.#pause.abort();
    this.#state.outbox.remove(id, true);
  }

  /** It replaces any earlier answer to that call that the server has not taken yet. */
  answer(answer: SessionAnswer): Promise<void> {
    const { callId } = answer;
    const background = this.#state.pending.find(({ call }) => call.id === callId)?.background;
    this.#state.answers.set(callId, { answer, background, state: "held" });
    this.#state.set();
    return background ? this.#answerInBackground(callId) : this.#inTurn(() => this.#sendAnswers());
  }

  carryOn(): Promise<void> {
    const [key, stop, { log }] = [newId(), this.stopSignal, this.#state];
    if (this.#state.running) return this.watcher.idle();
    return this.#inTurn(async () => {
      if (this.#state.features && !this.#state.supports("carry-on")) {
        throw agentError("config", "This server cannot carry a run on.");
      }
      await this.#startRun(() => [{ carryOn: true, log }, key], stop).catch((error) => this.#unlessConflict(error));
    });
  }

  /** Sends again all that has failed. */
  retry(): Promise<unknown> {
    const { outbox, answers } = this.#state;
    const refused = [...answers.values()].filter(({ state }) => state === "failed");
    for (const each of refused) each.state = "held";
    const answered = refused.map(({ answer, background }) => background && this.#answerInBackground(answer.callId));
    const failed = outbox.entries.filter(({ state }) => state === "failed");
    // A run that is being followed is not interrupted: its stream may be all that confirms a send.
    const reconnected = this.#state.running && !this.#state.outage ? this.watcher.idle() : this.watcher.watch();
    return Promise.all([
      reconnected,
      ...answered,
      ...failed.map(({ id, steer }) => (steer ? this.steer(id) : this.send(id))),
    ]);
  }

  /** The page's half of a stop: ends its tools and its waits, and drops the answers that it holds. */
  interrupt(): void {
    this.#stopping.abort();
    this.#stopping = new AbortController();
    for (const [callId, { background }] of this.#state.answers) if (!background) this.#state.answers.delete(callId);
    this.#state.set();
  }

  /** Resolves once all that has been asked for so far has ended. */
  settled(): Promise<void> {
    return this.#inTurn(async () => {});
  }

  onOwnEvent(event: Event): void {
    if (this.#delivery.phase !== "accepted") return;
    const { entry } = this.#delivery;
    if (event.type === "message" && isUsersOwn(event.message)) {
      this.#delivery = { phase: "echoed", entry, messageId: event.message.id };
      this.#state.transcript.cut(entry.replaces);
      this.#state.outbox.remove(entry.id);
    } else if (event.type === "end") {
      // The run ended without storing its input, so that needs a new run.
      this.#delivery = { phase: "none" };
      this.#state.outbox.update(entry.id, { state: "failed", error: event.error, round: entry.round + 1 });
    }
  }

  onRefused({ error }: EndEvent): void {
    if (this.#delivery.phase === "accepted") this.#fail(this.#delivery.entry.id, error);
    else if (error?.code !== "conflict") this.#state.set({ error });
    this.#delivery = { phase: "none" };
  }

  onLoaded(): void {
    const state = this.#state;
    const delivery = this.#delivery;
    for (const [callId, answer] of state.answers) {
      const isWaiting = state.pending.some(({ call }) => call.id === callId);
      if (answer.state === "failed" && !isWaiting) state.answers.delete(callId);
    }
    if (delivery.phase === "accepted" && state.hasCopyOf(delivery.entry)) {
      this.#delivery = { phase: "none" };
      state.outbox.remove(delivery.entry.id);
    } else if (delivery.phase === "echoed") {
      const { entry, messageId } = delivery;
      const isStored = state.transcript.has(messageId);
      if (isStored || !state.running) this.#delivery = { phase: "none" };
      const error = state.end?.error;
      // The store failed between the echo and the write.
      if (!isStored && !state.running && !state.hasOlder && error?.code === "store") {
        state.outbox.put({ ...entry, state: "failed", error, round: entry.round + 1 });
      }
    }
  }

  async onIdle(ours: boolean): Promise<void> {
    // A request that is on its way has the turn, and what is held goes after it.
    if (this.#state.working) return;
    if (ours) await runPageTools(this.#state, this.#options(), this.#begunTools, this.stopSignal);
    await this.#sendAnswers();
  }

  /** Work that begins a run waits for the one before it, so that there is one stream, and sends keep their order. */
  #inTurn(work: () => Promise<void>): Promise<void> {
    const idle = (): Promise<void> => this.watcher.idle();
    const done = this.#queue.then(idle).then(work);
    this.#queue = done.catch(() => {});
    return done.then(idle);
  }

  async #sendInput(id: string, stop: AbortSignal): Promise<void> {
    const state = this.#state;
    const { outbox } = state;
    if (outbox.get(id)?.state !== "waiting") return;
    outbox.update(id, { state: "sending", after: outbox.get(id)?.after ?? this.#lastMessageId() });
    const next: NextRequest = () => {
      const entry = outbox.current(id);
      if (!entry) return undefined;
      const replaces = state.features && !state.supports("replaces") ? undefined : entry.replaces;
      return [{ input: messageOf(entry).content, replaces, log: entry.log }, `${id}.${entry.round ?? 0}`];
    };
    try {
      if (await this.#landedLate(id)) return outbox.remove(id);
      const replaces = outbox.get(id)?.replaces;
      // An edit that an older server took for a plain send would be added, and replace nothing.
      if (replaces) state.features ??= (await this.#transport.read({ limit: 1 })).features ?? [];
      if (!state.supports("replaces") && state.transcript.has(replaces)) {
        await this.#transport.rewind(replaces as string).finally(() => this.watcher.watch());
      }
      for (let tries = 1; await this.#startRun(next, stop, id); tries++) {
        await this.watcher.idle();
        // If it is still sending, its stream was cut before the input was seen. The same key finds out what became of it.
        if (outbox.get(id)?.state !== "sending" || this.watcher.closed) return;
        if (tries === TRIES || state.outage) return this.#fail(id, state.outage);
      }
    } catch (thrown) {
      this.#fail(id, chatErrorOf(thrown));
      if (/conflict|deleted/.test(state.error?.code ?? "")) this.#refresh();
    }
  }

  /**
   * A write that the store reported as failed may land all the same, and a new round has a new key. Reading the
   * conversation closes the earlier run, after which its input is either there or can no longer arrive.
   */
  async #landedLate(id: string): Promise<boolean> {
    if (!this.#state.outbox.get(id)?.round) return false;
    await this.wake();
    await this.watcher.idle();
    const entry = this.#state.outbox.get(id);
    return entry !== undefined && this.#state.hasCopyOf(entry);
  }

  async #sendAnswers(): Promise<void> {
    const state = this.#state;
    const { answers } = state;
    const unfailed = (): UnsentAnswer[] =>
      [...answers.values()].filter((each) => each.state !== "failed" && !each.background);
    // A decision goes at once. Results wait for the last of them, as the model does.
    const isDue =
      unfailed().some(({ answer }) => "approved" in answer) ||
      state.unanswered().every(({ type }) => type !== "result");
    if (!unfailed()[0] || !isDue) return;
    let sent: UnsentAnswer[] = [];
    const next: NextRequest = () => {
      sent = unfailed();
      for (const each of sent) each.state = "sending";
      const request = { answers: sent.map(({ answer }) => answer), log: state.log };
      const json = JSON.stringify(request);
      if (json !== this.#lastAnswers.json) this.#lastAnswers = { json, key: newId() };
      return sent[0] && [request, this.#lastAnswers.key];
    };
    try {
      if (await this.#startRun(next, this.stopSignal)) this.#lastAnswers.json = "";
    } catch (thrown) {
      for (const each of sent) each.state = "failed";
      if (!this.#unlessConflict(thrown)) return;
    }
    for (const each of sent) {
      const { callId } = each.answer;
      // An answer that was given meanwhile goes next, unless it says the same.
      if (JSON.stringify(answers.get(callId)?.answer) === JSON.stringify(each.answer)) answers.delete(callId);
    }
    state.set();
  }

  /** Such an answer begins no run. One request goes at a time, so that a later answer cannot be overtaken. */
  #answerInBackground(callId: string): Promise<void> {
    const state = this.#state;
    const sent = this.#backgroundQueue.then(async () => {
      const unsent = state.answers.get(callId);
      if (unsent?.state !== "held") return;
      unsent.state = "sending";
      try {
        const { events } = await this.#transport.startRun({ answers: [unsent.answer], log: state.log }, newId());
        // The stream has no news, and is only let go of.
        await events(() => {}, AbortSignal.abort());
      } catch (thrown) {
        const error = chatErrorOf(thrown);
        unsent.state = "failed";
        if (error.code !== "conflict") return state.set({ error });
      }
      state.set({ pending: state.pending.filter(({ call }) => call.id !== callId) });
      state.answers.delete(callId);
    });
    this.#backgroundQueue = sent;
    return sent.then(() => this.watcher.catchUp());
  }

  /** Begins a run and has it watched. False if the request was taken back first. */
  async #startRun(next: NextRequest, stop: AbortSignal, entryId?: string): Promise<boolean> {
    const state = this.#state;
    state.set({ working: true });
    try {
      const started = await this.#request(next, stop);
      if (!started) return false;
      const { events, log, request } = started;
      if (log) state.setLog(log);
      const entry = state.outbox.get(entryId);
      this.#delivery = entry ? { phase: "accepted", entry } : { phase: "none" };
      const { answers } = request;
      state.setPending(state.pending.filter(({ call }) => answers?.every(({ callId }) => callId !== call.id)));
      state.set({ running: true, error: undefined, outage: undefined });
      void this.watcher.watch(events);
    } finally {
      state.set({ working: false, waiting: state.running ? state.waiting : undefined });
    }
    // The stop reached the server before this run did.
    if (stop.aborted) await this.#transport.stop().catch((error) => state.set({ error: chatErrorOf(error) }));
    return true;
  }

  /** Tries a request until the server takes it, refuses it, or has failed too often. */
  async #request(next: NextRequest, stop: AbortSignal) {
    let until = this.#notBefore;
    for (let tries = 1; ; tries++) {
      if (until > Date.now()) {
        this.#pause = new AbortController();
        this.#state.set({ waiting: { on: "retry", since: Date.now(), until } });
        await sleepUntil(until, stop, this.#pause.signal);
      }
      const [request, key] = next() ?? [];
      if (!request) return undefined;
      if (stop.aborted && this.#notBefore > Date.now())
        throw agentError("busy", "This was stopped before it was sent.");
      this.#state.set({ waiting: { on: "queue", since: Date.now() } });
      try {
        return { request, ...(await this.#transport.startRun(request, key as string)) };
      } catch (thrown) {
        const error = chatErrorOf(thrown);
        until = nextTryAt(tries, error);
        if (until > Date.now() + LONGEST_WAIT_MS) throw thrown;
        this.#notBefore = error.retryAt ?? 0;
        if (!error.retryable || tries === TRIES || stop.aborted) throw thrown;
      }
    }
  }

  /** Shows the error, unless another page came first, which is no failure: its run is the one to show. */
  #unlessConflict(thrown: unknown): boolean {
    const error = chatErrorOf(thrown);
    if (error.code !== "conflict") this.#state.set({ error });
    if (/conflict|deleted/.test(error.code)) this.#refresh();
    return error.code === "conflict";
  }

  #fail(id: string, error: ChatError | undefined): void {
    this.#state.outbox.update(id, { state: "failed", error });
    if (this.#state.outbox.get(id)) this.#state.set({ error });
  }

  #refresh(): void {
    void this.watcher.watch();
  }

  #lastMessageId(): string | undefined {
    const { transcript, running } = this.#state;
    return running === undefined ? undefined : (transcript.settled.at(-1)?.id ?? "");
  }
}
