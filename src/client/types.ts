import type { BackgroundCall } from "../core/types/background.ts";
import type { Awaitable } from "../core/types/context.ts";
import type { Event, Failure } from "../core/types/events.ts";
import type {
  FilePart,
  Json,
  Message,
  OmittedFile,
  Pending,
  TextPart,
  ToolCall,
  ToolMessage,
  ToolStatus,
  UserMessage,
} from "../core/types/messages.ts";
import type { Session } from "../session/session.ts";
import type { AppOf, CallOf, DeepPartial, OutputOf, PageToolsOf } from "./agent-types.ts";

/** What a page sends: text, or a list of texts and files. */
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
  /**
   * An idle chat waits on a WebSocket in place of polling, if the server offers one, and polls while it is down. A
   * browser sends a socket no `headers`: give a function to open it yourself, with a token in its URL, say.
   */
  readonly socket?: boolean | ((url: string) => Awaitable<WebSocket>);
  readonly session?: undefined;
}

export type LocalOptions<App> = {
  readonly session: Session<App>;
  readonly url?: undefined;
  readonly id?: undefined;
} & (undefined extends App ? { readonly app?: App } : { readonly app: NoInfer<App> });

/** What the outbox needs of `localStorage` or `sessionStorage`. */
export interface ChatStorage {
  getItem(key: string): string | null | undefined;
  setItem(key: string, value: string): void;
  removeItem(key: string): void;
}

interface CommonOptions {
  /** How often an idle chat with a subscriber looks for runs begun elsewhere. Default 3,000. */
  readonly pollMs?: number;
  /** Keeps the outbox through a reload. If it is full or forbidden, input is still sent. */
  readonly storage?: ChatStorage;
  /** Opens on about this many of the latest messages, and `loadOlder()` adds as many again. Default: all. */
  readonly limit?: number;
}

/** The options of `chat` and `useChat`, for a conversation on a server or an agent that runs in the page. */
export type ChatOptions<App = unknown> = (ServedOptions | LocalOptions<App>) &
  CommonOptions & { readonly tools?: Readonly<Record<string, PageTool | undefined>> };

/** The options of a chat that names its agent, as in `chat<typeof assistant>()`. */
export type AgentChatOptions<A> = (ServedOptions | LocalOptions<AppOf<A>>) &
  CommonOptions & { readonly tools?: PageToolsOf<A> };

/** A tool call as a page shows it, from its first streamed input to its result. */
export interface ChatCall extends ToolCall {
  /** While it is `streaming`, `input` is the text that the model has written so far. */
  readonly state: "streaming" | "queued" | "running" | ToolStatus;
  /** The input so far, parsed. Once the call is whole, it is `input`. No schema has checked it. */
  readonly partial?: Json;
  /** The last value that the tool emitted. */
  readonly progress?: Json;
  /** When this page saw it start, by `Date.now()`. The true length is `result.durationMs`. */
  readonly startedAt?: number;
  readonly result?: ToolMessage;
}

/** What a chat is doing. It is `paused` while a call waits for an answer. */
export type ChatStatus = "loading" | "idle" | "running" | "reconnecting" | "paused" | "failed";

/** Input that is not stored yet. */
export interface OutboxItem {
  /** Also its id in `messages`, until it is stored. */
  readonly id: string;
  /** The string that was sent, or else its parts, with each file read into a `data:` URL. */
  readonly input: string | readonly (TextPart | FilePart)[];
  /** It is `waiting` for its turn, `sending`, or has `failed` and stays until `retry()` or `withdraw(id)`. */
  readonly state: "waiting" | "sending" | "failed";
  /** Why it failed. */
  readonly error?: ChatError;
  /** The id of the message that it replaces, if it is an edit. */
  readonly replaces?: string;
}

/** A failure, in words for a person. */
export interface ChatError extends Failure {
  /** Of the server's refusal. At 401 or 403, ask for new credentials and then call `retry()`. */
  readonly httpStatus?: number;
  /** Whether the same request may succeed later. Absent for a run's failure. */
  readonly retryable?: boolean;
  /** The time before which the server asked not to be tried again, by `Date.now()`. */
  readonly retryAt?: number;
}

/** What a chat waits for while nothing arrives. Times are by `Date.now()`. */
export interface Waiting {
  /** Its turn behind another run, the model's next words, or a further try of a request that failed. */
  readonly on: "queue" | "model" | "retry";
  readonly since: number;
  /** When the further try is due. */
  readonly until?: number;
}

/** The core of a `ChatState`, for a component that needs no more. */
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
  /** The outbox's failed input, as messages. */
  readonly unsent: readonly UserMessage[];
}

/** The snapshot that `chat()` and `useChat()` give. `A` is `typeof` the agent, if the page names it. */
export interface ChatState<A = unknown> extends Omit<ChatSnapshot, "calls"> {
  /** By call id. */
  readonly calls: Readonly<Record<string, CallOf<A>>>;
  readonly error: ChatError | undefined;
  /** Input that is not stored yet, oldest first. What has not failed is at the end of `messages` too. */
  readonly outbox: readonly OutboxItem[];
  readonly waiting: Waiting | undefined;
  /** Steered input that is stored, and has not joined a run yet. */
  readonly steers: readonly UserMessage[];
  /** The background calls whose outcome has not entered `messages` yet, with their state and progress. */
  readonly background: readonly BackgroundCall[];
  /** The latest run failed, was stopped or met a limit, and `carryOn()` would go on from there. */
  readonly canCarryOn: boolean;
  /** The files that did not reach the model, by the id of the message that holds them. */
  readonly omitted: Readonly<Record<string, readonly OmittedFile[]>>;
  /** The latest run's output, once it has completed. */
  readonly output: OutputOf<A> | undefined;
  /** The output so far, while it streams. No schema has checked it. */
  readonly partialOutput: DeepPartial<OutputOf<A>> | undefined;
  /** There are messages before the first of `messages`, which `loadOlder()` gets. */
  readonly hasOlder: boolean;
  /** The conversation was deleted, here or elsewhere, and nothing has begun it anew. */
  readonly deleted: boolean;
}

/** Each resolves to the snapshot once its work has settled. None rejects: a failure is the snapshot's `error`. */
export interface ChatActions<Snapshot = ChatSnapshot> {
  /** Waits its turn if a run is going on. */
  readonly send: (input: ChatInput) => Promise<Snapshot>;
  readonly stop: () => Promise<Snapshot>;
  /** Adds input at the next turn's boundary, where it also appears in `messages`. */
  readonly steer: (input: ChatInput) => Promise<Snapshot>;
  readonly approve: (callId: string, options?: { always?: boolean; input?: unknown }) => Promise<Snapshot>;
  readonly deny: (callId: string, reason?: string) => Promise<Snapshot>;
  /** Results are held until each call that waits for one has it, and then go in one request. */
  readonly answer: (callId: string, result: unknown) => Promise<Snapshot>;
  /** Replaces a user's message and all after it with `input`, or the input of an item in the outbox. */
  readonly edit: (messageId: string, input: ChatInput) => Promise<Snapshot>;
  /** Sends again the user's message at or before `messageId`; by default, the last one. */
  readonly regenerate: (messageId?: string) => Promise<Snapshot>;
  /** Sends what could not be delivered, under the same idempotency keys, and reconnects. */
  readonly retry: () => Promise<Snapshot>;
}

/** The actions that `chat()` and `useChat()` give. */
export interface ChatControls<A = unknown> extends ChatActions<ChatState<A>> {
  /** Goes on from a run that failed, was stopped or met a limit, with no new input. Finished results stay. */
  readonly carryOn: () => Promise<ChatState<A>>;
  /** Takes an item out of the outbox. One that has reached the server cannot be taken back, and is stored. */
  readonly withdraw: (id: string) => Promise<ChatState<A>>;
  /** Ends a background call. Its outcome enters as a notice, like any other. */
  readonly cancel: (callId: string) => Promise<ChatState<A>>;
  /** Adds the `limit` messages before the first of `messages`. */
  readonly loadOlder: () => Promise<ChatState<A>>;
  /** Deletes the conversation, with its outbox. */
  readonly delete: () => Promise<ChatState<A>>;
  /** A URL for an `<img>` or a link, wherever the file's bytes are kept. `undefined` if they cannot be had. */
  readonly fileUrl: (file: Pick<FilePart, "url" | "mediaType">) => Promise<string | undefined>;
}

/** The core of a `ChatClient`, for code that needs no more. */
export interface Chat extends ChatActions {
  readonly snapshot: ChatSnapshot;
  readonly getSnapshot: () => ChatSnapshot;
  /** Gives the function that unsubscribes. */
  readonly subscribe: (listener: (snapshot: ChatSnapshot) => void) => () => void;
  /** Stops watching. A run goes on, and what was being sent is still delivered. */
  readonly close: () => void;
}

/** What `chat()` gives. */
export interface ChatClient<A = unknown> extends ChatControls<A>, Pick<Chat, "close"> {
  readonly snapshot: ChatState<A>;
  readonly getSnapshot: () => ChatState<A>;
  /** Gives the function that unsubscribes. */
  readonly subscribe: (listener: (snapshot: ChatState<A>) => void) => () => void;
}
