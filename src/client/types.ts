import type { Awaitable } from "../core/types/context.ts";
import type { Event, Failure } from "../core/types/events.ts";
import type {
  FilePart,
  Json,
  Message,
  Pending,
  TextPart,
  ToolCall,
  ToolMessage,
  ToolStatus,
  UserMessage,
} from "../core/types/messages.ts";
import type { Session } from "../session/session.ts";

export type ChatInput = string | readonly (string | Blob | TextPart | FilePart)[];

/** Answers a tool that has no `execute`. Declared as a method, so that `input` may be annotated with its own type. */
export type PageTool = { run(input: unknown, ctx: { callId: string; signal: AbortSignal }): unknown }["run"];

type HeaderFields = Readonly<Record<string, string>> | Headers;

export interface ServedOptions {
  /** Where the handler is mounted, without the id. */
  readonly url: string | URL;
  readonly id: string;
  readonly headers?: HeaderFields | (() => Awaitable<HeaderFields>);
  readonly fetch?: (url: string, init: RequestInit) => Promise<Response>;
  readonly session?: undefined;
}

export type LocalOptions<App> = {
  readonly session: Session<App>;
  readonly url?: undefined;
  readonly id?: undefined;
} & (undefined extends App ? { readonly app?: App } : { readonly app: NoInfer<App> });

export type ChatOptions<App = unknown> = (ServedOptions | LocalOptions<App>) & {
  readonly tools?: Readonly<Record<string, PageTool | undefined>>;
  /** How often an idle chat with a subscriber looks for runs begun elsewhere. Default 3,000. */
  readonly pollMs?: number;
};

export interface ChatCall extends ToolCall {
  /** While it is `streaming`, `input` is the text that the model has written so far. */
  readonly state: "streaming" | "queued" | "running" | ToolStatus;
  /** The last value that the tool emitted. */
  readonly progress?: Json;
  /** When this page saw it start, by `Date.now()`. The true length is `result.durationMs`. */
  readonly startedAt?: number;
  readonly result?: ToolMessage;
}

export type ChatStatus = "loading" | "idle" | "running" | "reconnecting" | "paused" | "failed";

export interface ChatSnapshot {
  /** The settled messages, then the one that is streaming, then input on its way to the server. */
  readonly messages: readonly Message[];
  /** By call id. */
  readonly calls: Readonly<Record<string, ChatCall>>;
  readonly pending: readonly Pending[];
  readonly status: ChatStatus;
  readonly error: Failure | undefined;
  /** How the latest run ended, once it has. */
  readonly end: Extract<Event, { type: "end" }> | undefined;
  /** Input that could not be delivered, kept for `retry()` until the next send. */
  readonly unsent: readonly UserMessage[];
}

/** Each resolves to the snapshot once its work has settled. None rejects: a failure is the snapshot's `error`. */
export interface ChatActions {
  /** Waits its turn if a run is going on. */
  readonly send: (input: ChatInput) => Promise<ChatSnapshot>;
  readonly stop: () => Promise<ChatSnapshot>;
  /** Adds input at the next turn's boundary, where it also appears in `messages`. */
  readonly steer: (input: ChatInput) => Promise<ChatSnapshot>;
  readonly approve: (callId: string, options?: { always?: boolean; input?: unknown }) => Promise<ChatSnapshot>;
  readonly deny: (callId: string, reason?: string) => Promise<ChatSnapshot>;
  /** Results are held until each call that waits for one has it, and then go in one request. */
  readonly answer: (callId: string, result: unknown) => Promise<ChatSnapshot>;
  /** Takes back a user's message and all after it, and sends `input` in its place. */
  readonly edit: (messageId: string, input: ChatInput) => Promise<ChatSnapshot>;
  /** Sends again the user's message at or before `messageId`; by default, the last one. */
  readonly regenerate: (messageId?: string) => Promise<ChatSnapshot>;
  /** Sends what could not be delivered, under the same idempotency keys, and reconnects. */
  readonly retry: () => Promise<ChatSnapshot>;
}

export interface Chat extends ChatActions {
  readonly snapshot: ChatSnapshot;
  readonly getSnapshot: () => ChatSnapshot;
  /** Gives the function that unsubscribes. */
  readonly subscribe: (listener: (snapshot: ChatSnapshot) => void) => () => void;
  /** Stops watching. A run goes on, and what was being sent is still delivered. */
  readonly close: () => void;
}
