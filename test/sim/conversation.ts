import type { LoggedCall } from "./background.ts";
import type { World } from "./world.ts";

/** A run, as the log tells it. */
export interface LoggedRun {
  readonly id: string;
  /** The first run of its work: itself, unless it is a recovery. */
  readonly origin: string;
  stopped: boolean;
  ended?: boolean;
  /** No user's call waits for it: an outcome or a deadline woke it, or it is a background call's. */
  readonly detached?: boolean;
  /** It was woken for outcomes, and none has entered yet. */
  awaitsNotice?: boolean;
  /** A sub-agent's call that it has given up. */
  abandoned?: string;
}

/** How things stood when a tool's start was stored. */
export interface Start {
  readonly stopped: boolean;
  readonly resumable: boolean;
  readonly allowed: ReadonlySet<string>;
  /** The caller whose work it is part of. */
  readonly owner: string | undefined;
}

/** All that a deletion removes. */
function emptyLog() {
  return {
    log: [] as string[],
    /** Results lie in the order in which they settled. */
    messages: [] as any[],
    /** The messages of each child run. */
    children: new Map<string, any[]>(),
    /** The texts of the users' messages. */
    inputs: new Set<string>(),
    /** The entries of steers that have not entered yet, by their messages' ids. */
    steers: new Map<string, any>(),
    /** The paths of the tools that have a standing approval. */
    allowed: new Set<string>(),
    /** By the ids of the results that they got at once. */
    background: new Map<string, LoggedCall>(),
    /** The statuses in the notices that a fork began with, by call id. */
    copiedOutcomes: new Map<string, string>(),
    open: undefined as LoggedRun | undefined,
    /** The status of the last run that ended. */
    status: undefined as string | undefined,
  };
}

/** What the simulation knows of a conversation. For a stored one it reads the log itself, with none of the source. */
export interface Conversation extends ReturnType<typeof emptyLog> {
  readonly id: string;
  /** Is in all that belongs to this conversation and its forks, and must be in nothing else. */
  readonly marker: string;
  readonly stored: boolean;
  /** The ids of all messages ever stored. */
  readonly seen: Set<string>;
  /** Every entry ever stored, by its id. */
  readonly entries: Map<string, { readonly position: number; readonly text: string }>;
  readonly runs: Map<string, LoggedRun>;
  /** By result id. */
  readonly starts: Map<string, Start>;
}

export function openConversation(world: World, stored: boolean, forkOf?: Conversation): Conversation {
  const id = `c${world.conversations.size + 1}`;
  const history = { seen: new Set<string>(), entries: new Map(), runs: new Map(), starts: new Map() };
  const conversation = { id, marker: forkOf?.marker ?? `@${id}@`, stored, ...history, ...emptyLog() };
  world.conversations.set(id, conversation);
  return conversation;
}

export function deleteLog(world: World, conversation: Conversation) {
  world.note?.(conversation.id, "is deleted");
  world.count(conversation.open ? "log: deleted during a run" : "log: deleted");
  Object.assign(conversation, emptyLog());
}

export function waitingIn({ messages, background }: Conversation): any[] {
  const own = messages.flatMap(({ status, state }) => (status === "pending" ? (state?.pending ?? []) : []));
  return [...own, ...[...background.values()].flatMap(({ pending }) => pending)];
}
