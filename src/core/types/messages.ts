/** A value that JSON can hold. */
export type Json = null | boolean | number | string | readonly Json[] | JsonObject;
/** A JSON value that is an object. */
export type JsonObject = { readonly [key: string]: Json };

/** A provider's own data, such as a signature. Only the server that `origin` stands for gets it back. */
export type Native = { readonly origin: string; readonly data: Json };

type Tagged<Type extends string, Fields> = Readonly<{ type: Type; native?: Native } & Fields>;

/** In a tool's result, `pinned` marks text that the model works by, which compaction keeps while it has room. */
export type TextPart = Tagged<"text", { text: string; pinned?: boolean }>;
/** `url` is a `data:` URL or a remote one. */
export type FilePart = Tagged<"file", { mediaType: string; url: string; name?: string }>;
export type ReasoningPart = Tagged<"reasoning", { text: string }>;
/** Arguments that are no JSON stay in `input` as the string that the model wrote. */
export type ToolCallPart = Tagged<"tool-call", { id: string; name: string; input: Json }>;
export type SourcePart = Tagged<"source", { url?: string; title?: string }>;
/** A provider-run tool, or a block unknown to isolane. */
export type ProviderPart = Tagged<"provider", unknown>;
/** One piece of a message's content. `type` tells which kind. */
export type Part = TextPart | FilePart | ReasoningPart | ToolCallPart | SourcePart | ProviderPart;

/** Why the model's reply ended. */
export type Finish = "stop" | "tool-calls" | "length" | "refusal" | "aborted" | "error";

/** `input` counts cached tokens too, and `output` reasoning tokens. An unknown cost is absent. */
export type Usage = Readonly<{
  input: number;
  output: number;
  cachedInput?: number;
  /** Of `input`, the tokens that were written to the provider's cache. */
  cacheWrite?: number;
  reasoning?: number;
  cost?: number;
}>;

/** How a call ended, or `pending` while it waits for an answer. An `abandoned` call may have taken effect. */
export type ToolStatus = "ok" | "error" | "timeout" | "interrupted" | "abandoned" | "denied" | "pending";

/** Marks a message that is not the user's words: a background call's outcome, or a scheduled event. */
export type Notice = Readonly<
  { type: "call"; callId: string; name: string; status: ToolStatus; data?: Json } | { type: "scheduled"; name: string }
>;

/** A message from the user, or a system message. */
export type UserMessage = Readonly<{ id: string; role: "system" | "user"; content: readonly Part[]; notice?: Notice }>;

/** One reply of the model, with its text, reasoning and tool calls as parts. */
export type AssistantMessage = Readonly<{
  id: string;
  role: "assistant";
  content: readonly Part[];
  model?: string;
  finish?: Finish;
  usage?: Usage;
  native?: Native;
  /** The files that this reply's request left out. */
  omitted?: readonly OmittedFile[];
  /** The request's tuning fields that the provider refused, and that were left out on a further try. */
  unsupported?: readonly string[];
  /** The tokens in and out of the reply's last request, where it took several and `usage` is their sum. */
  contextTokens?: number;
}>;

/** A file that did not reach the model, and the message that holds it. */
export type OmittedFile = Readonly<{ messageId: string; name?: string; reason: string }>;

/** The result of one tool call. Every call has exactly one, however it ended. */
export type ToolMessage = Readonly<{
  id: string;
  role: "tool";
  callId: string;
  name: string;
  status: ToolStatus;
  content: readonly Part[];
  /** Absent if the tool never started. */
  durationMs?: number;
  /** The input that was used, if an approval changed the model's. */
  input?: Json;
  /** The input that was used, if the model's failed as it was and had one plain reading that passed. */
  repairedInput?: Json;
  /** The call goes on by itself, and its outcome enters later as a notice. */
  background?: boolean;
  /** For the page, never for the model. */
  data?: Json;
  /** For neither: what a paused call needs in order to go on. */
  state?: Json;
}>;

/** Plain JSON, deeply frozen, and the only state of a conversation. */
export type Message = UserMessage | AssistantMessage | ToolMessage;

/** A call that the model made. `input` is as the model wrote it, before validation. */
export type ToolCall = Readonly<{ id: string; name: string; input: Json }>;

/** A call that waits for an approval, or for a result from the caller. */
export type Pending = Readonly<{
  type: "approval" | "result";
  call: ToolCall;
  /** The names of the sub-agent tools that the call lies inside, outermost first. */
  via?: readonly string[];
  /** The path to the agent whose tool it is, where `via` does not say it all, as after a handoff. */
  agent?: string;
  /** When it is denied if nobody has answered, in milliseconds since 1970. */
  expiresAt?: number;
  /** It belongs to a background call, so it pauses no run, and waits through new input. */
  background?: boolean;
}>;

/** The answer to a pending call: an approval or a denial, or the result of a tool that has no `execute`. */
export type Answer =
  | Readonly<{ callId: string; approved: boolean; input?: unknown; reason?: string }>
  | Readonly<{ callId: string; result: unknown }>;

export type FileData = Blob | ArrayBuffer | ArrayBufferView;

export type PartInput =
  | string
  | Part
  | FileData
  | Readonly<
      { type: "file"; mediaType?: string; name?: string } & ({ url: string | URL | FileData } | { data: FileData })
    >;

export type ContentInput = string | readonly PartInput[];

type Loose<M extends Message, Optional extends keyof M> = Omit<M, "content" | Optional> &
  Partial<Pick<M, Optional>> & { readonly content: ContentInput };

/** A message on its way in: `content` may be a string, and `id` may be missing. */
export type MessageInput =
  Loose<UserMessage, "id"> | Loose<AssistantMessage, "id"> | Loose<ToolMessage, "id" | "name" | "status">;

/** What a run starts with: a text, a list of texts and files, or whole messages. */
export type Input = ContentInput | MessageInput | readonly MessageInput[];
