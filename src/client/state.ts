import type { Failure } from "../core/types/events.ts";
import type { Pending, UserMessage } from "../core/types/messages.ts";
import type { SessionAnswer } from "../session/session.ts";
import { type Transcript, transcript } from "./transcript.ts";
import type { ChatSnapshot, ChatStatus } from "./types.ts";

/** About one frame. A timer, unlike an animation frame, also fires in a hidden tab. */
const BATCH_MS = 16;

/** Input or answers on their way to the server. */
export interface Parcel {
  key: string;
  /** Shown until the server's copy arrives. */
  readonly message?: UserMessage;
  readonly answers?: readonly SessionAnswer[];
  /** The id of the message to rewind to first. */
  readonly messageId?: string;
  failed?: boolean;
}

export interface Facts {
  pending: readonly Pending[];
  /** Answers that wait for the run's end, or for the other results of their turn. */
  held: readonly SessionAnswer[];
  /** Unknown until the conversation has been read. */
  running?: boolean;
  /** Page tools are at work. */
  answering?: boolean;
  end?: ChatSnapshot["end"];
  /** Of an action or a run. */
  error?: Failure;
  /** Of the connection. It goes by itself when that is back. */
  outage?: Failure & { readonly retryable?: boolean };
}

export interface State extends Readonly<Facts>, Transcript {
  readonly outbox: Set<Parcel>;
  readonly listeners: Set<(snapshot: ChatSnapshot) => void>;
  /** Also to be called after a change to the outbox or the transcript. */
  readonly set: (facts?: Partial<Facts>) => void;
  readonly getSnapshot: () => ChatSnapshot;
  /** Tells the listeners now. */
  readonly flush: () => void;
}

export function newState(): State {
  let current: ChatSnapshot | undefined;
  let timer: ReturnType<typeof setTimeout> | undefined;
  const state: State = {
    ...transcript(),
    outbox: new Set(),
    listeners: new Set(),
    pending: [],
    held: [],
    set(facts) {
      Object.assign(state, facts);
      current = undefined;
      timer ??= setTimeout(state.flush, BATCH_MS);
    },
    getSnapshot: () => (current ??= snapshotOf(state)),
    flush() {
      clearTimeout(timer);
      timer = undefined;
      // Each on its own, so that one that throws is reported and harms no other.
      for (const listener of state.listeners) queueMicrotask(() => listener(state.getSnapshot()));
    },
  };
  return state;
}

/** What waits, less what these answers settle. */
export function unanswered(pending: readonly Pending[], answers: readonly SessionAnswer[]): Pending[] {
  return pending.filter(({ call }) => answers.every(({ callId }) => callId !== call.id));
}

/** Goes no further into what is frozen already, so a settled message is walked once. */
function freeze<T>(value: T): T {
  if (!Object.isFrozen(value)) Object.values(Object.freeze(value)).forEach(freeze);
  return value;
}

function snapshotOf(state: State): ChatSnapshot {
  const { outbox, held, running, end, outage, error = outage } = state;
  const { messages, calls } = state.read();
  const sending = [...outbox].filter(({ failed }) => !failed);
  const pending = unanswered(state.pending, held.concat(...sending.map(({ answers }) => answers ?? [])));

  let status: ChatStatus = running === undefined ? "loading" : pending[0] ? "paused" : "idle";
  if (error && !pending[0]) status = "failed";
  if (sending[0] || state.answering || (running && !outage)) status = "running";
  if (outage?.retryable) status = "reconnecting";

  return freeze({
    messages: messages.concat(sending.flatMap(({ message }) => message ?? [])),
    calls,
    pending,
    status,
    error,
    end: running ? undefined : end,
    unsent: [...outbox].flatMap(({ failed, message }) => (failed && message) || []),
  });
}
