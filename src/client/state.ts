import type { Json, Message, Pending, UserMessage } from "../core/types/messages.ts";
import type { LastRun } from "../session/host.ts";
import type { SessionAnswer } from "../session/session.ts";
import { freeze } from "./freeze.ts";
import { isUsersOwn, messageOf } from "./input.ts";
import { Outbox, type OutboxEntry } from "./outbox.ts";
import { Transcript } from "./transcript.ts";
import type { ChatError, ChatState, ChatStatus, ChatStorage, OutboxItem, Waiting } from "./types.ts";

/** About one frame. A timer, unlike an animation frame, also fires in a hidden tab. */
const BATCH_MS = 16;

/** The latest answer to a call. It is `held` until the run ends, or until the other results of its turn are in. */
export interface UnsentAnswer {
  readonly answer: SessionAnswer;
  /** It is for a background call, and so waits for no run. */
  readonly background?: boolean;
  state: "held" | "sending" | "failed";
}

/** All that a chat knows, and the snapshot that it makes of that. */
export class State {
  readonly transcript = new Transcript();
  readonly outbox: Outbox;
  /** By call id. */
  readonly answers = new Map<string, UnsentAnswer>();
  readonly listeners = new Set<(snapshot: ChatState) => void>();

  /** What the server can do. Unknown until the conversation has been read. */
  features: readonly string[] | undefined;
  log: string | undefined;
  deleted = false;
  hasOlder = false;
  pending: readonly Pending[] = [];
  steers: readonly Message[] = [];
  background: ChatState["background"] = [];
  /** Unknown until the conversation has been read. */
  running: boolean | undefined;
  lastRun: LastRun | undefined;
  end: ChatState["end"];
  partialOutput: Json | undefined;
  /** Page tools are at work, or a request to begin a run is on its way. */
  working = false;
  waiting: Waiting | undefined;
  /** Of an action or a run. */
  error: ChatError | undefined;
  /** Of the connection. It goes by itself when that is back. */
  outage: ChatError | undefined;

  #snapshot: ChatState | undefined;
  #timer: ReturnType<typeof setTimeout> | undefined;

  constructor(storage: () => ChatStorage | undefined = () => undefined, name = "") {
    this.outbox = new Outbox(storage, `isolane:outbox:${name}`, () => this.set());
  }

  supports(feature: string): boolean {
    return this.features?.includes(feature) ?? false;
  }

  /** Also to be called after a change to the transcript or the answers. */
  set(fields?: Partial<State>): void {
    Object.assign(this, fields);
    this.#snapshot = undefined;
    this.#timer ??= setTimeout(() => this.flush(), BATCH_MS);
  }

  /** Notes which log the server has. If the one that was known has gone, so has the conversation. */
  setLog(log: string | undefined): void {
    const isGone = this.log !== undefined && this.log !== log;
    if (isGone) this.answers.clear();
    this.set({ log, deleted: !log && (isGone || this.deleted) });
    for (const entry of this.outbox.entries) if (log && !entry.log) this.outbox.update(entry.id, { log });
  }

  /** Takes the run's own waiting calls from `inRun`, and those of background calls from `beside`. */
  setPending(inRun: readonly Pending[], beside = this.pending): void {
    this.set({ pending: [...inRun.filter((each) => !each.background), ...beside.filter((each) => each.background)] });
  }

  /** The calls that wait, less those with an answer on its way. */
  unanswered(): Pending[] {
    return this.pending.filter(({ call }) => (this.answers.get(call.id)?.state ?? "failed") === "failed");
  }

  /** Whether the server has a message like this entry's, behind the one that was last when it was sent. */
  hasCopyOf(entry: OutboxEntry): boolean {
    const { settled } = this.transcript;
    const from = settled.findIndex(({ id }) => id === entry.after) + 1;
    const gist = ({ content }: Message): string =>
      JSON.stringify(content.map((part) => (part.type === "file" ? part.name : "text" in part && part.text)));
    const wanted = gist(messageOf(entry));
    const isPlaced = from > 0 || entry.after === "";
    return (
      isPlaced &&
      [...settled.slice(from), ...this.steers].filter(isUsersOwn).some((message) => gist(message) === wanted)
    );
  }

  readonly getSnapshot = (): ChatState => {
    this.#snapshot ??= snapshotOf(this);
    return this.#snapshot;
  };

  /** Tells the listeners now. */
  flush(): void {
    clearTimeout(this.#timer);
    this.#timer = undefined;
    // Each on its own, so that one that throws is reported and harms no other.
    for (const listener of this.listeners) queueMicrotask(() => listener(this.getSnapshot()));
  }
}

function statusOf(state: State): ChatStatus {
  const { outbox, running, outage, error = outage } = state;
  if (outage?.retryable) return "reconnecting";
  if (state.working || (running && !outage) || outbox.entries.some((each) => each.state !== "failed")) return "running";
  if (state.unanswered().some(({ background }) => !background)) return "paused";
  if (error) return "failed";
  return running === undefined ? "loading" : "idle";
}

function itemOf({ id, input, state, error, replaces }: OutboxEntry): OutboxItem {
  return { id, input, state, ...(error && { error }), ...(replaces && { replaces }) };
}

function snapshotOf(state: State): ChatState {
  const { transcript, running, lastRun, outage, error = outage } = state;
  const { entries } = state.outbox;
  const { messages, calls, omitted } = transcript.read();
  const onTheirWay = entries.filter((each) => each.state !== "failed").map(messageOf);
  const status = statusOf(state);
  const isBusy = running || status === "running";
  return Object.freeze({
    // The transcript has frozen its own, and walking those again would cost each piece the whole conversation.
    messages: Object.freeze(messages.concat(freeze(onTheirWay))),
    calls,
    omitted,
    ...freeze({
      pending: state.unanswered(),
      status,
      error,
      end: running ? undefined : state.end,
      outbox: entries.map(itemOf),
      unsent: entries.filter((each) => each.state === "failed").map(messageOf),
      waiting: state.waiting,
      steers: state.steers.filter(({ id }) => !transcript.has(id)) as UserMessage[],
      background: state.background,
      canCarryOn: !isBusy && !!lastRun?.canCarryOn,
      output: running || lastRun?.status !== "completed" ? undefined : lastRun.output,
      partialOutput: state.partialOutput,
      hasOlder: state.hasOlder,
      deleted: state.deleted,
    }),
  });
}
