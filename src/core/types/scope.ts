import type { AgentError } from "../error.ts";
import type { Agent, AgentOptions, Middleware, RunOptions } from "./agent.ts";
import type { BackgroundControl } from "./background.ts";
import type { Awaitable, ToolContext } from "./context.ts";
import type { EndEvent, RunResult } from "./events.ts";
import type { Answer, AssistantMessage, Input, Json, Message, MessageInput } from "./messages.ts";
import type { ModelRequest, Piece } from "./model.ts";
import type { Tools } from "./tools.ts";

/** An agent's options, checked and frozen, with the defaults filled in. */
export interface ResolvedOptions extends AgentOptions {
  readonly tools: Tools;
  readonly middleware: readonly Middleware[];
}

/** What an extension can do with the run that it is part of. */
export interface RunScope {
  /** The options of the agent that was run, as it was made. */
  readonly baseOptions: ResolvedOptions;
  /** The agent's options with the call's laid over them. */
  readonly runOptions: ResolvedOptions;
  /** The options of the agent whose turn it is. They differ from `runOptions` after a handoff. */
  readonly agentOptions: ResolvedOptions;
  /** The conversation as it stands. */
  readonly messages: readonly Message[];
  /** In a child run, the context of the tool call that began it. */
  readonly parent: ToolContext | undefined;
  /** Set in a session's own run, where a call can go to the background. */
  readonly background: BackgroundControl | undefined;
  /** This run's value for `key`, which `create` makes the first time. A child run has values of its own. */
  state<T>(key: object, create: () => T): T;
  /** Calls `cleanup` once when the run ends, however it ends. The run waits for it, after a stop only for the grace. */
  defer(cleanup: (end: EndEvent) => Awaitable<unknown>): void;
  /** Stops the run, and has it reject with `error`. */
  fail(error: AgentError): void;
  /** The bytes behind a reference to the session's `files`. `readFile`, from `isolane/session`, takes any file part. */
  readStoredFile(url: string): Promise<Uint8Array | undefined>;
  /** Asks a model, with the run's timeout and retries, and counts the usage. No `model` hook sees the request. */
  callModel(request: ModelCall, options?: ModelCallOptions): Promise<AssistantMessage>;
}

/** A request, of which only `model` and `messages` are required. */
export interface ModelCall extends Partial<Omit<ModelRequest, "model" | "messages">> {
  readonly model: ModelRequest["model"];
  readonly messages: readonly MessageInput[];
}

export interface ModelCallOptions {
  /** Gets the reply's pieces. Default: nobody does. */
  readonly emit?: (piece: Piece) => void;
  /** Default: the run's. */
  readonly retries?: number;
}

/** What a tool can do besides. */
export interface CallScope extends RunScope {
  /** Set when the tool is called again after its `pause()`. `answers` are those to its own `pending`, under its ids. */
  readonly resumed: { readonly state: Json | undefined; readonly answers: readonly Answer[] } | undefined;
  /** The conversation of each child that the call had begun before a pause or a crash. Empty on its first start. */
  readonly earlierChildren: readonly (readonly Message[])[];
  /**
   * Runs an agent inside this call, with the call's signal, `app` and budget. When the tool is called again, after a
   * pause or a crash, its nth child goes on from where the nth had got to, and `input` is not used.
   */
  runChild<App, Output>(
    agent: Pick<Agent<App, Output>, "run" | "resume">,
    input: Input,
    options?: ChildOptions,
  ): Promise<RunResult<Output>>;
}

export interface ChildOptions extends Omit<RunOptions, "history" | "signal" | "output"> {
  /** Give one if the tool chooses among agents, so that a standing approval for one does not cover another. */
  readonly name?: string;
}
