import type { Json, JsonObject } from "../../core/types/messages.ts";

export type FakeProtocol = "chat" | "responses" | "anthropic" | "gemini";

export type FakeCall = {
  readonly id?: string;
  readonly name: string;
  readonly input?: Json;
  /** The raw text in place of `input`. It may be broken. */
  readonly arguments?: string;
};

export type FakeError = {
  readonly status: number;
  readonly message?: string;
  readonly code?: string;
  readonly headers?: Readonly<Record<string, string>>;
  /** Sent in place of the protocol's own error shape. A string is sent as it is. */
  readonly body?: Json;
};

/** `input` includes the tokens read from a cache and written to one, and `output` reasoning tokens. */
export type FakeUsage = {
  readonly input: number;
  readonly output: number;
  readonly cachedInput?: number;
  readonly cacheWrite?: number;
  readonly reasoning?: number;
};

/** One reply. A string is short for `{ text }`. */
export type FakeTurn =
  | string
  | {
      /** A list is streamed one piece an event. */
      readonly text?: string | readonly string[];
      readonly reasoning?: string;
      readonly calls?: readonly FakeCall[];
      readonly finish?: "stop" | "tool-calls" | "length" | "refusal";
      readonly usage?: FakeUsage;
      /** Answers with this HTTP error. */
      readonly error?: FakeError;
      /** Rejects as `fetch` does when it cannot connect. */
      readonly networkError?: boolean;
      /** Falls silent after this many stream events, until the request is aborted or its body cancelled. */
      readonly stallAfter?: number;
      /** Closes after this many stream events, and before the protocol's closing signal at the latest. */
      readonly cutAfter?: number;
      /** Like `cutAfter`, but ends with an "overloaded" error event. */
      readonly errorAfter?: number;
      /** Answers with plain JSON, even if a stream was asked for. */
      readonly json?: boolean;
    };

export type FakeMessage = {
  readonly role: "system" | "user" | "assistant" | "tool";
  readonly text: string;
  /** Gemini's calls and results may have no id. */
  readonly calls?: readonly { readonly id?: string; readonly name: string; readonly input: Json }[];
  readonly callId?: string;
};

/** A request that a fake provider got. Its `messages` and `tools` read alike on every protocol. */
export type FakeRequest = {
  /** An OpenAI embedding request counts as `chat`. */
  readonly protocol: FakeProtocol;
  readonly url: string;
  /** With lower-case names. */
  readonly headers: Readonly<Record<string, string>>;
  readonly body: JsonObject;
  readonly signal: AbortSignal | undefined;
  /** The conversation, read alike on every protocol. Empty if the request was refused. */
  readonly messages: readonly FakeMessage[];
  /** The names of the function tools on offer. */
  readonly tools: readonly string[];
};

/** A function's `index` counts the turns given so far. */
export type FakeScript = readonly FakeTurn[] | ((request: FakeRequest, index: number) => FakeTurn | Promise<FakeTurn>);

/** The options of `fakeProvider`. */
export type FakeOptions = {
  /** The only key accepted. Without it, any key or none will do. */
  readonly apiKey?: string;
  /** Bytes in each read of a reply. Without it, each read is one event. */
  readonly chunkSize?: number;
  /** The wait before each read. */
  readonly delayMs?: number;
  /** Ties Anthropic's thinking signatures to the system prompt, tools and messages before them. */
  readonly bindThinking?: boolean;
  /** Top-level body fields to accept beyond the protocol's own, such as a compatible server's `top_k`. */
  readonly extraFields?: readonly string[];
};

/** A `fetch` that plays a provider, and what it has been sent. */
export type FakeProvider = {
  readonly fetch: (input: string | URL | Request, init?: RequestInit) => Promise<Response>;
  /** Every request, refused ones too. */
  readonly requests: readonly FakeRequest[];
  /** The reason for each refused request. */
  readonly refusals: readonly string[];
  /** How many reply bodies are neither finished, cancelled nor aborted. */
  readonly open: number;
};
