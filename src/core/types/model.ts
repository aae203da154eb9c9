import type { Context } from "./context.ts";
import type { Failure } from "./events.ts";
import type { AssistantMessage, ContentInput, JsonObject, Message, Usage } from "./messages.ts";

/** What means the same on every provider. A provider's own fields go in its adapter's `body`. */
export interface Settings {
  readonly temperature?: number;
  readonly topP?: number;
  readonly maxOutputTokens?: number;
  readonly stop?: readonly string[];
  /** `"required"` and `{ name }` hold until the model has made such a call. */
  readonly toolChoice?: "auto" | "none" | "required" | { readonly name: string };
  readonly reasoning?: "none" | "minimal" | "low" | "medium" | "high";
  /** Asks for prompt caching where it is opt-in. */
  readonly cache?: boolean;
}

/** A tool as the model sees it. */
export interface ToolSpec {
  readonly name: string;
  readonly description: string;
  readonly inputSchema: JsonObject;
}

/** One request to a model, in a form that belongs to no provider. */
export interface ModelRequest<App = unknown> {
  /** A middleware may put another in its place. */
  readonly model: Model<never>;
  readonly instructions: string | undefined;
  readonly messages: readonly Message[];
  readonly tools: readonly ToolSpec[];
  readonly settings: Settings;
  readonly headers: Readonly<Record<string, string>>;
  /** The JSON Schema of the answer, if the run wants one. Its root is always an object. */
  readonly output: JsonObject | undefined;
  /** Fires on a stop and on the idle timeout. */
  readonly signal: AbortSignal;
  readonly context: Context<App>;
}

/** What a model pushes while it writes. */
export type Piece =
  | { readonly type: "text" | "reasoning"; readonly text: string }
  | { readonly type: "tool-input"; readonly callId: string; readonly name: string; readonly text: string }
  /** The tokens used so far, so that a request that fails later is still counted. */
  | { readonly type: "usage"; readonly usage: Usage }
  /** Bytes arrived. Like any piece, it restarts the idle timeout. */
  | { readonly type: "alive" }
  /** Withdraws the pieces pushed so far. */
  | { readonly type: "retry"; readonly error: Failure; readonly delayMs: number; readonly model?: string };

/** An assistant message. The run fills in `id`, `role`, `model` and `finish` where they are missing. */
export type Reply = Partial<Omit<AssistantMessage, "content">> & { readonly content: ContentInput };

/** Per million tokens, in any one currency. */
export interface Price {
  readonly input: number;
  readonly output: number;
  readonly cachedInput?: number;
  readonly cacheWrite?: number;
}

/** A language model, as an adapter such as `anthropic` makes it. `generate` makes one request, and the run retries. */
export interface Model<App = unknown> {
  readonly id: string;
  readonly generate: (request: ModelRequest<App>, emit: (piece: Piece) => void) => Promise<Reply>;
  readonly price?: Price;
  /** In tokens. Compaction starts by itself only when this is known. */
  readonly contextWindow?: number;
  /** The models that it hands its requests to. Under a cost budget each of them needs a price, and it needs none. */
  readonly members?: readonly Model<App>[];
}
